"""What a word could become, whatever its context, and the features by which a gate judges each candidate.

A stored gate has weights for these features, in this order: to change them is to change the model format.
"""

from math import log, log1p

from rapidfuzz.distance import OSA

from raysweep.model.decoding import Proposals
from raysweep.model.evidence import Evidence, change, skeleton

Options = dict[str, list[float]]  # each candidate's features. The table's answer is the first

_RARE = 5  # occurrences, below which a word's golds are not trusted to be all that it can have
_LEAST_SHARE = 0.02  # of a word's occurrences, for a gold to be a candidate
_LEAST_LOG_PROBABILITY = -15.0
_UNASKED = -8.0
_OTHER_CASE = -4.0  # stands in for the network's view of a candidate that it spelled in another case


def known_options(raw: str, answer: str, golds: dict[str, int], own: Evidence) -> tuple[Options, Options]:
    """Those after another word, and those where a sentence may start. Empty if there is no choice."""
    total = sum(golds.values())
    inside = [answer, *(gold for gold, count in golds.items() if count >= _LEAST_SHARE * total)]
    if total < _RARE:
        inside += [raw, *(_cased_like(raw, word) for word in own.alike(raw)[:2])]
        inside += [_capitalized(answer), answer.lower()] if own.edits_case else []
    opening = dict.fromkeys([*inside, _capitalized(answer)] if own.edits_case else inside)
    if len(opening) == 1:
        return {}, {}
    options = {
        new: [*_shared_features(raw, new, own), new == answer, log1p(total), *_frequency(golds, new)]
        for new in opening
    }
    return {new: options[new] for new in inside} if len(set(inside)) > 1 else {}, options


def suggestions(raw: str, own: Evidence, pooled: Evidence) -> list[str]:
    """For an unseen word: what any language made of it in any case, and gold words that look like it."""
    lower = raw.lower()
    found = [
        *own.usual_golds(lower)[:2],
        *own.alike(lower)[:2],
        *pooled.usual_golds(lower)[:2],
        *pooled.alike(lower)[:2],
        *own.nearest(lower)[:2],
        *own.splits(lower)[:1],
    ]
    found = [_cased_like(raw, word) for word in found] + [lower, _capitalized(lower)] * own.edits_case
    return [word for word in dict.fromkeys(found) if word and word != raw]


def unseen_options(
    raw: str, suggested: list[str], proposals: Proposals | None, own: Evidence, pooled: Evidence
) -> Options:
    """Without `proposals` the network was not asked, and is taken to copy."""
    spelled, bounds = proposals or ({raw: 0.0}, dict.fromkeys(suggested, _UNASKED))
    found = {raw: spelled[raw]} | bounds | spelled
    scores = {new: score for new, score in found.items() if new and new == new.strip()}
    if own.edits_case:
        for new in sorted(scores, key=scores.__getitem__, reverse=True):
            for variant in (_capitalized(new), new.lower()):
                scores.setdefault(variant, scores[new] + _OTHER_CASE)
    if len(scores) == 1:
        return {}
    options = {}
    for new, score in scores.items():
        lower = new.lower()
        options[new] = [
            *_shared_features(raw, new, own),
            max(score, _LEAST_LOG_PROBABILITY),
            new in spelled,
            not proposals,
            log(own.risk(lower)),
            new in found,
            log1p(own.changes.get(change(raw.lower(), lower), 0)),  # how many training pairs change so
            log(min(map(len, lower.split()))),
            lower[0] != raw.lower()[0],
            *map(log1p, own.unknown_ends(lower) + pooled.unknown_ends(lower)),
        ]
    return options


def _shared_features(raw: str, new: str, own: Evidence) -> list[float]:
    raw_lower, lower = raw.lower(), new.lower()
    had_capital, has_capital = raw[0].isupper(), new[:1].isupper()
    distance, as_gold = OSA.distance(raw_lower, lower), _rarest(lower, own.words)
    return [
        # The word
        log(len(raw)),
        had_capital,
        raw.isupper(),
        # The edit
        new == raw,
        not distance,
        not distance or skeleton(new) == skeleton(raw),
        log1p(distance),
        distance / len(raw),
        max(-3, min(len(new) - len(raw), 3)) / 2,
        raw.isascii() and not new.isascii(),
        " " in new,
        not new,
        has_capital and not had_capital,
        had_capital and not has_capital,
        new.isupper(),
        # The candidate in the training gold: as it is, in any case, and for this word in any case
        log1p(_rarest(new, own.cased_words)),
        log1p(as_gold),
        as_gold > 0,
        *_frequency(own.golds.get(raw_lower, {}), lower),
    ]


def _rarest(words: str, counts: dict[str, int]) -> int:
    return min(counts.get(word, 0) for word in words.split(" ")) if " " in words else counts.get(words, 0)


def _frequency(counts: dict[str, int], word: str) -> tuple[float, float]:
    """Its count, and its smoothed share."""
    count = counts.get(word, 0)
    return log1p(count), log((count + 0.2) / (sum(counts.values()) + 0.4))


def _capitalized(word: str) -> str:
    return word[:1].upper() + word[1:]


def _cased_like(model: str, word: str) -> str:
    return _capitalized(word) if model[0].isupper() else word
