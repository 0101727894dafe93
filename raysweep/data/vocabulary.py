"""The symbols and languages that every model of a sweep shares."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from raysweep.tasks import DEFAULT_TASK, Task

PAD, START, END = 0, 1, 2
FIRST_SYMBOL = 3


@dataclass(frozen=True)
class Vocabulary:
    symbols: tuple[str, ...]  # sorted and distinct; symbols[i] has the id FIRST_SYMBOL + i
    languages: tuple[str, ...]  # sorted; a language's place here picks its tag and its adapters
    task: Task = DEFAULT_TASK

    def __len__(self) -> int:
        return FIRST_SYMBOL + len(self.symbols)

    @property
    def positions(self) -> int:
        """Those of the longest word, and one for END."""
        return self.task.max_symbols + 1

    @cached_property
    def digest(self) -> str:
        joined = "".join(self.symbols)
        symbols = joined if len(joined) == len(self.symbols) else self.symbols  # trial ids rest on this form
        return hashlib.sha256(json.dumps([symbols, self.languages]).encode()).hexdigest()

    def encode_source(self, raw: str) -> list[int] | None:
        """The word's ids and END, or None if a model cannot read it: see `Task.unanswered`."""
        return self._encode(self.task.source_symbols(raw))

    def encode_target(self, gold: str) -> list[int] | None:
        """The gold's ids and END, or None if a model cannot spell it."""
        return self._encode(self.task.target_symbols(gold))

    def decode(self, ids: Iterable[int]) -> str:
        return self.task.spell(self.symbols[i - FIRST_SYMBOL] for i in ids if i >= FIRST_SYMBOL)

    def _encode(self, symbols: Sequence[str]) -> list[int] | None:
        if len(symbols) > self.task.max_symbols:
            return None
        try:
            return [*map(self._ids.__getitem__, symbols), END]
        except KeyError:
            return None

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol: i for i, symbol in enumerate(self.symbols, FIRST_SYMBOL)}
