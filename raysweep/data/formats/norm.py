"""MultiLexNorm's own format: `raw<TAB>gold` on each line, and a blank line between sentences."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from raysweep.data.corpus import Pair
from raysweep.data.formats.text import read_lines
from raysweep.data.sentence import Place, Sentence

SAMPLE_ROWS = 200  # enough to tell a column of words from a column of sentences
_SEPARATOR = re.compile("[\t\r\n]")


def mostly_phrases(cells: Iterable[str]) -> bool:
    """A raw word with a space in it exists, but is rare."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(" " in cell for cell in filled) > len(filled)


@lru_cache(maxsize=1 << 15)  # most lines are repeats, which then share one pair in memory too
def _parse(line: str) -> Pair | None:
    raw, _, gold = line.rstrip(" \t").partition("\t")
    raw, gold = raw.strip(" "), gold.strip(" ")
    if "\t" in gold:
        raise ValueError("there is a third column. A line holds a raw word, one tab and its gold.")
    if gold and not raw:
        raise ValueError("the raw word before the tab is missing.")
    return (raw, gold) if raw else None


def read_norm(path: Path, language: str | None) -> Iterator[Sentence]:
    with path.open("rb") as stream:
        lines = read_lines(stream, path)
        head = list(islice(lines, SAMPLE_ROWS))
        firsts = [line.partition("\t")[0].strip(" ") for line in head]
        if mostly_phrases(firsts):
            number = next(number for number, first in enumerate(firsts, 1) if " " in first)
            raise Place(path, number).error(
                "the first column holds several words. Give each word a line of its own, "
                "with a tab, not spaces, before its gold."
            )
        pairs: list[Pair] = []
        for number, line in enumerate(chain(head, lines, [""]), 1):
            try:
                pair = _parse(line)
            except ValueError as error:
                raise Place(path, number).error(str(error)) from None
            if pair:
                pairs.append(pair)
            elif pairs:
                yield Sentence(pairs, language, Place(path, number - len(pairs)))
                pairs = []


def format_norm(sentence: Sentence) -> str:
    for position, (raw, gold) in enumerate(sentence.pairs):
        if not raw.strip(" ") or _SEPARATOR.search(raw + gold):
            raise sentence.place.error(f"a .norm file cannot hold the word {raw!r}.", position)
    return "".join(f"{raw}\t{gold}\n" for raw, gold in sentence.pairs) + "\n"
