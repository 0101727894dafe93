"""Applies a model to a file of any size, a batch at a time."""

import io
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO, cast

from raysweep.data.formats import has_known_format
from raysweep.data.formats.columns import ColumnNames
from raysweep.data.formats.text import read_pieces
from raysweep.data.reading import Reader, is_tokenized
from raysweep.data.sentence import Sentence
from raysweep.data.writing import Predicted, write_codabench, write_norm, write_text
from raysweep.errors import RaysweepError
from raysweep.model.endpoints import input_and_output, open_output
from raysweep.model.labels import Labeller
from raysweep.model.normalizer import Normalizer
from raysweep.model.predictor import Predictor
from raysweep.model.running_text import passages, text_sentences
from raysweep.notices import print_notices
from raysweep.tasks import Task, get_task

_WRITERS = {"text": write_text, "norm": write_norm, "codabench": write_codabench}
_FORMAT_OF_ENDING = {".zip": "codabench", ".norm": "norm", ".txt": "text"}
_OUTER_SPACE = re.compile("^ | $")
_BATCH_TOKENS = 1 << 15
_STANDARD_INPUT = Path("/dev/stdin")


def normalize(
    model: str | Path,
    file: str | Path | None = None,
    *,
    output: str | Path | None = None,
    format: str | None = None,
    language: str | None = None,
    model_only: bool = False,
    task: str | None = None,
    columns: ColumnNames | None = None,
    quiet: bool = False,
) -> dict[str, int]:
    """Normalizes `file` (default: standard input) into `output` (default: standard output).

    Sentences in a language that the model never saw are copied. Returns their words, counted by language.
    """
    source, target = input_and_output(file, output)
    tokenized = bool(columns) or (source is not None and is_tokenized(source))
    format = choose_format(format, target, "norm" if tokenized else "text")
    normalizer = Normalizer(model, model_only=model_only)
    check_task(task, normalizer.task)
    reader, labeller = Reader(normalizer.task, columns, "input"), Labeller(normalizer, language, source)
    with open_output(target) as sink:
        if tokenized:
            _WRITERS[format](predict_split(normalizer, reader, labeller, source), sink)
        else:
            _normalize_text(normalizer, labeller, source, format, sink)
    if not quiet:
        print_notices([*reader.notices, *labeller.notices])
    return dict(labeller.copied)


def choose_format(format: str | None, target: Path | None, default: str) -> str:
    if target and not format:
        endings = [suffix.lower() for suffix in target.suffixes]  # several, as in test.norm.pred
        format = next((name for ending, name in _FORMAT_OF_ENDING.items() if ending in endings), None)
        if not format and has_known_format(target):
            raise RaysweepError(f"{target}: a normalizer writes .txt, .norm, or a Codabench .zip.")
    format = format or default
    if format not in _WRITERS:
        raise RaysweepError(f"The format must be one of {', '.join(_WRITERS)}, not {format!r}.")
    if format == "codabench" and target is None:
        raise RaysweepError("A Codabench submission is a zip file. Name it with --output.")
    return format


def check_task(name: str | None, task: Task) -> None:
    if name and get_task(name) != task:
        raise RaysweepError(f"This model is for {task.name}, not for {name}. Leave out --task.")


def predict_split(predictor: Predictor, reader: Reader, labeller: Labeller, source: Path | None) -> Predicted:
    sentences = reader.split(source or _STANDARD_INPUT)
    for sentence, words in _in_batches(sentences, labeller, predictor.sentences):
        yield sentence, list(map(shown, sentence.words, words))


def shown(raw: str, prediction: str) -> str:
    """A stray space around a prediction made it wrong in the trial. Readers drop it, so it is shown."""
    return raw if prediction == raw else _OUTER_SPACE.sub("␣", prediction)


def _normalize_text(
    normalizer: Normalizer, labeller: Labeller, source: Path | None, format: str, sink: BinaryIO
) -> None:
    name, label = source or "standard input", labeller.of_text()
    with source.open("rb") if source else nullcontext(cast(io.BufferedIOBase, sys.stdin.buffer)) as stream:
        pieces = read_pieces(stream, name)
        if format != "text":
            sentences = (sentence._replace(language=label) for sentence in text_sentences(pieces, name))
            _WRITERS[format](_in_batches(sentences, labeller, normalizer.chunks), sink)
            return
        code = labeller.trained(label)
        for passage in passages(pieces):
            if not code:
                labeller.copied[label] += len(passage.split())
            sink.write((normalizer.text(passage, code) if code else passage).encode())
            sink.flush()  # whoever feeds a pipe may be waiting for the answer


def _in_batches(
    sentences: Iterator[Sentence],
    labeller: Labeller,
    predict: Callable[[list[list[str]], str], list[list[str]]],
) -> Predicted:
    """Each sentence, labelled, with its predictions, in input order."""
    while True:
        batch, tokens = [], 0
        texts: dict[str, list[list[str]]] = defaultdict(list)
        for sentence in sentences:
            label = labeller.of(sentence)
            batch.append((sentence, label))
            texts[label].append(sentence.words)
            tokens += len(sentence.pairs) + 1
            if tokens >= _BATCH_TOKENS:
                break
        if not batch:
            return
        predicted = {}
        for label, text in texts.items():
            if not (code := labeller.trained(label)):
                labeller.copied[label] += sum(map(len, text))
            predicted[label] = iter(predict(text, code) if code else text)
        for sentence, label in batch:
            yield sentence._replace(language=label), next(predicted[label])
