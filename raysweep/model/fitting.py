"""Fits the guard. No test word has a part in it.

The gates learn from dev and from the training text, each part of which in turn plays new text to the rest.
The network knows that text by heart, so it is asked on dev alone. Dev then says whether each gate helps.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raysweep.data.corpus import Language, Split
from raysweep.model.candidates import Candidates, Choice
from raysweep.model.decoding import Decoder
from raysweep.model.evidence import Evidence, WordCounts
from raysweep.model.gate import Gate
from raysweep.model.guard import SavedGate, SavedGuard, choose, stack_features
from raysweep.tasks import Pair

_PARTS = 4
_LONGEST_RUN = 256  # words; text without sentence breaks is cut, so that it can be dealt into parts
_MOST_HELD_OUT = 9000  # tokens of one part of a language's training text
_LEAST_EVIDENCE = 2.0  # standard errors by which a gate's wins must exceed its losses

Text = list[Sequence[Pair]]


class Example(NamedTuple):
    language: str
    part: int
    choice: Choice
    gold: str


Tried = list[tuple[Example, str]]  # each with what a gate chose that had not learned from its part


def fit_guard(languages: Mapping[str, Language], decoder: Decoder) -> tuple[SavedGuard, dict[str, list[str]]]:
    """Also gives a prediction for each dev token, by gates that were fitted and judged without its part."""
    counts = {code: WordCounts.of(language.train) for code, language in languages.items()}
    pooled, dev, predicted = Evidence(counts.values()), [], {}
    for code, language in languages.items():
        text = runs(language.dev)
        predicted[code], choices = Candidates(code, counts[code], pooled, decoder).find(raw_words(text))
        dev += [Example(code, choice.sentence % _PARTS, choice, _gold(text, choice)) for choice in choices]
    train = list(_held_out_examples({code: runs(language.train) for code, language in languages.items()}))

    gates = []
    for known in (True, False):
        own_train, own_dev = ([e for e in examples if e.choice.known == known] for examples in (train, dev))
        gate, tried = _cross_validate(own_train, own_dev, list(counts))
        gates.append(gate)
        helped = [_helped([(e, new) for e, new in tried if e.part != part]) for part in range(_PARTS)]
        for (code, part, choice, _), new in tried:
            if code in helped[part]:
                predicted[code][choice.sentence][choice.position] = new
    guard = SavedGuard(counts=counts, known=gates[0], unseen=gates[1])
    return guard, {code: [word for run in text for word in run] for code, text in predicted.items()}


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


def _held_out_examples(texts: Mapping[str, Text]) -> Iterator[Example]:
    for part in range(_PARTS):
        rest = {
            code: WordCounts.of(Split.of_sentences(run for i, run in enumerate(text) if i % _PARTS != part))
            for code, text in texts.items()
        }
        pooled = Evidence(rest.values())
        for code, text in texts.items():
            held_out = text[part::_PARTS]
            held_out = held_out[:: 1 + sum(map(len, held_out)) // _MOST_HELD_OUT]
            _, choices = Candidates(code, rest[code], pooled).find(raw_words(held_out))
            yield from (Example(code, part, choice, _gold(held_out, choice)) for choice in choices)


def _cross_validate(train: list[Example], dev: list[Example], codes: list[str]) -> tuple[SavedGate, Tried]:
    """Shapes: E examples, C their candidates, F features."""
    examples = train + dev
    if not dev:
        return SavedGate(layers=[], languages=[]), []
    features_CF = stack_features([e.choice for e in examples], [e.language for e in examples], codes)
    sizes_E = np.array([len(e.choice.candidates) for e in examples])
    right_C = np.array([new == e.gold for e in examples for new in e.choice.candidates])
    part_E = np.array([-1] * len(train) + [e.part for e in dev])
    useful_E = np.array([e.gold in e.choice.candidates for e in examples])  # else the choice does not matter

    def fit(among_E: NDArray[np.bool_]) -> Gate:
        among_C = among_E.repeat(sizes_E)
        return Gate.fit(features_CF[among_C], right_C[among_C], sizes_E[among_E])

    tried: Tried = []
    for part in range(_PARTS):
        others_E, held_out = useful_E & (part_E != part), [e for e in dev if e.part == part]
        if held_out and others_E.any():
            scores = fit(others_E).scores(features_CF[(part_E == part).repeat(sizes_E)])
            tried += zip(held_out, choose([e.choice for e in held_out], scores), strict=True)
    helped = _helped(tried)
    return SavedGate(layers=fit(useful_E).layers.tolist() if helped else [], languages=helped), tried


def _helped(tried: Tried) -> list[str]:
    """The languages where a gate won more words than it lost, if it clearly did so over all of them."""
    gains: dict[str, list[int]] = {}
    for example, new in tried:
        if gain := (new == example.gold) - (example.choice.candidates[0] == example.gold):
            gains.setdefault(example.language, []).append(gain)
    if sum(map(sum, gains.values())) <= _LEAST_EVIDENCE * sqrt(sum(map(len, gains.values()))):
        return []
    return sorted(code for code, own in gains.items() if sum(own) > 0)
