"""WNUT-2015 lowercased its gold but not its input, and scored without case: a capital is no edit there."""

from collections.abc import Iterable

from raysweep.data.corpus import Pair
from raysweep.data.sentence import Sentence, WnutKeys


class Capitals:
    """Counts the words with a capital on each side of one language's pairs."""

    def __init__(self, sentences: Iterable[Sentence] = ()) -> None:
        self._raw = self._gold = 0
        self._keys = WnutKeys.NONE
        self._any_gold = False
        for sentence in sentences:
            self.add(sentence)

    def add(self, sentence: Sentence) -> None:
        self._keys = max(self._keys, sentence.wnut)
        self.count(sentence.pairs)

    def count(self, pairs: Iterable[Pair]) -> None:
        for raw, gold in pairs:
            self._raw += raw != raw.lower()
            self._gold += gold != gold.lower()
            self._any_gold = self._any_gold or bool(gold)

    @property
    def gold_is_lowercased(self) -> bool:
        """Real corpora edit case too, but keep most of their capitals."""
        return 10 * self._gold < self._raw

    @property
    def is_wnut(self) -> bool:
        """Many corpora call their columns input and output, so without tweet ids one capital says no."""
        if self._keys == WnutKeys.INPUT:
            return self._any_gold and self._raw > 0 and not self._gold
        return self._keys == WnutKeys.INPUT_AND_TWEET_ID and self.gold_is_lowercased


def lowercasing_notice(name: object) -> str:
    return (
        f"{name}: both sides are lowercased, because these records have WNUT-2015's keys and, like it, "
        "no capitals in the gold. To keep the capitals, rename the keys to raw and norm."
    )
