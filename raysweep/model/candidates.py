"""What a word could become, and the features by which a gate judges each candidate.

A stored gate has a weight for each feature, in order: to change them is to change the model format.
"""

from collections.abc import Iterator, Sequence
from math import log, log1p
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from raysweep.model.decoding import Decoder, Spellings
from raysweep.model.evidence import Evidence, WordCounts, neighbour_keys, skeleton
from raysweep.model.memo import Memo
from raysweep.model.running_text import is_plain

_RARE = 5  # occurrences, below which a word's own golds are not trusted to be complete
_LEAST_SHARE = 0.02  # of a word's occurrences, for a gold to be a candidate
_NEARBY = 10  # words on either side that show how a text is written
_LEAST_LOG_PROBABILITY = -15.0

Features = dict[str, float]
Options = dict[str, list[float]]  # each candidate's features; the table's answer is the first


class Word(NamedTuple):
    answer: str  # the table's
    known: bool
    inside: Options  # empty where there is nothing to choose
    opening: Options  # where a sentence may start
    style: tuple[
        bool, bool, bool, bool, bool
    ]  # plain; edited by the table; accented; capitalized; all capitals


class Choice(NamedTuple):
    """A token that has more than one candidate."""

    sentence: int
    position: int
    known: bool
    candidates: list[str]
    features: list[list[float]]


class Candidates:
    """For one language. Without a `decoder`, only the words that the table knows have any."""

    def __init__(
        self,
        language: str,
        counts: WordCounts,
        pooled: Evidence | None = None,
        decoder: Decoder | None = None,
    ) -> None:
        self._language, self._counts, self._decoder = language, counts, decoder
        self._own = Evidence([counts])
        self._pooled = pooled or self._own
        self._alphabet = frozenset("".join(filter(is_plain, counts.golds)))
        self._words = Memo[Word]()

    def find(self, sentences: Sequence[Sequence[str]]) -> tuple[list[list[str]], list[Choice]]:
        """The table's answers, and the tokens where a gate may know better."""
        words = self._words.get((raw for sentence in sentences for raw in sentence), self._describe)
        described = [[words[raw] for raw in sentence] for sentence in sentences]
        choices = [
            choice
            for index, sentence in enumerate(sentences)
            for choice in self._choices(index, sentence, described[index])
        ]
        return [[word.answer for word in sentence] for sentence in described], choices

    def _choices(self, index: int, sentence: Sequence[str], words: list[Word]) -> Iterator[Choice]:
        neighbours, padded = self._counts.neighbours, ["", *sentence, ""]
        styles = [word.style for word in words]
        for i, word in enumerate(words):
            after_word = i > 0 and styles[i - 1][0]
            if not (options := word.inside if after_word else word.opening):
                continue
            before, raw, after = padded[i : i + 3]
            nearby = styles[max(i - _NEARBY, 0) : i] + styles[i + 1 : i + _NEARBY + 1] or [(False,) * 5]
            _, edited, accented, capitalized, capitals = map(sum, zip(*nearby, strict=True))
            context = [
                i == 0,
                before.endswith((".", "!", "?")),
                before.startswith("@"),
                after_word,
                not after,
                edited / len(nearby),
                min(accented, 2) / 2,
                not capitalized,
                capitals / len(nearby),
            ]
            features = [
                [
                    *own,
                    *context,
                    *(log1p(neighbours.get(key, 0)) for key in neighbour_keys(before, raw, after, new)),
                ]
                for new, own in options.items()
            ]
            yield Choice(index, i, word.known, list(options), features)

    def _describe(self, raws: list[str]) -> Iterator[Word]:
        plain = set(filter(is_plain, raws))
        unseen = [
            raw
            for raw in raws
            if raw in plain and raw not in self._counts.golds and self._alphabet.issuperset(raw)
        ]
        spellings: dict[str, Spellings] = {}
        if self._decoder:
            spellings = self._decoder.propose({raw: self._suggestions(raw) for raw in unseen}, self._language)
        for raw in raws:
            golds = self._counts.golds.get(raw)
            answer = self._counts.table.get(raw, raw)
            inside: Options = {}
            opening: Options = {}
            if raw in spellings:
                inside = opening = self._unseen_options(raw, spellings[raw])
            elif golds and raw in plain:
                inside, opening = self._known_options(raw, answer, golds)
            is_word = raw in plain
            style = (
                is_word,
                answer != raw,
                is_word and not raw.isascii(),
                is_word and raw[0].isupper(),
                raw.isupper(),
            )
            yield Word(answer, bool(golds), inside, opening, style)

    def _known_options(self, raw: str, answer: str, golds: dict[str, int]) -> tuple[Options, Options]:
        total, own = sum(golds.values()), self._own
        inside = [answer, *(gold for gold, count in golds.items() if count >= _LEAST_SHARE * total)]
        if total < _RARE:
            inside += [raw, *(_cased_like(raw, word) for word in own.by_skeleton.get(skeleton(raw), [])[:2])]
            inside += [_capitalized(answer), answer.lower()] if own.edits_case else []
        opening = dict.fromkeys([*inside, _capitalized(answer)] if own.edits_case else inside)
        if len(opening) == 1:
            return {}, {}
        options = {
            new: [
                *self._features(raw, new).values(),
                new == answer,
                log1p(total),
                log1p(golds.get(new, 0)),
                log((golds.get(new, 0) + 0.2) / (total + 0.4)),
            ]
            for new in opening
        }
        return {new: options[new] for new in inside} if len(set(inside)) > 1 else {}, options

    def _suggestions(self, raw: str) -> list[str]:
        """What this language or another made of the word in any case, and gold words that look like it."""
        lower, bones, found = raw.lower(), skeleton(raw), []
        for evidence in (self._own, self._pooled):
            golds = evidence.lower_golds.get(lower, {})
            found += (
                sorted(golds, key=lambda gold: -golds[gold])[:2] + evidence.by_skeleton.get(bones, [])[:2]
            )
        found = [_cased_like(raw, word) for word in found]
        if self._own.edits_case:
            found += [lower, _capitalized(lower)]
        return [word for word in dict.fromkeys(found) if word and word != raw]

    def _unseen_options(self, raw: str, spellings: Spellings) -> Options:
        scores = {
            new: max(score, _LEAST_LOG_PROBABILITY)
            for new, score in spellings.items()
            if new and new == new.strip()
        }
        in_any_case: dict[str, float] = {}
        for new, score in scores.items():
            in_any_case[new.lower()] = max(score, in_any_case.get(new.lower(), score))
        candidates = [raw, *scores]
        if self._own.edits_case:
            candidates += [
                variant
                for new in scores
                for variant in (_capitalized(new), new.lower())
                if variant.lower() in in_any_case
            ]
        if len(candidates := list(dict.fromkeys(candidates))) == 1:
            return {}
        best, pooled = max(scores.values()), self._pooled
        pooled_golds = pooled.lower_golds.get(raw.lower(), {})
        return {
            new: [
                *self._features(raw, new).values(),
                scores.get(new, in_any_case[lower] - 4) / 2,
                in_any_case[lower] / 2,
                scores.get(new) == best,
                new not in scores,
                best,
                log1p(pooled_golds.get(lower, 0)),
                log1p(min(pooled.lower_words[word] for word in lower.split())),
                all(word in pooled.lower_words for word in lower.split()),
                log1p(len(lower) - pooled.known_start(lower)),
                log1p(len(lower) - pooled.known_end(lower)),
                log1p(len(lower) - self._own.known_start(lower)),
                log1p(len(lower) - self._own.known_end(lower)),
            ]
            for new in candidates
            for lower in [new.lower()]
        }

    def _features(self, raw: str, new: str) -> Features:
        """Those that known and unseen words share."""
        own, raw_lower, lower = self._own, raw.lower(), new.lower()
        golds = own.lower_golds.get(raw_lower, {})
        rarest = min((own.lower_words[word] for word in lower.split()), default=0)
        return {
            "copy": new == raw,
            "same but for case": lower == raw_lower,
            "same skeleton": skeleton(new) == skeleton(raw),
            "distance": log1p(Levenshtein.distance(raw_lower, lower)),
            "growth": max(-3, min(len(new) - len(raw), 3)) / 2,
            "gains accents": raw.isascii() and not new.isascii(),
            "split": " " in new,
            "merged": not new,
            "gains a capital": new[:1].isupper() and not raw[0].isupper(),
            "loses a capital": raw[0].isupper() and not new[:1].isupper(),
            "all capitals": new.isupper(),
            "as gold": log1p(min((own.gold_words[word] for word in new.split()), default=0)),
            "as gold in any case": log1p(rarest),
            "is gold": rarest > 0,
            "as this word's gold in any case": log1p(golds.get(lower, 0)),
            "share of that": log((golds.get(lower, 0) + 0.2) / (sum(golds.values()) + 0.4)),
            "word's length": log(len(raw)),
            "word has a capital": raw[0].isupper(),
            "word is all capitals": raw.isupper(),
        }


def _capitalized(word: str) -> str:
    return word[:1].upper() + word[1:]


def _cased_like(model: str, word: str) -> str:
    return _capitalized(word) if model[0].isupper() else word
