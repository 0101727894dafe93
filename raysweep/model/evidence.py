"""What training text says about words: the counts behind the lookup table, indexed for the gates."""

import unicodedata
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from typing import Self

import regex
from rapidfuzz.distance import OSA, Levenshtein, Postfix, Prefix

from raysweep.data.corpus import Split
from raysweep.model.running_text import is_plain
from raysweep.study.settings import Frozen
from raysweep.tasks import DEFAULT_TASK
from raysweep.trainers.lookup import lookup_table

_UNKNOWN_RISK = 0.1
_NO_PART_OF_SKELETON = regex.compile(r"[\p{M}\s'’-]+")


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
    before, after = _kind(before), _kind(after)
    return f"{before}\t{raw}\t\t{gold}".lower(), f"\t{raw}\t{after}\t{gold}".lower()


def _kind(neighbour: str) -> str:
    """All mentions are alike, as are all hashtags, numbers and links."""
    first = neighbour[:1]
    return "0" if first.isdigit() else "/" if "://" in neighbour else neighbour if first.isalpha() else first


def skeleton(word: str) -> str:
    """A word without what informal writing varies most: case, accents, spaces and repeated letters."""
    letters = word.upper().lower()  # by way of I, Turkish ı becomes i
    if not (letters.isascii() and letters.isalpha()):
        letters = _NO_PART_OF_SKELETON.sub("", unicodedata.normalize("NFD", letters))
    return "".join([letter for letter, _ in groupby(letters)])


def change(raw: str, new: str) -> tuple[str, str, bool]:
    """What an edit removes and inserts, and whether at the word's end."""
    start = Prefix.similarity(raw, new)
    end = Postfix.similarity(raw[start:], new[start:])
    return raw[start : len(raw) - end], new[start : len(new) - end], not end


class Evidence:
    """Of one language, or of several pooled. Only `cased_words` tells capitals from small letters."""

    def __init__(self, languages: Iterable[WordCounts]) -> None:
        self.golds: dict[str, dict[str, int]] = {}  # how often each raw word had each gold
        self.words: dict[str, int] = {}  # how often each word stood in a gold
        self.cased_words: dict[str, int] = {}
        self.changes: Counter[tuple[str, str, bool]] = Counter()  # of distinct pairs
        pairs = recased = 0
        for counts in languages:
            for raw, golds in counts.golds.items():
                own = self.golds.setdefault(lower_raw := raw.lower(), {})
                for gold, count in golds.items():
                    lower = gold.lower()
                    own[lower] = own.get(lower, 0) + count
                    pairs += 1
                    if lower != lower_raw:
                        self.changes[change(lower_raw, lower)] += 1
                    else:
                        recased += raw != gold
                    for word in gold.split():
                        self.cased_words[word] = self.cased_words.get(word, 0) + count
        for word, count in self.cased_words.items():
            self.words[word.lower()] = self.words.get(word.lower(), 0) + count
        self.edits_case = 1000 * recased > pairs
        self._forwards, self._backwards = sorted(self.words), sorted(word[::-1] for word in self.words)
        self._by_skeleton: dict[str, list[str]] = {}
        for word in sorted(self.words, key=self.words.__getitem__, reverse=True):
            self._by_skeleton.setdefault(skeleton(word), []).append(word)

    def usual_golds(self, word: str) -> list[str]:
        golds = self.golds.get(word, {})
        return sorted(golds, key=golds.__getitem__, reverse=True)

    def alike(self, word: str) -> list[str]:
        """The gold words with its skeleton, the most frequent first."""
        return self._by_skeleton.get(skeleton(word), [])

    def nearest(self, word: str) -> list[str]:
        """The gold words that are about one slip of the finger away, the nearest and most frequent first."""
        found = {near for short in _with_a_gap(word) for near in self._by_gap.get(short, ())} - {word}
        return sorted(found, key=lambda near: (OSA.distance(word, near), -self.words[near], near))

    def splits(self, word: str) -> list[str]:
        """The word as two gold words, the most frequent first."""
        words = self.words
        halves = [
            (word[:i], word[i:]) for i in range(1, len(word)) if word[:i] in words and word[i:] in words
        ]
        return list(map(" ".join, sorted(halves, key=lambda two: -min(words[two[0]], words[two[1]]))))

    def unknown_ends(self, word: str) -> tuple[int, int]:
        """How many letters are left beyond the longest start, and the longest end, that a gold word has."""
        return _beyond_shared_start(self._forwards, word), _beyond_shared_start(self._backwards, word[::-1])

    def risk(self, word: str) -> float:
        """Of its runs of three letters, the highest share of training pairs in which that run was edited."""
        return max([self._risks.get(run, _UNKNOWN_RISK) for run in _trigrams(word)])

    @cached_property
    def _risks(self) -> dict[str, float]:
        seen: Counter[str] = Counter()
        edited: Counter[str] = Counter()
        for raw, golds in self.golds.items():
            if len(raw) <= DEFAULT_TASK.max_symbols and is_plain(raw):
                runs = _trigrams(raw)
                seen.update(runs * len(golds))
                for gold in golds.keys() - {raw, ""}:
                    places = {
                        edit.src_pos + shift
                        for edit in Levenshtein.editops(raw, gold)
                        for shift in (-1, 0, 1)
                    }
                    edited.update(run for place, run in enumerate(runs) if place in places)
        return {run: (edited[run] + _UNKNOWN_RISK) / (count + 1) for run, count in seen.items()}

    @cached_property
    def _by_gap(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for word in self.words:
            for short in _with_a_gap(word):
                index.setdefault(short, []).append(word)
        return index


def _trigrams(word: str) -> list[str]:
    """One around each letter."""
    marked = f"^{word}$"
    return [marked[i : i + 3] for i in range(len(word))]


def _with_a_gap(word: str) -> list[str]:
    if len(word) > DEFAULT_TASK.max_symbols:
        return []
    return [word, *[word[:i] + word[i + 1 :] for i in range(len(word))]]


def _beyond_shared_start(ordered: list[str], word: str) -> int:
    place, shared = bisect(ordered, word), 0
    for other in ordered[max(place - 1, 0) : place + 1]:
        shared = max(shared, Prefix.similarity(word, other))
    return len(word) - shared
