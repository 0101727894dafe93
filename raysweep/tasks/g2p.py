"""Grapheme-to-phoneme conversion: `abidjan` becomes `a b i d ʒ ɑ̃`."""

from collections.abc import Iterable, Sequence
from unicodedata import normalize

from rapidfuzz.distance import Levenshtein

from raysweep.scoring import WER
from raysweep.tasks.task import Pair, Task


class G2P(Task):
    name = "g2p"
    metric = WER

    def pair(self, raw: str, gold: str, features: str = "") -> Pair:
        return raw, self.spell(gold.split())

    def source_symbols(self, raw: str) -> Sequence[str]:
        """Decomposed, so that a Hangul syllable is its letters, and a tone mark a symbol of its own."""
        return normalize("NFD", raw)

    def target_symbols(self, gold: str) -> Sequence[str]:
        return gold.split()

    def spell(self, symbols: Iterable[str]) -> str:
        return " ".join(symbols)

    def figures(self, golds: Sequence[str], predictions: Sequence[str]) -> dict[str, float | None]:
        """PER is the edit distance over the number of gold phones."""
        wanted = [gold.split() for gold in golds]
        distance = sum(map(Levenshtein.distance, wanted, map(str.split, predictions)))
        phones = sum(map(len, wanted))
        return super().figures(golds, predictions) | {"per": distance / phones if phones else None}
