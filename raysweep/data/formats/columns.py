"""The names that spreadsheets and records give their columns, and how two columns become word pairs."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from raysweep.data.corpus import Pair
from raysweep.data.sentence import Place

RAW_NAMES = ("raw", "orig", "original", "input")
GOLD_NAMES = ("norm", "gold", "normalized", "output")
PREDICTION_NAMES = ("pred", *GOLD_NAMES)
_LANGUAGE_NAMES = ("lang", "language")


class Columns(NamedTuple):
    raw: str | None
    gold: str | None
    language: str | None


def find_columns(names: Iterable[str], gold_names: tuple[str, ...]) -> Columns:
    """Picks the columns by name, in any case."""
    spelling = {name.strip().lower(): name for name in names}

    def first(choices: tuple[str, ...]) -> str | None:
        return next((spelling[choice] for choice in choices if choice in spelling), None)

    return Columns(first(RAW_NAMES), first(gold_names), first(_LANGUAGE_NAMES))


def split_words(sentence: str) -> list[str]:
    return [word for word in sentence.split(" ") if word]


def align(raw: list[str], gold: list[str] | None, place: Place) -> list[Pair]:
    if gold is None:
        gold = [""] * len(raw)
    if len(raw) != len(gold):
        raise place.error(
            f"the sentence is unaligned: raw and gold have unequal lengths ({len(raw)}, {len(gold)}). "
            "Each raw word needs one gold entry: with a space for a split, empty for a merge."
        )
    return list(map(_pair, raw, gold))


@lru_cache(maxsize=1 << 15)  # most pairs are repeats, which then share their memory
def _pair(raw: str, gold: str) -> Pair:
    """As in a .norm file, spaces around a word are no part of it. A record may hold a space as a word."""
    word = raw.strip(" ")
    return (word, gold.strip(" ")) if word else (raw, gold)
