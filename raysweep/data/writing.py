"""Writes sentences as text, `.norm`, a word list or a Codabench submission."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from raysweep.atomic import whole_file
from raysweep.data.formats.json_records import CODABENCH_MEMBER
from raysweep.data.formats.norm import format_norm
from raysweep.data.sentence import Sentence
from raysweep.data.splits import Release
from raysweep.errors import RaysweepError
from raysweep.tasks import Pair, Task

Predicted = Iterable[tuple[Sentence, list[str]]]

MAX_RECORD_WORDS = 100_000  # a record is held whole


def require_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise RaysweepError(f"{folder} already holds other files. Choose a new or empty folder.")


def write_text(predicted: Predicted, stream: BinaryIO) -> None:
    started = False
    for sentence, words in predicted:
        text = " ".join(filter(None, words))
        space, end = " " * bool(started and text), "\n" * (not sentence.continued)
        stream.write(f"{space}{text}{end}".encode())
        started = sentence.continued and bool(started or text)


def write_norm(predicted: Predicted, stream: BinaryIO) -> None:
    for sentence, words in predicted:
        pairs = list(zip(sentence.words, words, strict=True))
        stream.write(format_norm(sentence._replace(pairs=pairs)).encode())


def write_items(predicted: Predicted, stream: BinaryIO, task: Task) -> None:
    """The task's own file, with the predictions in the gold's place."""
    for sentence, words in predicted:
        stream.write(
            "".join(_format_item(pair, task) for pair in zip(sentence.words, words, strict=True)).encode()
        )


def _format_item(pair: Pair, task: Task) -> str:
    raw, _, features = pair[0].partition("\t")
    cells = {"raw": raw, "gold": pair[1], "features": features}
    return "\t".join(cells[column] for column in task.columns) + "\n"


def write_codabench(predicted: Predicted, stream: BinaryIO) -> None:
    with (
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(CODABENCH_MEMBER, "w") as member,
    ):
        member.write(b"[")
        for index, record in enumerate(_records(predicted)):
            member.write(f"{',' if index else ''}\n{json.dumps(record)}".encode())
        member.write(b"\n]\n")


def _records(predicted: Predicted) -> Iterator[dict[str, object]]:
    pairs: list[Pair] = []
    predictions: list[str] = []
    for sentence, words in predicted:
        pairs += sentence.pairs
        predictions += words
        if len(pairs) > MAX_RECORD_WORDS:
            raise sentence.location.error(
                f"this sentence has more than {MAX_RECORD_WORDS:,} words, too many for a Codabench record. "
                "Break it up, or write .norm."
            )
        if not sentence.continued:
            raw, gold = ([pair[side] for pair in pairs] for side in (0, 1))
            yield {"raw": raw, "norm": gold, "lang": sentence.language, "pred": predictions}
            pairs, predictions = [], []


def write_splits(releases: Iterable[Release], folder: Path, task: Task) -> None:
    """Writes `<language>/<split>.norm`, or `.tsv` for word lists, with the very sentences that trials use."""
    require_empty(folder)
    ending = ".norm" if task.edits_text else ".tsv"
    for release, parts in [(release, release.parts()) for release in releases]:  # refuse before writing any
        for name, part in parts.items():
            # Under the name test.norm, a held-out test would later pass for an official one.
            label = ".held-out" if name == "test" and release.test_source == "held-out" else ""
            with whole_file(folder / release.code / f"{name}{label}{ending}") as stream:
                for sentence in part.sentences:
                    text = format_norm(sentence) if task.edits_text else _format_item(sentence.pairs[0], task)
                    stream.write(text.encode())
