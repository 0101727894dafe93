"""The guarded normalizer: the lookup table's answer, unless a gate expects another candidate to be right."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from raysweep.model.candidates import Candidates, Choice
from raysweep.model.decoding import Decoder
from raysweep.model.evidence import Evidence, WordCounts
from raysweep.model.gate import Array, Gate
from raysweep.study.settings import Frozen


class SavedGate(Frozen):
    layers: list[list[float]]
    languages: list[str]  # those where dev showed that it helps


class SavedGuard(Frozen):
    """`guard.json`"""

    counts: dict[str, WordCounts]
    known: SavedGate  # chooses for words that the table has
    unseen: SavedGate


class Guard:
    def __init__(self, saved: SavedGuard, decoder: Decoder) -> None:
        self._saved, self._decoder = saved, decoder
        self._gates = {
            True: (saved.known, Gate(np.array(saved.known.layers))),
            False: (saved.unseen, Gate(np.array(saved.unseen.layers))),
        }
        self._candidates: dict[str, Candidates] = {}

    def predict(self, sentences: Sequence[Sequence[str]], language: str) -> list[list[str]]:
        predicted, choices = self.prepare(language).find(sentences)
        for known, (saved, gate) in self._gates.items():
            if language in saved.languages and (
                own := [choice for choice in choices if choice.known == known]
            ):
                features = stack_features(own, [language] * len(own), list(self._saved.counts))
                for choice, new in zip(own, choose(own, gate.scores(features)), strict=True):
                    predicted[choice.sentence][choice.position] = new
        return predicted

    def prepare(self, language: str) -> Candidates:
        """Indexes a language's words, once."""
        if language not in self._candidates:
            counts = self._saved.counts[language]
            network = (self._pooled, self._decoder) if language in self._saved.unseen.languages else ()
            self._candidates[language] = Candidates(language, counts, *network)
        return self._candidates[language]

    @cached_property
    def _pooled(self) -> Evidence:
        return Evidence(self._saved.counts.values())


def stack_features(choices: Sequence[Choice], languages: Sequence[str], codes: Sequence[str]) -> Array:
    """A row for each candidate, which ends with a flag for each code. `languages` are the choices' own."""
    flags = np.equal.outer(languages, codes).repeat([len(choice.candidates) for choice in choices], axis=0)
    return np.hstack([np.array([row for choice in choices for row in choice.features], float), flags])


def choose(choices: Sequence[Choice], scores: Array) -> list[str]:
    remaining = iter(scores.tolist())
    return [max(choice.candidates, key=lambda _: next(remaining)) for choice in choices]
