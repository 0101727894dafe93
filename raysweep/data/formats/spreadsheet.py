"""Delimited text as a corpus: an item, a word pair or a sentence pair to a row."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, dropwhile, islice, pairwise
from operator import itemgetter
from pathlib import Path

from raysweep.data.corpus import Pair
from raysweep.data.formats.columns import ColumnFinder
from raysweep.data.formats.delimited import STRAY_QUOTE, Row, read_delimited
from raysweep.data.formats.pairs import (
    PIECE_WORDS,
    SAMPLE_ROWS,
    align_text,
    item_pair,
    share_of_phrases,
    word_pair,
)
from raysweep.data.formats.positions import by_position
from raysweep.data.sentence import Location, Sentence
from raysweep.errors import RaysweepError

_HEADING = re.compile(r"\w*|[A-Za-z]{3,}( [A-Za-z]{3,})+", re.ASCII)  # phones are shorter
_PANDAS_HEADERS = (["0", "1"], ["0", "1", "2"])  # of columns that have no names

_Rows = Iterator[tuple[int, tuple[str, str, str, str]]]  # its line; its raw, gold, features and language


def read_spreadsheet(path: Path, finder: ColumnFinder) -> Iterator[Sentence]:
    with path.open("rb") as stream:
        is_header = partial(_is_header, path, finder)
        table = read_delimited(stream, path, finder.knows, is_header, line_breaks=finder.task.edits_text)
        rest = dropwhile(lambda row: not any(row[1]), table.rows)
        head = list(islice(rest, SAMPLE_ROWS))
        if head and not table.names and list(filter(None, head[0][1])) in _PANDAS_HEADERS:
            del head[0]
        sample = [cells for _, cells in head if any(cells)]
        if not sample and not any(table.names):
            return
        if table.names:
            names = [  # pandas leaves its index, the first column, without a name
                name or (f"column {i + 1}" if i and any(cells[i] for cells in sample) else "")
                for i, name in enumerate(table.names)
            ]
            columns = finder.by_name(names, Location(path, table.line))
        else:
            widest, _ = max(head, key=lambda row: sum(map(bool, row[1])))
            columns = by_position(sample, finder, Location(path, widest))
        pick = itemgetter(*(-1 if column is None else column for column in columns))
        rows: Iterator[Row] = chain(head, rest)
        read = _word_rows
        if not finder.task.edits_text:
            read = _item_rows
        elif _holds_sentences(head, columns.raw):
            read, rows = _sentence_rows, (row for row in rows if any(row[1]))
        yield from read(((number, pick([*cells, ""])) for number, cells in rows), path, finder)


def _holds_sentences(head: list[Row], raw: int) -> bool:
    """A raw word seldom has a space, and chat messages often have none. Empty rows suggest a word a row."""
    has_breaks = any(not any(above) and any(cells) for (_, above), (_, cells) in pairwise(head))
    return share_of_phrases(cells[raw] for _, cells in head) > (0.5 if has_breaks else 0.1)


def _is_header(path: Path, finder: ColumnFinder, cells: list[str], is_first: bool) -> bool:
    if finder.is_header(cells):
        return True
    if finder.numbers:
        return False
    if not finder.task.edits_text:
        # `word,transcription` is no item: that has spaces between its phones, or marks between its tags.
        is_headings = any(cells[1:]) and all(map(_HEADING.fullmatch, cells)) and cells[0] != cells[1]
        return is_first and is_headings and any(map(finder.knows, cells))
    if not is_first and finder.purpose == "input":  # with one name, gold or predictions are refused anyway
        raise RaysweepError(
            f"{path}: it is not certain whether {next(filter(finder.knows, cells))!r} is a word, or a "
            "header below a title. Name the column of words, as in --columns raw=NAME, or number it (raw=1)."
        )
    return True


def _item_rows(rows: _Rows, path: Path, finder: ColumnFinder) -> Iterator[Sentence]:
    for number, (raw, gold, features, language) in rows:
        if raw or gold or features:
            location = Location(path, number)
            yield Sentence(
                [item_pair(finder.task, raw, gold, features, location)], language or None, location
            )


def _word_rows(rows: _Rows, path: Path, finder: ColumnFinder) -> Iterator[Sentence]:
    """A sentence ends at an empty row, and where the language changes."""
    longest = PIECE_WORDS if finder.purpose == "input" else None
    pairs: list[Pair] = []
    lines: list[int] = []
    language = ""
    for number, (raw, gold, _, own) in chain(rows, [(0, ("", "", "", ""))]):
        if "\n" in raw or "\n" in gold:
            raise Location(path, number).error(f'{STRAY_QUOTE}. The word " is written """".')
        ends = not (raw or gold) or bool(own and own != language)
        if pairs and (ends or len(pairs) == longest):
            location = Location(path, lines[0], lines=lines if lines[-1] - lines[0] >= len(lines) else ())
            yield Sentence(pairs, language or None, location, continued=not ends)
            pairs, lines = [], []
        if ends:
            language = own if raw or gold else ""
        if raw or gold:
            pairs.append(word_pair(raw, gold))
            lines.append(number)


def _sentence_rows(rows: _Rows, path: Path, finder: ColumnFinder) -> Iterator[Sentence]:
    """An input row with no text still gets its line of output."""
    filled = (row for row in rows if row[1][0] or row[1][1] or finder.purpose == "input")
    for record, (number, (raw, gold, _, language)) in enumerate(filled, 1):
        location = Location(path, number, record)
        pairs = align_text(raw, gold, location, strict=finder.purpose != "input")
        yield Sentence(pairs, language or None, location)
