"""The one reader of delimited text, as scripts and spreadsheets save it: for corpora and results tables."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from raysweep.data.formats.text import read_lines
from raysweep.data.sentence import Location

_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 20  # lines, so that a title may stand above it
_MAX_COLUMNS = 16_384  # as many as Excel has
_QUOTED_CELL = re.compile(r'"([^"]|"")*+"')
STRAY_QUOTE = "a quote runs past the end of the line, but this column holds no line break"

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


class Delimited(NamedTuple):
    names: list[str]  # the header's cells; none if there is no header
    line: int  # the header's, or 0
    delimiter: str
    rows: Iterator[Row]  # blank ones too; all equally wide, with no spaces around a cell


def read_delimited(
    stream: io.BufferedIOBase,
    name: Path | str,
    known: Callable[[str], bool],
    is_header: Callable[[list[str], bool], bool] = lambda cells, is_first: True,
    line_breaks: bool = False,
) -> Delimited:
    """The header is the early line that names the most `known` columns, and it settles the delimiter.

    `is_header` is given its cells, and whether it is the first line with any. If it says no, every line is
    a row. Without `line_breaks`, only an unknown column may hold them.
    """
    lines = read_lines(stream, name)
    head = list(islice(lines, _HEADER_WITHIN))
    for number, line in enumerate(head, 1):
        if max(map(line.count, _DELIMITERS)) >= _MAX_COLUMNS:
            raise Location(name, number).error(f"this line has more than {_MAX_COLUMNS:,} columns.")
    start, delimiter, names = _find_header(head, name, known)
    if is_header(names, not any(map(_has_cells, head[: start - 1]))):
        width, words = len(names), [column for column, cell in enumerate(names) if known(cell)]
    else:
        start, names, delimiter = 0, [], _even_delimiter(head, name)
        cells = (line.split("\t") if delimiter == "\t" else _split(line, delimiter) for line in head)
        width = max([1, *map(len, cells)])
        words = list(range(width))
    quoted = delimiter != "\t" or (start > 0 and '"' in head[start - 1])
    quoted = quoted or _is_quoted(stream, name, head, max(start - 1, 0), width)
    numbered = enumerate(chain(head[start:], lines), start + 1)
    rows = _rows(numbered, name, delimiter, quoted, width, [] if line_breaks else words)
    if len(names) > 1:  # files that were joined repeat their header
        rows = ((number, [""] * width if cells == names else cells) for number, cells in rows)
    return Delimited(names, start, delimiter, rows)


def _has_cells(line: str) -> bool:
    return bool(line.strip(_DELIMITERS + " "))


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # too long a cell for a header; as a row it is refused with its line
        return [line]


def _usual_delimiter(name: Path | str) -> str:
    return "," if str(name).lower().endswith(".csv") else "\t"


def _find_header(
    head: list[str], name: Path | str, known: Callable[[str], bool]
) -> tuple[int, str, list[str]]:
    """Of equally good lines the first wins, and of its readings the one with the most cells."""
    readings = [
        (number, delimiter, _split(line, delimiter))
        for number, line in enumerate(head, 1)
        if _has_cells(line)
        for delimiter in _usual_delimiter(name) + _DELIMITERS
    ]
    return max(
        readings,
        key=lambda found: (len(set(filter(known, found[2]))), -found[0], len(found[2])),
        default=(min(1, len(head)), _usual_delimiter(name), [""]),
    )


def _even_delimiter(head: list[str], name: Path | str) -> str:
    """With no header to go by, the one that cuts every line into as many cells. Tags hold the others too."""
    if str(name).lower().endswith((".csv", ".tsv")):
        if any("\t" in line for line in head):
            return "\t"
        for delimiter in _DELIMITERS:
            widths = {len(_split(line, delimiter)) for line in head if line.strip()}
            if len(widths) == 1 and widths != {1}:
                return delimiter
    return _usual_delimiter(name)


def _is_quoted(stream: io.BufferedIOBase, name: Path | str, head: list[str], skip: int, width: int) -> bool:
    """All of a file decides. A pipe can be read only once, so its first lines do."""
    if not stream.seekable():
        return _shows_quoting(head[skip:], width)
    position = stream.tell()
    stream.seek(0)
    quoted = _shows_quoting(islice(read_lines(stream, name), skip, None), width)
    stream.seek(position)
    return quoted


def _shows_quoting(lines: Iterable[str], width: int) -> bool:
    """Scripts write TSV bare, where `"hi"` is a word with quotes; spreadsheets and pandas quote as in CSV.

    One quote that CSV would not write shows the first kind. A cell that had to be quoted shows the second,
    and so does a file with every cell in quotes.
    """
    needed, all_quoted, unclosed = False, True, ""
    for line in lines:
        if '"' not in line and not (unclosed and "\t" in line):
            all_quoted = all_quoted and bool(unclosed or not line.strip())
            continue
        cells, unclosed = (unclosed + line).split("\t"), ""
        last = cells[-1]
        if width > 1 and last.startswith('"') and last.count('"') % 2 and len(last) < csv.field_size_limit():
            unclosed = cells.pop() + "\n"
        for cell in cells:
            if '"' not in cell:
                all_quoted = False
            elif _QUOTED_CELL.fullmatch(cell):
                needed = needed or any(mark in cell[1:-1] for mark in '",\n')
            else:
                return False
    return not unclosed and (needed or all_quoted)


def _rows(
    lines: Iterator[tuple[int, str]],
    name: Path | str,
    delimiter: str,
    quoted: bool,
    width: int,
    words: list[int],
) -> Iterator[Row]:
    for number, line in lines:
        try:
            if quoted and '"' in line:
                # Strict, or a quote that is never closed would swallow the rest of the file.
                rest = chain([f"{line}\n"], (f"{line}\n" for _, line in lines))
                cells = next(csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True))
                if any("\n" in cells[column] for column in words if column < len(cells)):
                    raise csv.Error(STRAY_QUOTE)
            else:
                cells = line.split(delimiter)
            if " " in line:
                cells = [cell.strip(" ") for cell in cells]
            if len(cells) != width:
                cells = _fit(cells, width, line, delimiter)
        except csv.Error as error:
            raise Location(name, number).error(
                f'{error}. A cell is quoted if it holds {delimiter!r} or a quote: " is written """".'
            ) from None
        yield number, cells


def _fit(cells: list[str], width: int, line: str, delimiter: str) -> list[str]:
    # Left unquoted, a comma and its gold read as a wide empty row; a quote and its gold as one cell.
    if any(cells[width:]) or (len(cells) == width + 2 and delimiter != "\t" and not any(cells)):
        raise csv.Error(f"there are more columns than the {width} at the top of the file")
    if len(cells) < width and '"' in line and any(cells):
        raise csv.Error(f"there are fewer columns than the {width} at the top of the file")
    return cells[:width] + [""] * (width - len(cells))
