"""Morphological inflection: `walk` with `V;PST` becomes `walked`. A raw word is a lemma, a tab and tags."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal
from unicodedata import normalize

from raysweep.tasks.task import Pair, Task

_HANGUL = re.compile("[가-힣\u1100-\u11ff]+")  # syllables and their letters
_TAG = re.compile(r"[^;,+()\s]+\(?")  # `NOM(2,PL)` is `NOM(`, `2` and `PL`; `IN+ABL` is `IN` and `ABL`
_MOST_INVENTED = 20_000  # pairs a language
_MOST_VARIANTS = 30  # of one pair


def _hangul(form: Literal["NFC", "NFD"], word: str) -> str:
    """No other script is touched: NFC would reorder Arabic's marks, and the task's scorer is exact."""
    return _HANGUL.sub(lambda match: normalize(form, match[0]), word)


class Inflection(Task):
    name = "inflection"
    columns = ("raw", "gold", "features")

    def pair(self, raw: str, gold: str, features: str = "") -> Pair:
        return f"{_hangul('NFC', raw)}\t{features}", _hangul("NFC", gold)

    def source_symbols(self, raw: str) -> Sequence[str]:
        """The lemma comes first, so that its letters have the positions that they mostly keep in the form."""
        lemma, _, tags = raw.partition("\t")
        return [*_hangul("NFD", lemma), *(f"[{tag}]" for tag in _TAG.findall(tags))]

    def target_symbols(self, gold: str) -> Sequence[str]:
        return _hangul("NFD", gold)

    def spell(self, symbols: Iterable[str]) -> str:
        return _hangul("NFC", "".join(symbols))

    def augment(self, pairs: Sequence[Pair], rng: random.Random) -> Iterator[tuple[int, Pair]]:
        """Invented stems, which teach the model to copy: the start of a stem is swapped for another's.

        Its last letters stay, since they choose the ending.
        """
        stems = [_stem(raw.partition("\t")[0], gold) for raw, gold in pairs]
        starts = [stem[:end] for stem in stems for end in range(1, len(stem) + 1)]
        usable = [parent for parent, stem in enumerate(stems) if len(stem) > 2]
        for parent in (rng.sample(usable, len(usable)) * _MOST_VARIANTS)[:_MOST_INVENTED]:
            (raw, gold), stem = pairs[parent], stems[parent]
            kept = stem[rng.randint(1, len(stem) - 2) :]
            new = rng.choice(starts) + kept
            yield parent, (raw.replace(stem, new, 1), gold.replace(stem, new, 1))


def _stem(lemma: str, form: str) -> str:
    """The longest stretch that both have."""
    start, _, size = SequenceMatcher(None, lemma, form, autojunk=False).find_longest_match()
    return lemma[start : start + size]
