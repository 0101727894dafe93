"""What training text says about words: the counts behind the lookup table, indexed for the gate."""

import unicodedata
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Self

import regex
from rapidfuzz.distance import Prefix

from raysweep.data.corpus import Split
from raysweep.study.settings import Frozen
from raysweep.trainers.lookup import lookup_table

_NO_PART_OF_SKELETON = regex.compile(r"[\p{M}\s'’-]+")
_REPEATS = regex.compile(r"(.)\1+")


class WordCounts(Frozen):
    """Of one language's training text, as `guard.json` holds them."""

    table: dict[str, str]  # the words that the lookup table changes
    golds: dict[str, dict[str, int]]  # how often each raw word had each gold
    # For raw words with several golds: how often each came beside which word, by `neighbour_keys`.
    neighbours: dict[str, int]

    @classmethod
    def of(cls, train: Split) -> Self:
        golds: dict[str, dict[str, int]] = defaultdict(dict)
        for (raw, gold), count in zip(train.pairs, train.counts.tolist(), strict=True):
            golds[raw][gold] = count
        neighbours: Counter[str] = Counter()
        for sentence in train.sentences:
            words = ["", *(raw for raw, _ in sentence), ""]
            for i, (raw, gold) in enumerate(sentence):
                if len(golds[raw]) > 1:
                    neighbours.update(neighbour_keys(words[i], raw, words[i + 2], gold))
        return cls(table=lookup_table([train]), golds=golds, neighbours=neighbours)


def neighbour_keys(before: str, raw: str, after: str, gold: str) -> tuple[str, str]:
    return f"{before}\t{raw}\t\t{gold}".lower(), f"\t{raw}\t{after}\t{gold}".lower()


def skeleton(word: str) -> str:
    """A word without what informal writing varies most: case, accents, spaces and repeated letters."""
    letters = unicodedata.normalize("NFD", word.upper().lower())  # by way of I, Turkish ı becomes i
    return _REPEATS.sub(r"\1", _NO_PART_OF_SKELETON.sub("", letters))


class Evidence:
    """Of one language, or of several pooled."""

    def __init__(self, languages: Iterable[WordCounts]) -> None:
        self.gold_words: Counter[str] = Counter()
        self.lower_words: Counter[str] = Counter()  # the same, lowercased
        self.lower_golds: dict[str, dict[str, int]] = {}  # as `WordCounts.golds`, lowercased
        pairs = recased = 0
        for counts in languages:
            for raw, golds in counts.golds.items():
                lower = self.lower_golds.setdefault(raw.lower(), {})
                for gold, count in golds.items():
                    lower[gold.lower()] = lower.get(gold.lower(), 0) + count
                    pairs += 1
                    recased += raw != gold and raw.lower() == gold.lower()
                    for word in gold.split():
                        self.gold_words[word] += count
                        self.lower_words[word.lower()] += count
        self.edits_case = 1000 * recased > pairs
        self.by_skeleton: dict[str, list[str]] = {}  # the most frequent first
        for word, _ in self.lower_words.most_common():
            self.by_skeleton.setdefault(skeleton(word), []).append(word)
        self._forwards = sorted(self.lower_words)
        self._backwards = sorted(word[::-1] for word in self.lower_words)

    def known_start(self, word: str) -> int:
        """How many of its first letters some gold word starts with."""
        return _shared_start(self._forwards, word)

    def known_end(self, word: str) -> int:
        return _shared_start(self._backwards, word[::-1])


def _shared_start(ordered: list[str], word: str) -> int:
    place = bisect(ordered, word)
    nearest = ordered[max(place - 1, 0) : place + 1]
    return max((Prefix.similarity(word, other) for other in nearest), default=0)
