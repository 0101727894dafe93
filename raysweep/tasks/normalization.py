"""Lexical normalization: `tmrw` becomes `tomorrow`. Historical spelling is the same task."""

import random
from collections.abc import Iterator, Sequence

from raysweep.scoring import ERR
from raysweep.tasks.task import Pair, Task


class Normalization(Task):
    name = "normalization"
    metric = ERR
    max_symbols = 32
    edits_text = True

    def augment(self, pairs: Sequence[Pair], rng: random.Random) -> Iterator[tuple[int, Pair]]:
        """The words of an edit's gold are right words, which teach the model what to leave alone."""
        known = {raw for raw, _ in pairs}
        for parent, (_, gold) in enumerate(pairs):
            for word in gold.split():
                if word not in known:
                    known.add(word)
                    yield parent, (word, word)
