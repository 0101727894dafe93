"""The guarded normalizer: the lookup table's answer, unless a gate expects another candidate to be right."""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from raysweep.model.candidates import Candidates, Choice
from raysweep.model.decoding import Decoder
from raysweep.model.evidence import Evidence, WordCounts
from raysweep.model.gate import Array, Gate
from raysweep.study.settings import Frozen

_CAUTION = 0.5  # the log-odds by which a candidate must lead the table's answer


class SavedGate(Frozen):
    layers: list[list[float]]
    languages: list[str]  # those where dev showed that it helps


class SavedGuard(Frozen):
    """`guard.json`"""

    counts: dict[str, WordCounts]
    known: SavedGate  # chooses for the words that the table has
    unseen: SavedGate


class Guard:
    def __init__(self, saved: SavedGuard, decoder: Decoder) -> None:
        self._saved, self._decoder, self._codes = saved, decoder, list(saved.counts)
        self._gates = [
            (known, Gate(np.array(gate.layers)), gate.languages)
            for known, gate in [(True, saved.known), (False, saved.unseen)]
        ]
        self._pooled = Evidence(saved.counts.values()) if saved.unseen.languages else None
        self._candidates: dict[str, Candidates] = {}

    def predict(self, sentences: Sequence[Sequence[str]], language: str) -> list[list[str]]:
        if language not in self._candidates:
            pooled = self._pooled if language in self._saved.unseen.languages else None
            self._candidates[language] = Candidates(
                language, self._saved.counts[language], pooled, self._decoder
            )
        candidates = self._candidates[language]
        predicted, found = candidates.find(sentences)
        for known, gate, languages in self._gates:
            choices = [choice for choice in found if choice.known == known]
            if choices and language in languages:
                scores = gate.scores(stack_features(choices, [language] * len(choices), self._codes))
                for choice, new in zip(choices, choose(choices, scores), strict=True):
                    if new != choice.candidates[0]:
                        predicted[choice.sentence][choice.position] = candidates.respelled(new)
        return predicted

    def times_seen(self, raw: str, gold: str, language: str) -> int:
        """How often the training text has this pair."""
        return self._saved.counts[language].golds.get(raw, {}).get(gold, 0)


def stack_features(choices: Sequence[Choice], languages: Sequence[str], codes: Sequence[str]) -> Array:
    """A row for each candidate, which ends with a flag for each code. `languages` are the choices' own."""
    rows = [row for choice in choices for row in choice.features]
    flags = np.equal.outer(languages, codes).repeat([len(choice.candidates) for choice in choices], axis=0)
    return np.hstack([np.fromiter(chain.from_iterable(rows), float).reshape(len(rows), -1), flags])


def choose(choices: Sequence[Choice], scores: Array) -> list[str]:
    chosen, remaining = [], iter(scores.tolist())
    for choice in choices:
        own = list(islice(remaining, len(choice.candidates)))
        own[0] += _CAUTION
        chosen.append(choice.candidates[own.index(max(own))])
    return chosen
