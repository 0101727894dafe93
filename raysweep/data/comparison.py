"""Scores a file of predictions against a file of gold, by MultiLexNorm's metric."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

from raysweep.data.codes import canonical_code
from raysweep.data.layout import read_split
from raysweep.data.sentence import GoldCheck, Sentence, lowercase
from raysweep.errors import RaysweepError
from raysweep.scoring import Counts

Outcomes = Counter[tuple[str, str, str]]  # how often each raw word, gold and prediction came together


def score(
    gold: str | Path, predictions: str | Path, *, ignore_case: bool = False, errors: int = 10
) -> dict[str, Any]:
    """The metrics over all tokens, the same for each language that the gold names, and the commonest errors.

    A ratio that has no denominator is None.
    """
    outcomes: dict[str | None, Outcomes] = defaultdict(Counter)
    checks: dict[str | None, GoldCheck] = defaultdict(GoldCheck)
    predicted_anything = False
    for truth, guess in _sentence_pairs(Path(gold), Path(predictions)):
        expected, given = truth.pairs, guess.pairs
        if ignore_case:
            expected, given = lowercase(expected), lowercase(given)
        raw, golds = zip(*expected, strict=True)
        given_raw, guesses = zip(*given, strict=True)
        if raw != given_raw:
            raise _mismatch(truth, guess, raw, given_raw)
        language = truth.language and canonical_code(truth.language)
        outcomes[language].update(zip(raw, golds, guesses, strict=True))
        checks[language].add(truth)
        predicted_anything = predicted_anything or any(guesses)
    if not outcomes:
        raise RaysweepError(f"{gold} holds no words.")
    for language, check in checks.items():
        if check.is_masked():
            whose = f" of {language}" if language else ""
            raise RaysweepError(f"{gold}: the gold{whose} is masked, so it cannot be scored against.")
    if not predicted_anything:
        raise RaysweepError(f"{predictions} holds no predictions: it has one column, as a masked file has.")
    pooled = sum(outcomes.values(), Outcomes())
    wrong = Counter({key: count for key, count in pooled.items() if key[1] != key[2]})
    languages = {language: _metrics(seen) for language, seen in outcomes.items()}
    errs = [own["err"] for own in languages.values() if own["err"] is not None]
    return _metrics(pooled) | {
        "languages": {language: own for language, own in languages.items() if language},
        "mean_err": fmean(errs) if errs else None,  # the shared task ranks systems by this
        "errors": [
            {"raw": raw, "gold": truth, "predicted": guess, "count": count}
            for (raw, truth, guess), count in wrong.most_common(errors)
        ],
    }


def _sentence_pairs(gold: Path, predictions: Path) -> Iterator[tuple[Sentence, Sentence]]:
    truths = (sentence for sentence in read_split(gold) if sentence.pairs)
    guesses = (sentence for sentence in read_split(predictions, predictions=True) if sentence.pairs)
    for truth, guess in zip_longest(truths, guesses):
        if guess is None:
            raise truth.place.error(f"{predictions} ends before this sentence.")
        if truth is None:
            raise guess.place.error(f"{gold} ends before this sentence.")
        yield truth, guess


def _mismatch(
    truth: Sentence, guess: Sentence, raw: tuple[str, ...], given: tuple[str, ...]
) -> RaysweepError:
    position, words = next(
        (i, words) for i, words in enumerate(zip_longest(raw, given)) if len(set(words)) > 1
    )
    expected, found = (
        "the end of the sentence" if word is None else f"the raw word {word!r}" for word in words
    )
    remedy = "Predictions must repeat the gold's raw words and sentences, in order."
    if expected.lower() == found.lower():
        remedy = "Only the case differs: pass --ignore-case."
    where = truth.place.describe(position)
    return guess.place.error(f"found {found}, but {where} has {expected}. {remedy}", position)


def _metrics(outcomes: Outcomes) -> dict[str, Any]:
    changed = correct = edits = right_edits = 0
    for (raw, gold, guess), count in outcomes.items():
        changed += count * (gold != raw)
        correct += count * (guess == gold)
        edits += count * (guess != raw)
        right_edits += count * (raw != guess == gold)
    counts = Counts(outcomes.total(), changed, correct)
    return {
        "lai": (counts.tokens - changed) / counts.tokens,
        "accuracy": correct / counts.tokens,
        "err": counts.err,
        "precision": right_edits / edits if edits else None,
        "recall": right_edits / changed if changed else None,
        "f1": 2 * right_edits / (edits + changed) if edits + changed else None,
        **asdict(counts),
    }
