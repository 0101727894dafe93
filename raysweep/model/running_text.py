"""Finds the words in running text. The corpora are tokenized, so a model never saw `tmrw!` as one word."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import regex

from raysweep.data.sentence import Location, Sentence

SPACES = re.compile(r"(\s+)")  # those of `str.split`
_LONGEST_PASSAGE = 1 << 16  # characters of one line that are held before they are answered
_LONGEST_CHUNK = 256  # a longer one is no word

_LINE = re.compile(r"[^\r\n]+[\r\n]?|[\r\n]")
_EMOJI = r"[[\p{Extended_Pictographic}\p{Emoji_Component}\p{Variation_Selector}]--\p{ASCII}]"
_LETTER = rf"[[\p{{L}}\p{{M}}\u200c]--{_EMOJI}]"
# Apostrophes stay: they belong to words such as goin' and perche'.
_BEFORE = regex.compile(rf"(?V1)[\p{{Ps}}\p{{Pi}}\"<*¿¡{_EMOJI}]*+")
_AFTER = regex.compile(
    rf"(?rV1)(?:[:;=]['-]?(?:D+|[Pp]+|[Oo(/|])|<3+|\^_*\^|[\p{{Pe}}\p{{Term}}\"»”“>*…{_EMOJI}])*+"
)
_FACE = r"[xX][-']?(?:[Dd]+|P+|\)+)|B-?\)+|[DCcdq][-']?[:;=]|\([yYnN]\)|\*[oO]\*|\(+[xX]|[oOTQ]-[oOTQ]"
_EMOTICON = regex.compile(rf"(?V1){_EMOJI}*+(?:{_FACE})[.,!?{_EMOJI}]*+")
_ADDRESS = regex.compile(r"://|@|^#|\w\.[a-zA-Z]{2}")  # URLs, mentions, mail and hashtags
_MARK = regex.compile(r"\{\w+\}|<\w+>")  # a placeholder or a tag
_NUMBER = regex.compile(r"[\p{Ps}\p{Sc}+~-]*+\d[\d.,:/-]*+")
_HAS_LETTER = regex.compile(rf"(?V1){_LETTER}")
_LETTERS = regex.compile(rf"(?V1)['’]?{_LETTER}++(?:['’-]{_LETTER}++)*+['’]?")


class Chunk(NamedTuple):
    """What stands between two stretches of white space."""

    before: str
    word: str  # empty where the chunk is no word
    after: str


def is_plain(word: str) -> bool:
    """Letters in one of the usual cases. The rest are numbers, emoticons and names such as iPhone."""
    mixed_case = word[1:] != word[1:].lower() and not word.isupper()
    return bool(_LETTERS.fullmatch(word)) and not mixed_case and not _EMOTICON.fullmatch(word)


def is_number(chunk: str) -> bool:
    """As 5, $1,299.95 and 12:30 are, and b4, @user1 and <3 are not."""
    return chunk[-1:].isdecimal() and bool(_NUMBER.fullmatch(chunk))


def split_chunk(chunk: str) -> Chunk:
    return _split_chunk(chunk) if len(chunk) <= _LONGEST_CHUNK else Chunk(chunk, "", "")


@lru_cache(maxsize=1 << 15)
def _split_chunk(chunk: str) -> Chunk:
    before = _BEFORE.match(chunk)[0]
    after = _AFTER.match(chunk, len(before))[0]
    word = chunk[len(before) : len(chunk) - len(after)]
    # A bare 4 can stand for a word. In <3, 4. and (4) it does not.
    is_word = _HAS_LETTER.search(word) or chunk.isdecimal()
    if not is_word or _ADDRESS.search(word) or _EMOTICON.fullmatch(chunk) or _MARK.search(chunk):
        return Chunk(chunk, "", "")
    return Chunk(before, word, after)


def passages(pieces: Iterable[str]) -> Iterator[str]:
    """The same text in whole lines, as soon as they arrive. A very long line is cut between two words."""
    held = ""
    for piece in pieces:
        held += piece
        end = max(held.rfind("\n"), held.rfind("\r")) + 1
        if len(held) - end > _LONGEST_PASSAGE:
            # Without white space near the end, the cut leaves two chunks that are too long to be words.
            near_end = len(held) - _LONGEST_CHUNK - 1
            space = SPACES.search(held, near_end - _LONGEST_CHUNK - 1)
            end = space.end() if space else near_end
        if end:
            yield held[:end]
            held = held[end:]
    if held:
        yield held


def text_sentences(pieces: Iterable[str], name: Path | str) -> Iterator[Sentence]:
    """A sentence for each line that has words, in several parts if the line is very long."""
    number, inside_chunk = 1, False
    chunks: list[str] = []

    def sentence(continued: bool = False) -> Sentence:
        return Sentence(
            [(chunk, "") for chunk in chunks], None, Location(name, number, number), None, continued
        )

    for line in (line for passage in passages(pieces) for line in _LINE.findall(passage)):
        more = line.split()
        if inside_chunk and not line[0].isspace():
            chunks[-1] += more.pop(0)
            if len(chunks[-1]) > _LONGEST_PASSAGE:
                raise Location(name, number).error(
                    f"over {_LONGEST_PASSAGE:,} characters in a row are no white space, too many for a word. "
                    "Tokenize the text, or write it with --format text."
                )
        if chunks and more:
            yield sentence(continued=True)
        chunks, inside_chunk = more or chunks, not line[-1].isspace()
        if chunks and line[-1] in "\r\n":
            yield sentence()
            chunks = []
        number += line[-1] == "\n"
    if chunks:
        yield sentence()
