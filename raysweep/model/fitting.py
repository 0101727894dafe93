"""Fits the guard. No test word has a part in it.

The gate for known words learns from the training text: each part of it in turn plays new text to a table
of the rest. The network knows that text by heart, so the gate for unseen words has to learn from dev.
Dev then says whether each gate helps.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from raysweep.data.corpus import Language, Split
from raysweep.model.candidates import Candidates, Choice
from raysweep.model.decoding import Decoder
from raysweep.model.evidence import Evidence, WordCounts
from raysweep.model.gate import Gate
from raysweep.model.guard import SavedGate, SavedGuard, choose, stack_features
from raysweep.tasks import Pair

_PARTS = 5
_LONGEST_RUN = 256  # words; text without sentence breaks is cut, so that it can be dealt into parts
_MOST_HELD_OUT = 4000  # tokens of one part of a language's training text
_LEAST_EVIDENCE = 2.0  # standard errors by which a gate's wins must exceed its losses

Text = list[Sequence[Pair]]


class Example(NamedTuple):
    language: str
    part: int
    choice: Choice
    gold: str


def fit_guard(languages: Mapping[str, Language], decoder: Decoder) -> tuple[SavedGuard, dict[str, list[str]]]:
    """Also gives a prediction for each dev token, by gates that were fitted and judged without its part."""
    codes = list(languages)
    counts = {code: WordCounts.of(language.train) for code, language in languages.items()}
    pooled = Evidence(counts.values())
    train, dev, predicted = [], [], {}
    for code, language in languages.items():
        train += _held_out_examples(code, runs(language.train))
        text = runs(language.dev)
        predicted[code], choices = Candidates(code, counts[code], pooled, decoder).find(raw_words(text))
        dev += [Example(code, choice.sentence % _PARTS, choice, _gold(text, choice)) for choice in choices]

    known = [example for example in dev if example.choice.known]
    unseen = [example for example in dev if not example.choice.known]
    known_gate, unseen_gate = _fit(train, codes), _fit(unseen, codes)
    tried_known, tried_unseen = _apply(known_gate, known, codes), []
    for part in range(_PARTS):
        gate = _fit([example for example in unseen if example.part != part], codes)
        tried_unseen += _apply(gate, [example for example in unseen if example.part == part], codes)

    for tried in (tried_known, tried_unseen):
        helped = [_helped([(e, new) for e, new in tried if e.part != part]) for part in range(_PARTS)]
        for (code, part, choice, _), new in tried:
            if code in helped[part]:
                predicted[code][choice.sentence][choice.position] = new
    guard = SavedGuard(
        counts=counts, known=_saved(known_gate, tried_known), unseen=_saved(unseen_gate, tried_unseen)
    )
    return guard, {code: [word for run in text for word in run] for code, text in predicted.items()}


def _held_out_examples(code: str, text: Text) -> Iterator[Example]:
    for part in range(_PARTS):
        rest = Split.of_sentences(run for index, run in enumerate(text) if index % _PARTS != part)
        held_out = text[part::_PARTS]
        held_out = held_out[:: 1 + sum(map(len, held_out)) // _MOST_HELD_OUT]
        _, choices = Candidates(code, WordCounts.of(rest)).find(raw_words(held_out))
        yield from (Example(code, part, choice, _gold(held_out, choice)) for choice in choices)


def _fit(examples: Sequence[Example], codes: list[str]) -> Gate | None:
    """Where no candidate is right, the choice does not matter."""
    if not (useful := [example for example in examples if example.gold in example.choice.candidates]):
        return None
    features = stack_features([e.choice for e in useful], [e.language for e in useful], codes)
    right = np.array([new == e.gold for e in useful for new in e.choice.candidates])
    return Gate.fit(features, right, np.array([len(e.choice.candidates) for e in useful]))


def _apply(gate: Gate | None, examples: Sequence[Example], codes: list[str]) -> list[tuple[Example, str]]:
    if not gate or not examples:
        return []
    choices = [example.choice for example in examples]
    scores = gate.scores(stack_features(choices, [example.language for example in examples], codes))
    return list(zip(examples, choose(choices, scores), strict=True))


def _helped(tried: Sequence[tuple[Example, str]]) -> list[str]:
    """The languages where a gate won more words than it lost, if it clearly did so over all of them."""
    gains: dict[str, list[int]] = {}
    for example, new in tried:
        if gain := (new == example.gold) - (example.choice.candidates[0] == example.gold):
            gains.setdefault(example.language, []).append(gain)
    if sum(map(sum, gains.values())) <= _LEAST_EVIDENCE * sqrt(sum(map(len, gains.values()))):
        return []
    return sorted(code for code, own in gains.items() if sum(own) > 0)


def _saved(gate: Gate | None, tried: Sequence[tuple[Example, str]]) -> SavedGate:
    helped = _helped(tried)
    return SavedGate(layers=gate.layers.tolist() if gate and helped else [], languages=helped)


def runs(split: Split, longest: int = _LONGEST_RUN) -> Text:
    return [
        sentence[start : start + longest]
        for sentence in split.sentences
        for start in range(0, len(sentence), longest)
    ]


def raw_words(text: Text) -> list[list[str]]:
    return [[raw for raw, _ in run] for run in text]


def _gold(text: Text, choice: Choice) -> str:
    return text[choice.sentence][choice.position][1]
