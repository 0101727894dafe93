"""Finds the words in running text. The corpora are tokenized, so a model never saw `tmrw!` as one word."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

SPACES = re.compile(r"(\s+)")
# Apostrophes stay: they belong to words such as goin' and perche'.
_OPENING = '"([{<*¿¡«“„'
_CLOSING = '.,!?;:")]}>*…»”“。、！？'
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_NO_WORD = re.compile(
    r"://|@|^#|\w\.[a-z]{2}|\d\.\d+\.\d", re.IGNORECASE
)  # URLs, mentions, mail and hashtags


class Chunk(NamedTuple):
    """What stands between two stretches of white space."""

    before: str
    word: str  # empty where the chunk is no word
    after: str


def split_chunk(chunk: str) -> Chunk:
    rest = chunk.lstrip(_OPENING)
    word = rest.rstrip(_CLOSING)
    if _NO_WORD.search(word) or not _LETTER_OR_DIGIT.search(word):
        return Chunk(chunk, "", "")
    return Chunk(chunk[: len(chunk) - len(rest)], word, rest[len(word) :])


def at_spaces(pieces: Iterable[str]) -> Iterator[str]:
    """The same text, cut so that no word lies in two pieces."""
    unfinished: list[str] = []
    for piece in pieces:
        tail = "" if piece[-1:].isspace() else piece.rsplit(maxsplit=1)[-1]
        if len(tail) < len(piece):
            yield "".join([*unfinished, piece[: len(piece) - len(tail)]])
            unfinished.clear()
        unfinished.append(tail)
    yield "".join(unfinished)
