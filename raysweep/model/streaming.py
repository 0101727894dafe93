"""Applies a model to a file of any size, a batch at a time."""

import io
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from raysweep.data.codes import canonical_code
from raysweep.data.formats import check_readable, has_known_format
from raysweep.data.formats.text import read_lines, read_pieces
from raysweep.data.layout import read_split
from raysweep.data.sentence import Place, Sentence
from raysweep.data.writing import whole_file, write_codabench, write_norm, write_text
from raysweep.errors import RaysweepError
from raysweep.model.normalizer import Normalizer
from raysweep.model.running_text import at_spaces

_WRITERS = {"text": write_text, "norm": write_norm, "codabench": write_codabench}
_FORMAT_OF_ENDING = {".zip": "codabench", ".norm": "norm", ".txt": "text"}
_OUTER_SPACE = re.compile("^ | $")
_BATCH_TOKENS = 1 << 16


def normalize(
    model: str | Path,
    file: str | Path | None = None,
    *,
    output: str | Path | None = None,
    format: str | None = None,
    language: str | None = None,
) -> dict[str, int]:
    """Normalizes `file` (default: standard input) into `output` (default: standard output).

    Sentences in a language that the model never saw are copied. Returns their words, counted by language.
    """
    source, target = _unless_standard(file), _unless_standard(output)
    if source:
        check_readable(source)
    tokenized = source is not None and (source.is_dir() or has_known_format(source))
    format = _choose_format(format, target, tokenized)
    if source and target and target.exists() and target.samefile(source):
        raise RaysweepError(f"{target} is the input, which would be lost. Choose another --output.")
    normalizer = Normalizer(model, language)
    copied: Counter[str] = Counter()
    with whole_file(target) if target else nullcontext(sys.stdout.buffer) as sink:
        if source and tokenized:
            predict = partial(_predict_words, normalizer, copied)
            default = normalizer.language if language else _folder_language(source, normalizer)
            _WRITERS[format](_in_batches(read_split(source), default, predict), sink)
        else:
            _normalize_text(normalizer, source, format, sink)
    return dict(copied)


def _unless_standard(name: str | Path | None) -> Path | None:
    return None if name is None or name == "-" else Path(name)


def _folder_language(source: Path, normalizer: Normalizer) -> str:
    """As in a corpus, `de/test.norm` is German."""
    code = canonical_code((source if source.is_dir() else source.parent).resolve().name)
    return code if code in normalizer.languages else normalizer.language


def _choose_format(format: str | None, target: Path | None, tokenized: bool) -> str:
    if target and not format:
        endings = [suffix.lower() for suffix in target.suffixes]  # several, as in test.norm.pred
        format = next((name for ending, name in _FORMAT_OF_ENDING.items() if ending in endings), None)
        if not format and has_known_format(target):
            raise RaysweepError(f"{target}: normalize writes text (.txt), .norm, or a Codabench zip (.zip).")
    format = format or ("norm" if tokenized else "text")
    if format not in _WRITERS:
        raise RaysweepError(f"The format must be one of {', '.join(_WRITERS)}, not {format!r}.")
    if format == "codabench" and target is None:
        raise RaysweepError("A Codabench submission is a zip file. Name it with --output.")
    return format


def _open(source: Path | None) -> AbstractContextManager[io.BufferedIOBase]:
    return source.open("rb") if source else nullcontext(cast(io.BufferedIOBase, sys.stdin.buffer))


def _normalize_text(normalizer: Normalizer, source: Path | None, format: str, sink: BinaryIO) -> None:
    name = source or "standard input"
    with _open(source) as stream:
        if format == "text":
            for piece in at_spaces(read_pieces(stream, name)):
                sink.write(normalizer.text(piece).encode())
                sink.flush()  # whoever feeds a pipe may be waiting for the answer
            return
        sentences = (
            Sentence([(chunk, "") for chunk in line.split()], None, Place(name, number, number))
            for number, line in enumerate(read_lines(stream, name), 1)
            if line.strip()
        )
        _WRITERS[format](_in_batches(sentences, normalizer.language, normalizer.chunks), sink)


def _in_batches(
    sentences: Iterator[Sentence], default: str, predict: Callable[[list[str], str], dict[str, str]]
) -> Iterator[tuple[Sentence, list[str]]]:
    """Each sentence with its predictions, in input order."""
    while True:
        batch, tokens = [], 0
        words: dict[str, list[str]] = defaultdict(list)
        for sentence in sentences:
            language = sentence.language or default
            batch.append((sentence, language))
            words[language] += sentence.words
            tokens += len(sentence.pairs) + 1
            if tokens >= _BATCH_TOKENS:
                break
        if not batch:
            return
        predicted = {language: predict(raw, language) for language, raw in words.items()}
        for sentence, language in batch:
            table = predicted[language]
            yield sentence._replace(language=language), [table[raw] for raw, _ in sentence.pairs]


def _predict_words(
    normalizer: Normalizer, copied: Counter[str], words: list[str], language: str
) -> dict[str, str]:
    if canonical_code(language) not in normalizer.languages:
        copied[language] += len(words)
        return dict(zip(words, words, strict=True))
    distinct = list(dict.fromkeys(words))
    # A stray space around a prediction made it wrong in the trial. Readers drop it, so it is shown instead.
    return {
        word: word if predicted == word else _OUTER_SPACE.sub("␣", predicted)
        for word, predicted in zip(distinct, normalizer.words(distinct, language), strict=True)
    }
