"""Finds the tokens of a text that have more than one candidate, and adds their context to the features."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from math import log1p
from typing import NamedTuple

from raysweep.model.decoding import Decoder
from raysweep.model.evidence import Evidence, WordCounts, neighbour_keys
from raysweep.model.memo import Memo
from raysweep.model.options import Options, known_options, suggestions, unseen_options
from raysweep.model.running_text import is_plain
from raysweep.tasks import DEFAULT_TASK

# The network takes most of the time, and hardly ever rightly edits a word with less `Evidence.risk`.
_LEAST_RISK = 0.12
_NEARBY = 10  # words on either side that show how a text is written
_DOT = "\N{COMBINING DOT ABOVE}"


class Word(NamedTuple):
    """All that holds for a raw word wherever it stands."""

    answer: str  # the table's
    known: bool
    plain: bool
    style: tuple[bool, bool, bool, bool]  # edited by the table, accented, capitalized, in capitals
    inside: Options  # after another word
    opening: Options  # where a sentence may start


class Choice(NamedTuple):
    sentence: int
    position: int
    known: bool
    candidates: list[str]  # the table's answer is the first
    features: list[list[float]]


class Candidates:
    """For one language. Unseen words have some only given `pooled`, the evidence of all languages."""

    def __init__(
        self,
        language: str,
        counts: WordCounts,
        pooled: Evidence | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        self._language, self._counts, self._pooled, self._decoder = language, counts, pooled, decoder
        self._own = Evidence([counts])
        # Nothing can be known of a letter that the language never had, as of capitals in a lowercased corpus.
        self._alphabet = frozenset("".join(filter(is_plain, counts.golds)) if pooled else "")
        self._words = Memo[Word]()
        self._has_loose_dots = any(_DOT in word for word in self._own.cased_words)

    def find(self, sentences: Sequence[Sequence[str]]) -> tuple[list[list[str]], list[Choice]]:
        """The table's answers, and the tokens where a gate may know better."""
        words = self._words.get(chain.from_iterable(sentences), self._describe)
        answers = []
        choices: list[Choice] = []
        for index, sentence in enumerate(sentences):
            described = [words[raw] for raw in sentence]
            answers.append([word.answer for word in described])
            choices += self._choices(index, sentence, described)
        return answers, choices

    def respelled(self, candidate: str) -> str:
        """`lower()` makes an i and a loose dot of the Turkish İ, which hardly any text has."""
        if self._has_loose_dots:
            return candidate
        return candidate.replace(f"I{_DOT}", "İ").replace(f"i{_DOT}", "i")

    def _choices(self, index: int, sentence: Sequence[str], words: list[Word]) -> Iterator[Choice]:
        neighbours, padded = self._counts.neighbours, ["", *sentence, ""]
        styles = [word.style for word in words]
        for i, word in enumerate(words):
            after_word = i > 0 and words[i - 1].plain
            if not (options := word.inside if after_word else word.opening):
                continue
            before, raw, after = padded[i : i + 3]
            nearby = styles[max(i - _NEARBY, 0) : i] + styles[i + 1 : i + _NEARBY + 1] or [(False,) * 4]
            edited, accented, capitalized, in_capitals = map(sum, zip(*nearby, strict=True))
            context = [
                i == 0,
                before.endswith((".", "!", "?")),
                before.startswith("@"),
                after_word,
                not after,
                edited / len(nearby),
                min(accented, 2) / 2,
                not capitalized,
                in_capitals / len(nearby),
            ]
            features = [own + context for own in options.values()]
            if word.known:
                for new, row in zip(options, features, strict=True):
                    row += [log1p(neighbours.get(key, 0)) for key in neighbour_keys(before, raw, after, new)]
            yield Choice(index, i, word.known, list(options), features)

    def _describe(self, raws: list[str]) -> Iterator[Word]:
        counts, plain = self._counts, list(map(is_plain, raws))
        unseen = self._unseen_options([raw for raw in compress(raws, plain) if raw not in counts.golds])
        for raw, is_word in zip(raws, plain, strict=True):
            answer, golds = counts.table.get(raw, raw), counts.golds.get(raw)
            if golds and is_word:
                inside, opening = known_options(raw, answer, golds, self._own)
            else:
                inside = opening = unseen.get(raw, {})
            style = (
                answer != raw,
                is_word and not raw.isascii(),
                is_word and raw[0].isupper(),
                raw.isupper(),
            )
            yield Word(answer, bool(golds), is_word, style, inside, opening)

    def _unseen_options(self, raws: list[str]) -> dict[str, Options]:
        own, pooled = self._own, self._pooled
        if not pooled:
            return {}
        suggested = {
            raw: suggestions(raw, own, pooled)
            for raw in raws
            if len(raw) <= DEFAULT_TASK.max_symbols and self._alphabet.issuperset(raw)
        }
        proposed = {}
        if self._decoder:
            risky = {raw: found for raw, found in suggested.items() if own.risk(raw.lower()) > _LEAST_RISK}
            proposed = self._decoder.propose(risky, self._language)
        return {
            raw: unseen_options(raw, found, proposed.get(raw), own, pooled)
            for raw, found in suggested.items()
        }
