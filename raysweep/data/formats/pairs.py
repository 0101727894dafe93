"""How the cells of a row or a record become pairs."""

import re
from collections.abc import Iterable
from functools import lru_cache

from raysweep.data.corpus import Pair
from raysweep.data.sentence import Location
from raysweep.tasks import Task

SAMPLE_ROWS = 200  # enough to tell what kind of thing a column holds
PIECE_WORDS = 1024  # input comes in pieces of at most this, so that a file with no sentence break streams
SEPARATOR = re.compile("[\t\r\n]")
_WORD = re.compile("[^ \t\r\n]+")
_PRINTED_LIST = re.compile(r"""\[['"].*['"]\]""", re.S)


def share_of_phrases(cells: Iterable[str]) -> float:
    phrases = [bool(" " in cell or _PRINTED_LIST.fullmatch(cell)) for cell in cells if cell]
    return sum(phrases) / (len(phrases) or 1)


def mostly_phrases(cells: Iterable[str]) -> bool:
    """A raw word with a space in it exists, but is rare."""
    return share_of_phrases(cells) > 0.5


def split_words(sentence: str) -> list[str]:
    return _WORD.findall(sentence)


def align_text(raw: str, gold: str, location: Location, *, strict: bool) -> list[Pair]:
    """Each side as one string. All the gold of a lone word is its own, be it a split or a merge."""
    if _PRINTED_LIST.fullmatch(raw):
        raise location.error("this is a printed list. Save lists as lists, in Parquet or JSON Lines.")
    words = split_words(raw)
    return align(words, [gold] if len(words) == 1 else split_words(gold) or None, location, strict=strict)


def align(raw: list[str], gold: list[str] | None, location: Location, *, strict: bool) -> list[Pair]:
    """Unless `strict`, gold that does not fit is left out."""
    if gold is None or (len(raw) != len(gold) and not strict):
        gold = [""] * len(raw)
    if len(raw) != len(gold):
        raise location.error(
            f"the sentence is unaligned: raw and gold have unequal lengths ({len(raw)}, {len(gold)}). "
            "Each raw word needs one gold entry: with a space for a split, empty for a merge."
        )
    return list(map(word_pair, raw, gold))


@lru_cache(maxsize=1 << 15)  # most pairs are repeats, which then share their memory
def word_pair(raw: str, gold: str) -> Pair:
    """As in a .norm file, spaces around a word are no part of it. A record may hold a space as a word."""
    word = raw.strip(" ")
    return (word, gold.strip(" ")) if word else (raw, gold)


def item_pair(task: Task, raw: str, gold: str, features: str, location: Location) -> Pair:
    if not raw:
        raise location.error("the word is missing.")
    if not features and "features" in task.columns:
        raise location.error("the tags are missing.")
    if SEPARATOR.search(raw + gold + features):
        raise location.error("a word holds no tab or line break.")
    return task.pair(raw, gold, features)
