"""`predict`: an exported model's answers for a file of its task, or a stored trial's beside the gold."""

import csv
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import safetensors.numpy

from raysweep.data.corpus import Corpus
from raysweep.data.formats import has_known_format
from raysweep.data.formats.columns import ColumnNames
from raysweep.data.reading import Reader
from raysweep.data.sampling import training_sentences
from raysweep.data.writing import Predicted, write_codabench, write_items, write_norm
from raysweep.errors import RaysweepError
from raysweep.model.choosing import choose_language, named_trial, transformer_weights
from raysweep.model.decoding import Decoder
from raysweep.model.endpoints import input_and_output, open_output
from raysweep.model.labels import Labeller
from raysweep.model.predictor import Predictor
from raysweep.model.streaming import check_task, choose_format, predict_split, shown
from raysweep.notices import print_notices
from raysweep.store import Store
from raysweep.store.records import Result
from raysweep.study.trial import LOOKUP
from raysweep.tasks import Pair, Task
from raysweep.trainers.lookup import Lookup


def predict(
    model: str | Path,
    file: str | Path | None = None,
    *,
    output: str | Path | None = None,
    language: str | None = None,
    model_only: bool = False,
    task: str | None = None,
    columns: ColumnNames | None = None,
    trial: str | None = None,
    split: str | None = None,
    quiet: bool = False,
) -> None:
    """Writes predictions for `file` (default: standard input) to `output` (default: standard output).

    With `trial`, `model` is the sweep that holds that trial, and the input is its own `split`: dev or test.
    """
    source, target = input_and_output(file, output)
    if trial is None and split is None:
        _predict_file(Predictor(model, model_only=model_only), source, target, language, task, columns, quiet)
    elif trial is None or split not in ("dev", "test") or source or columns:
        raise RaysweepError(
            "A stored trial predicts one of its own splits: give --trial ID and --split dev or --split test, "
            "and no file. For a file, export the trial first."
        )
    else:
        _predict_trial(Store(model), trial, language, split, task, target)


def _predict_file(
    predictor: Predictor,
    source: Path | None,
    target: Path | None,
    language: str | None,
    task: str | None,
    columns: ColumnNames | None,
    quiet: bool,
) -> None:
    check_task(task, predictor.task)
    write: Callable[[Predicted, BinaryIO], None]
    if not predictor.task.edits_text:
        _check_tab_separated(target)
        write = partial(write_items, task=predictor.task)
    else:
        write = write_codabench if choose_format(None, target, "norm") == "codabench" else write_norm
    reader, labeller = Reader(predictor.task, columns, "input"), Labeller(predictor, language, source)
    unanswered: list[str] = []
    with open_output(target) as sink:
        predicted = predict_split(predictor, reader, labeller, source)
        write(
            predicted
            if predictor.task.edits_text
            else _noting_unanswered(predicted, predictor.task, unanswered),
            sink,
        )
    if not quiet:
        print_notices([*reader.notices, *labeller.notices, *unanswered])


def _noting_unanswered(predicted: Predicted, task: Task, notices: list[str]) -> Predicted:
    count, first = 0, ""
    for sentence, answers in predicted:
        if not all(answers):
            count, first = count + 1, first or f"{sentence.words[0]!r} ({sentence.location.describe()})"
        yield sentence, answers
    if count:
        notices.append(
            f"Items with an empty answer: {count:,}, such as {first}. The model reads up to "
            f"{task.max_symbols} symbols, all from its corpus: mind capitals, tags and decomposed accents."
        )


def _predict_trial(
    store: Store, trial_id: str, language: str | None, split: str, task: str | None, target: Path | None
) -> None:
    _check_tab_separated(target)
    corpus = store.read_corpus()
    check_task(task, corpus.task)
    result = named_trial(store, corpus, trial_id)
    code = choose_language(language or result.trial.target, list(result.dev), f"Trial {trial_id}")
    sentences = getattr(corpus.languages[code], split).sentences
    words = list(dict.fromkeys(raw for sentence in sentences for raw, _ in sentence))
    answers = dict(zip(words, _answers(store, corpus, result, words, code), strict=True))
    with open_output(target) as sink:
        _write_beside_gold(sentences, answers, corpus.task, sink)


def _answers(store: Store, corpus: Corpus, result: Result, words: list[str], code: str) -> list[str]:
    trial = result.trial
    if trial.trainer == LOOKUP:
        lookup = Lookup(
            training_sentences(corpus, trial.subset, trial.budget, trial.seed), {}, trial.seed, "cpu"
        )
        lookup.train(1)
        return lookup.predict([words], code)[0]
    weights = safetensors.numpy.load(transformer_weights(store, result))
    return Decoder(weights, trial.model, corpus.vocabulary).decode(words, code)


def _check_tab_separated(target: Path | None) -> None:
    if target and has_known_format(target) and target.suffix.lower() != ".tsv":
        raise RaysweepError(f"{target}: these predictions are a table with tabs. Name a .tsv file.")


def _write_beside_gold(
    sentences: Sequence[Sequence[Pair]], answers: dict[str, str], task: Task, sink: BinaryIO
) -> None:
    names = ["raw", *(["features"] if "features" in task.columns else []), "gold", "pred"]
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(names)
    for sentence in sentences:
        for raw, gold in sentence:
            writer.writerow([*raw.split("\t", len(names) - 3), gold, shown(raw, answers[raw])])
        if task.edits_text:
            writer.writerow([])
    sink.write(text.getvalue().encode())
