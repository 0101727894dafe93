"""CSV and TSV with a header: a word pair to a row, and an empty row between sentences."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from raysweep.data.corpus import Pair
from raysweep.data.formats.columns import Columns, align, find_columns, split_words
from raysweep.data.formats.norm import SAMPLE_ROWS, mostly_phrases
from raysweep.data.formats.text import read_lines
from raysweep.data.sentence import Place, Sentence

_DELIMITERS = "\t,;|"
_QUOTED_CELL = re.compile(r'"([^"]|"")*"')
_PRINTED_LIST = re.compile(r"""\[['"].*['"]\]""")


class _Header(NamedTuple):
    line: int
    delimiter: str
    quoted: bool
    names: list[str]
    columns: Columns


_Row = tuple[int, tuple[Pair, str]]  # its line, its raw and gold cells, and its language


def read_spreadsheet(path: Path, language: str | None, gold_names: tuple[str, ...]) -> Iterator[Sentence]:
    with path.open("rb") as stream:
        lines = read_lines(stream, path)
        header = _find_header(lines, path, gold_names)
        rows = _read_rows(lines, header, path)
        head = list(islice(rows, SAMPLE_ROWS))
        group = _sentence_rows if mostly_phrases(raw for _, ((raw, _), _) in head) else _word_rows
        yield from group(chain(head, rows), path, language)


def _find_header(lines: Iterator[str], path: Path, gold_names: tuple[str, ...]) -> _Header:
    """The first row that names the raw column. It settles the delimiter; titles above it are passed over."""
    for number, line in enumerate(islice(lines, 10), 1):
        for delimiter in _DELIMITERS:
            names = [name.strip().strip('"') for name in line.split(delimiter)]
            columns = find_columns(names, gold_names)
            if columns.raw is None:
                continue
            if columns.gold is None and any(name and name not in columns for name in names):
                raise Place(path, number).error(f"the header {line!r} has no column named norm.")
            if any(column and names.count(column) > 1 for column in columns):
                raise Place(path, number).error(f"the header {line!r} names a column twice.")
            if len(names) == 1:
                delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
            return _Header(number, delimiter, '"' in line, names, columns)
    raise Place(path, 1).error("there is no header. The first row must name the columns raw and norm.")


def _uses_quotes(path: Path, header: _Header) -> bool:
    """Scripts write TSV bare, where `"hi"` is a word with quotes; spreadsheets and pandas quote as in CSV.

    One quote that CSV would not write shows the first kind; a cell that had to be quoted shows the second.
    """
    if header.delimiter != "\t" or header.quoted:
        return True
    needed = False
    with path.open("rb") as stream:
        lines = islice(read_lines(stream, path), header.line, None)
        for cell in (cell for line in lines if '"' in line for cell in line.split("\t") if '"' in cell):
            if not _QUOTED_CELL.fullmatch(cell):
                return False
            needed = needed or '"' in cell[1:-1] or "," in cell
    return needed


def _read_rows(lines: Iterator[str], header: _Header, path: Path) -> Iterator[_Row]:
    """No word holds a line break, so each line is a row, and a stray quote cannot swallow the next ones."""
    width, quotes = len(header.names), _uses_quotes(path, header)
    # A column that the header lacks reads as the empty cell past the end.
    raw, gold, language = (header.names.index(name) if name else width for name in header.columns)

    @lru_cache(maxsize=1 << 15)  # most lines are repeats, which then share one pair in memory too
    def parse(line: str) -> tuple[Pair, str]:
        try:
            cells = _split_cells(line, header.delimiter, width, quotes)
        except csv.Error as error:
            raise ValueError(
                f"{error}. A cell holds no line break, and is quoted if it holds {header.delimiter!r} "
                'or a quote: the word " is written """".'
            ) from None
        if cells[gold] and not cells[raw]:
            raise ValueError("the raw word is missing.")
        return (cells[raw], cells[gold]), cells[language]

    for number, line in enumerate(lines, header.line + 1):
        try:
            yield number, parse(line)
        except ValueError as error:
            raise Place(path, number).error(str(error)) from None


def _split_cells(line: str, delimiter: str, width: int, quotes: bool) -> list[str]:
    if quotes and '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    else:
        cells = line.split(delimiter)
    cells = [cell.strip(" ") for cell in cells]
    # Left unquoted, a comma and its gold read as a wide empty row; a quote and its gold as one cell.
    if any(cells[width:]) or (len(cells) == width + 2 and delimiter != "\t" and not any(cells)):
        raise csv.Error(f"there are more columns than the header's {width}")
    if len(cells) < width and '"' in line and any(cells):
        raise csv.Error(f"there are fewer columns than the header's {width}")
    return cells + [""] * (width + 1 - len(cells))


def _word_rows(rows: Iterator[_Row], path: Path, language: str | None) -> Iterator[Sentence]:
    sentence = None
    for number, (pair, own) in rows:
        if sentence and (not pair[0] or (own and own != sentence.language)):
            yield sentence
            sentence = None
        if pair[0]:
            sentence = sentence or Sentence([], own or language, Place(path, number))
            sentence.pairs.append(pair)
    if sentence:
        yield sentence


def _sentence_rows(rows: Iterator[_Row], path: Path, language: str | None) -> Iterator[Sentence]:
    filled = ((number, raw, gold, own) for number, ((raw, gold), own) in rows if raw)
    for record, (number, raw, gold, own) in enumerate(filled, 1):
        place = Place(path, number, record)
        if _PRINTED_LIST.fullmatch(raw):
            raise place.error(
                "this cell holds a printed list. Save a table of lists as Parquet or JSON Lines."
            )
        yield Sentence(align(split_words(raw), split_words(gold) or None, place), own or language, place)
