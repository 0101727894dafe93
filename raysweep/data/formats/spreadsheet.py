"""CSV and TSV with a header: a word pair to a row, and an empty row between sentences."""

import csv
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from raysweep.data.corpus import Pair
from raysweep.data.formats.columns import Columns, align, find_columns, split_words
from raysweep.data.formats.norm import SAMPLE_ROWS, mostly_phrases
from raysweep.data.formats.text import read_lines
from raysweep.data.sentence import Place, Sentence

_DELIMITERS = "\t,;|"


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    columns: Columns


class _Row(NamedTuple):
    line: int
    raw: str
    gold: str
    language: str


def read_spreadsheet(path: Path, language: str | None, gold_names: tuple[str, ...]) -> Iterator[Sentence]:
    with path.open("rb") as stream:
        lines = read_lines(stream, path)
        header = _find_header(lines, path, gold_names)
        rows = _read_rows(lines, header, path)
        head = list(islice(rows, SAMPLE_ROWS))
        group = _sentence_rows if mostly_phrases(row.raw for row in head) else _word_rows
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
            return _Header(number, delimiter, names, columns)
    raise Place(path, 1).error("there is no header. The first row must name the columns raw and norm.")


def _read_rows(lines: Iterator[str], header: _Header, path: Path) -> Iterator[_Row]:
    """No word holds a line break, so each line is a row, and a stray quote cannot swallow the next ones."""
    width = len(header.names)
    # A column that the header lacks reads as the empty cell past the end.
    raw, gold, language = (header.names.index(name) if name else width for name in header.columns)
    for number, line in enumerate(lines, header.line + 1):
        try:
            cells = _split_cells(line, header.delimiter)
        except csv.Error as error:
            raise Place(path, number).error(
                f'the quotes are broken ({error}). In CSV, the word " is written """".'
            ) from None
        if any(cells[width:]):
            raise Place(path, number).error(
                f"there are more columns than the header's {width}. "
                f"Quote a word that holds {header.delimiter!r}."
            )
        cells += [""] * (width + 1 - len(cells))
        if cells[gold] and not cells[raw]:
            raise Place(path, number).error("the raw word is missing.")
        yield _Row(number, cells[raw], cells[gold], cells[language])


def _split_cells(line: str, delimiter: str) -> list[str]:
    cells = line.split(delimiter)
    if '"' in line and delimiter == "\t":
        cells = [_unquote(cell) for cell in cells]
    elif '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return [cell.strip(" ") for cell in cells]


def _unquote(cell: str) -> str:
    """Scripts write TSV bare; spreadsheets and pandas quote a word that holds a quote or a comma."""
    inside = cell[1:-1]
    if len(cell) > 2 and cell[0] == cell[-1] == '"' and '"' not in inside.replace('""', ""):
        return inside.replace('""', '"')
    return cell


def _word_rows(rows: Iterator[_Row], path: Path, language: str | None) -> Iterator[Sentence]:
    sentence = None
    for row in rows:
        if sentence and (not row.raw or row.language not in ("", sentence.language)):
            yield sentence
            sentence = None
        if row.raw:
            pair: Pair = (row.raw, row.gold)
            sentence = sentence or Sentence([], row.language or language, Place(path, row.line))
            sentence.pairs.append(pair)
    if sentence:
        yield sentence


def _sentence_rows(rows: Iterator[_Row], path: Path, language: str | None) -> Iterator[Sentence]:
    for record, row in enumerate((row for row in rows if row.raw), 1):
        place = Place(path, row.line, record)
        pairs = align(split_words(row.raw), split_words(row.gold) or None, place)
        yield Sentence(pairs, row.language or language, place)
