"""Remembers answers for recent words. Unlike `lru_cache`, it computes all the missing ones in one call."""

from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

Answer = TypeVar("Answer")

_REMEMBERED_WORDS = 30_000
_LONGEST_REMEMBERED = 256


class Memo(Generic[Answer]):
    def __init__(self) -> None:
        self._answers: dict[str, Answer] = {}

    def get(
        self, words: Iterable[str], compute: Callable[[list[str]], Iterable[Answer]]
    ) -> Mapping[str, Answer]:
        if len(self._answers) > _REMEMBERED_WORDS:
            self._answers = {}
        known, distinct = self._answers, dict.fromkeys(words)
        new = [word for word in distinct if word not in known]
        answers = dict(zip(new, compute(new), strict=True))
        known.update((word, answers[word]) for word in new if len(word) <= _LONGEST_REMEMBERED)
        return {word: known[word] for word in distinct if word not in answers} | answers
