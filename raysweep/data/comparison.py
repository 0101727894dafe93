"""Scores a file of predictions against a file of gold, by the task's official metric."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any
from unicodedata import normalize

import numpy as np

from raysweep.data.codes import LATER_LANGUAGES, canonical_code, spell_code
from raysweep.data.corpus import Pair
from raysweep.data.formats.columns import ColumnNames
from raysweep.data.paper import PUBLISHED
from raysweep.data.reading import Reader
from raysweep.data.sentence import GoldCheck, Sentence
from raysweep.errors import RaysweepError
from raysweep.scoring import Marks
from raysweep.tasks import DEFAULT_TASK, Task, get_task

Outcomes = Counter[tuple[Pair, str]]  # how often a raw word and its gold got each prediction


def score(
    gold: str | Path,
    predictions: str | Path,
    *,
    task: str = DEFAULT_TASK.name,
    columns: ColumnNames | None = None,
    ignore_case: bool = False,
    errors: int = 10,
) -> dict[str, Any]:
    """The metrics over all tokens, the same for each language that the gold names, and the commonest errors.

    A ratio that has no denominator is None.
    """
    chosen = get_task(task)
    truths, guesses = Reader(chosen, columns), Reader(chosen, columns, "predictions")
    if Path(gold).resolve() == Path(predictions).resolve():
        truths.finder.leave_predictions()
    outcomes: dict[str | None, Outcomes] = defaultdict(Counter)
    checks: dict[str | None, GoldCheck] = defaultdict(lambda: GoldCheck(chosen))
    for truth, guess in _side_by_side(truths, Path(gold), guesses, Path(predictions)):
        if ignore_case or truths.is_lowercased(truth):
            truth, guess = truth.lowercased(), guess.lowercased()
        language = truth.label and spell_code(truth.label, chosen)
        outcomes[language].update(_outcomes(truth, guess, chosen))
        checks[language].add(truth)
    pooled = sum(outcomes.values(), Outcomes())
    if not pooled:
        raise RaysweepError(f"{gold} holds no words.")
    for language, check in checks.items():
        if check.is_masked():
            whose = f" of {language}" if language else ""
            problem = f"{gold}: the gold{whose} is masked, so it cannot be scored against."
            raise RaysweepError("\n".join([problem, *truths.notices]))
    # In a text, a column of merges is how masking looks. In a word list it is a model with no answers.
    if not any(guess for _, guess in pooled) and (chosen.edits_text or not guesses.finder.met_answers):
        raise RaysweepError(f"{predictions} holds no predictions: it has only words, as a masked file has.")
    wrong = Counter({(*pair, guess): count for (pair, guess), count in pooled.items() if pair[1] != guess})
    languages = {language: _metrics(seen, chosen) for language, seen in outcomes.items() if seen}
    return (
        (_metrics(pooled, chosen) if len(languages) > 1 else next(iter(languages.values())))
        | {"languages": {language: own for language, own in languages.items() if language}}
        | _means(languages, chosen)
        | {
            "errors": [
                {"raw": raw, "gold": truth, "predicted": guess, "count": count}
                for (raw, truth, guess), count in wrong.most_common(errors)
            ],
            "notices": [*truths.notices, *guesses.notices],
        }
    )


def _side_by_side(
    gold_reader: Reader, gold: Path, prediction_reader: Reader, predictions: Path
) -> Iterator[tuple[Sentence, Sentence]]:
    """In order. Where both sides name languages it is the order within each, since a folder has no other."""
    first_truth, truths = _peek(gold_reader.split(gold))
    first_guess, guesses = _peek(prediction_reader.split(predictions))
    by_language = all(first and first.label for first in (first_truth, first_guess))
    waiting: dict[str, deque[Sentence]] = defaultdict(deque)

    def key(sentence: Sentence) -> str:
        return canonical_code(sentence.label or "") if by_language else ""

    def ends_before(path: Path, sentence: Sentence) -> RaysweepError:
        whose = f", which is in {sentence.label}" if by_language else ""
        return sentence.location.error(f"{path} ends before this sentence{whose}.")

    for truth in truths:
        queue = waiting[key(truth)]
        while not queue:
            if (guess := next(guesses, None)) is None:
                raise ends_before(predictions, truth)
            waiting[key(guess)].append(guess)
        yield truth, queue.popleft()
    for guess in chain(*waiting.values(), guesses):
        raise ends_before(gold, guess)


def _peek(sentences: Iterator[Sentence]) -> tuple[Sentence | None, Iterator[Sentence]]:
    """The first of those that have a raw word, and all of them."""
    worded = (sentence for sentence in sentences if any(raw for raw, _ in sentence.pairs))
    first = next(worded, None)
    return first, chain([first] if first else [], worded)


def _outcomes(truth: Sentence, guess: Sentence, task: Task) -> Iterator[tuple[Pair, str]]:
    """Gold with no raw word is left out, as it is of a corpus."""
    expected = [pair for pair in truth.pairs if pair[0] or not pair[1]]
    given = guess.pairs
    if len(expected) < len(truth.pairs) or len(given) != len(expected):
        expected, given = ([pair for pair in own.pairs if pair[0]] for own in (truth, guess))
    raw, golds = zip(*expected, strict=True)
    given_raw, guesses = zip(*given, strict=True)
    # The scorer of SIGMORPHON's g2p tasks takes the gold, not the word, beside each prediction.
    if raw != given_raw and (task.edits_text or golds != (task.pair("", given_raw[0])[1],)):
        raise _mismatch(truth, guess)
    return zip(expected, guesses, strict=True)


def _mismatch(truth: Sentence, guess: Sentence) -> RaysweepError:
    def numbered(sentence: Sentence) -> list[tuple[int, str]]:
        words = [(i, f"the raw word {word[:80]!r}") for i, word in enumerate(sentence.words) if word]
        return [*words, (len(sentence.pairs), "the end of the sentence")]

    sides = zip_longest(numbered(truth), numbered(guess))
    (there, expected), (here, found) = next(
        (both for both in sides if both[0][1] != both[1][1]), (numbered(truth)[0], numbered(guess)[0])
    )
    remedy = "Predictions must repeat the gold's raw words and sentences, in order."
    if expected != found and expected.lower() == found.lower():
        remedy = "Only the case differs: pass --ignore-case."
    elif expected != found and normalize("NFC", expected) == normalize("NFC", found):
        remedy = "Only their Unicode normal forms differ (NFC and NFD): save the predictions in the gold's."
    return guess.location.error(
        f"found {found}, but {truth.location.describe(there)} has {expected}. {remedy}", here
    )


def _metrics(outcomes: Outcomes, task: Task) -> dict[str, Any]:
    pairs, guesses = zip(*outcomes, strict=True)
    marks = Marks.of(pairs, guesses, np.array(list(outcomes.values())))
    counts = marks.counts()
    if not task.edits_text:
        golds, guesses = zip(*((gold, guess) for (_, gold), guess in outcomes.elements()), strict=True)
        return task.figures(golds, guesses) | {"tokens": counts.tokens, "correct": counts.correct}
    edits = int(marks.tokens[~marks.copied].sum())
    right_edits = int(marks.tokens[marks.right & ~marks.copied].sum())
    return {
        "lai": (counts.tokens - counts.changed) / counts.tokens,
        "accuracy": counts.accuracy,
        "err": counts.err,
        "precision": right_edits / edits if edits else None,
        "recall": right_edits / counts.changed if counts.changed else None,
        "f1": 2 * right_edits / (edits + counts.changed) if edits + counts.changed else None,
        **asdict(counts),
    }


def _means(languages: dict[str | None, dict[str, Any]], task: Task) -> dict[str, float | None]:
    """What the shared tasks rank by."""
    name = task.metric.name
    scores = {code: own[name] for code, own in languages.items() if own[name] is not None}
    means = {f"mean_{name}": fmean(scores.values()) if scores else None}
    if task.edits_text:  # on Codabench, MultiLexNorm's five later languages weigh as much as its first twelve
        groups = [
            [scores[code] for code in group if code in scores] for group in (PUBLISHED, LATER_LANGUAGES)
        ]
        means["codabench_err"] = fmean(map(fmean, groups)) if all(groups) else None
    return means
