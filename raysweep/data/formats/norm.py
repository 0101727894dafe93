"""MultiLexNorm's own format: `raw<TAB>gold` on each line, and a blank line between sentences."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from raysweep.data.corpus import Pair
from raysweep.data.formats.columns import ColumnFinder
from raysweep.data.formats.pairs import PIECE_WORDS, SAMPLE_ROWS, SEPARATOR, mostly_phrases
from raysweep.data.formats.spreadsheet import read_spreadsheet
from raysweep.data.formats.text import read_lines
from raysweep.data.sentence import Location, Sentence


@lru_cache(maxsize=1 << 15)  # most lines are repeats, which then share one pair in memory too
def _parse(line: str, strict: bool) -> Pair | None:
    raw, _, gold = line.rstrip(" \t").partition("\t")
    raw, gold = raw.strip(" "), gold.strip(" ")
    if "\t" in gold:
        if strict or not raw:
            raise ValueError
        gold = ""
    return (raw, gold) if raw or gold else None


def read_norm(path: Path, finder: ColumnFinder) -> Iterator[Sentence]:
    with path.open("rb") as stream:
        lines = read_lines(stream, path)
        head = list(islice(lines, SAMPLE_ROWS))
        # A title may stand above a header, and has one cell.
        rows = [line.strip().split("\t") for line in head if line.strip()] or [[]]
        if path.is_file() and finder.is_header(next((row for row in rows if len(row) > 1), rows[0])):
            yield from read_spreadsheet(path, finder)
            return
        firsts = [line.partition("\t")[0].strip(" ") for line in head]
        if mostly_phrases(firsts):
            number = next(number for number, first in enumerate(firsts, 1) if " " in first)
            raise Location(path, number).error(
                "the first column holds several words. Give each word a line of its own, "
                "with a tab, not spaces, before its gold."
            )
        yield from _sentences(chain(head, lines, [""]), path, finder)


def _sentences(lines: Iterator[str], path: Path, finder: ColumnFinder) -> Iterator[Sentence]:
    strict = finder.purpose != "input"
    pairs: list[Pair] = []
    for number, line in enumerate(lines, 1):
        try:
            pair = _parse(line, strict)
        except ValueError:
            choice = "raw=1,pred=3" if finder.purpose == "predictions" else "raw=1,gold=2"
            raise Location(path, number).error(
                "there is a third column. A line holds a raw word, one tab and its gold. "
                f"Remove it. If all lines have it, choose two with --columns {choice}, or name the task "
                "(--task inflection)."
            ) from None
        if pairs and (not pair or (not strict and len(pairs) == PIECE_WORDS)):
            yield Sentence(pairs, None, Location(path, number - len(pairs)), continued=bool(pair))
            pairs = []
        if pair:
            pairs.append(pair)


def format_norm(sentence: Sentence) -> str:
    for position, (raw, gold) in enumerate(sentence.pairs):
        if not raw.strip(" ") or SEPARATOR.search(raw + gold):
            raise sentence.location.error(f"a .norm file cannot hold the word {raw!r}.", position)
    return "".join(f"{raw}\t{gold}\n" for raw, gold in sentence.pairs) + "\n" * (not sentence.continued)
