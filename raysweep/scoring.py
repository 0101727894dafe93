"""The error reduction rate (ERR) and the lookup baseline."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

# A raw word and its gold: one per token, or each distinct pair with its count, in order of first use.
Pairs = Iterable[tuple[str, str]] | Mapping[tuple[str, str], int]


@dataclass(frozen=True)
class Counts:
    """What ERR is made of, for one split of one language."""

    tokens: int
    changed: int  # tokens whose gold differs from the raw word
    correct: int

    @property
    def err(self) -> float | None:
        """(accuracy - LAI) / (1 - LAI). A split with no changed word has none."""
        if not self.changed:
            return None
        return (self.correct - (self.tokens - self.changed)) / self.changed


def lookup_table(train: Pairs) -> dict[str, str]:
    """Each raw word's most frequent gold. A tie goes to the one seen first."""
    table: dict[str, str] = {}
    for (raw, gold), _ in Counter(train).most_common():
        table.setdefault(raw, gold)
    return table


def score_table(table: Mapping[str, str], pairs: Pairs) -> Counts:
    """Scores a word-for-word replacement. A word that the table lacks stays as it is."""
    tokens = changed = correct = 0
    for (raw, gold), count in Counter(pairs).items():
        tokens += count
        changed += count * (raw != gold)
        correct += count * (table.get(raw, raw) == gold)
    return Counts(tokens, changed, correct)


def format_err(err: float | None) -> str:
    return "none" if err is None else f"{err:.4f}"
