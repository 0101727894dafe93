"""A record to a sentence: JSON, JSON Lines, WNUT-2015, a Codabench zip, Parquet and Arrow."""

import io
import json
import re
import reprlib
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from raysweep.data.formats.columns import align, find_columns, split_words
from raysweep.data.formats.text import read_lines
from raysweep.data.formats.wnut import without_false_edits
from raysweep.data.sentence import Place, Sentence
from raysweep.errors import RaysweepError

Records = Iterator[tuple[Any, Place]]

CODABENCH_MEMBER = "predictions.json"
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_BATCH_RECORDS = 1024
_find_columns = lru_cache(maxsize=16)(find_columns)


def to_sentences(records: Records, language: str | None, gold_names: tuple[str, ...]) -> Iterator[Sentence]:
    head = list(islice(records, 1))
    sentences = (_sentence(record, place, language, gold_names) for record, place in chain(head, records))
    keys = {key.lower() for record, _ in head if isinstance(record, dict) for key in record}
    return without_false_edits(sentences, has_tweet_ids="tid" in keys) if "input" in keys else sentences


def _sentence(record: Any, place: Place, language: str | None, gold_names: tuple[str, ...]) -> Sentence:
    columns = _find_columns(tuple(record) if isinstance(record, dict) else (), gold_names)
    if columns.raw is None:
        raise place.error('this is not a record like {"raw": ["u", "r"], "norm": ["you", "are"]}.')
    raw = _words(record[columns.raw], columns.raw, place)
    gold = None
    if columns.gold and record[columns.gold] is not None:
        gold = _words(record[columns.gold], columns.gold, place)
    pairs = align(raw, gold, place)
    if columns.language:
        language = record[columns.language]
        if not language or not isinstance(language, str):
            raise place.error(f"{columns.language} must be a language code, not {reprlib.repr(language)}.")
    return Sentence(pairs, language, place)


def _words(value: Any, column: str, place: Place) -> list[str]:
    if isinstance(value, str):
        return split_words(value)
    if not isinstance(value, list):
        raise place.error(
            f"{column} must be a list of strings, not {reprlib.repr(value)}. "
            'From pandas, save JSON with orient="records".'
        )
    try:
        "".join(value).encode()
    except TypeError:
        wrong = next(word for word in value if not isinstance(word, str))
        raise place.error(
            f"{column} holds {reprlib.repr(wrong)}, which is not a string. "
            "Words such as NA, null and 007 must be saved as text, and a merge as an empty string."
        ) from None
    except UnicodeEncodeError:
        raise place.error(f"{column} holds half of a surrogate pair, which is not UTF-8 text.") from None
    return value


def json_records(path: Path) -> Records:
    with path.open("rb") as stream:
        yield from _json_records(stream, path)


def zip_records(path: Path) -> Records:
    try:
        with zipfile.ZipFile(path) as archive:
            if CODABENCH_MEMBER not in archive.namelist():
                raise RaysweepError(
                    f"{path} holds no {CODABENCH_MEMBER}. If it is a corpus, unpack it first."
                )
            with archive.open(CODABENCH_MEMBER) as stream:
                yield from _json_records(cast(io.BufferedIOBase, stream), path)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last: a password, or a rare method
        raise RaysweepError(f"{path} is not a readable zip file: {error}") from None


def _json_records(stream: io.BufferedIOBase, path: Path) -> Records:
    """The content tells an array from JSON Lines: Hugging Face writes lines to files named .json."""
    lines = enumerate(read_lines(stream, path), 1)
    filled = ((number, line) for number, line in lines if line.strip())
    for record, (number, line) in enumerate(filled, 1):
        try:
            if record == 1 and line.lstrip().startswith("["):
                yield from _array_records("\n".join(chain([line], (rest for _, rest in lines))), path, number)
            else:
                yield json.loads(line), Place(path, number, record)
        except json.JSONDecodeError as error:
            raise Place(path, number + error.lineno - 1).error(
                f"this is neither a JSON array nor JSON Lines ({error.msg}, column {error.colno})."
            ) from None
        except (RecursionError, ValueError):
            raise Place(path, number).error("the JSON is nested too deeply, or has a huge number.") from None


def _array_records(text: str, path: Path, line: int) -> Records:
    """Decodes one element at a time, to know the line of each."""
    decoder = json.JSONDecoder()
    start, end = 0, text.index("[") + 1
    record = 0
    while True:
        previous, start = start, cast(re.Match[str], _BETWEEN_RECORDS.match(text, end)).end()
        if text.startswith("]", start) and not text[start + 1 :].strip():
            return
        value, end = decoder.raw_decode(text, start)
        line += text.count("\n", previous, start)
        record += 1
        yield value, Place(path, line, record)


def arrow_records(path: Path) -> Records:
    import pyarrow

    try:
        rows = chain.from_iterable(batch.to_pylist() for batch in _batches(path))
        for number, row in enumerate(rows, 1):
            yield row, Place(path, record=number)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise RaysweepError(f"{path} is not a readable {path.suffix} file: {error}") from None


def _batches(path: Path) -> Iterator[Any]:
    import pyarrow.ipc
    import pyarrow.parquet

    with path.open("rb") as stream:
        if path.suffix.lower() == ".parquet":
            yield from pyarrow.parquet.ParquetFile(stream).iter_batches(_BATCH_RECORDS)
        elif stream.peek().startswith(b"ARROW1"):
            yield from pyarrow.ipc.open_file(stream).read_all().to_batches(_BATCH_RECORDS)
        else:
            yield from pyarrow.ipc.open_stream(stream)
