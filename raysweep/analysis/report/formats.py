"""One table model, written as CSV for machines and as LaTeX for print. Users' text stays text in both."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from raysweep.analysis.estimate import Record
from raysweep.analysis.report.words import UNKNOWN, number, p_value, percent, spans
from raysweep.notices import printable


def _with_limits(cell: Sequence[float | None], sign: str = "") -> str:
    value, low, high = cell
    return number(value, sign=sign) + ("" if low is None else f" [{number(low)}, {number(high)}]")


_SHOWN: dict[str, Callable[[Any], str]] = {
    "text": str,
    "shown": str,  # a number that is already written out
    "count": "{:,}".format,
    "tenths": lambda value: number(value, 1),
    "r": lambda value: number(value, 2),
    "score": number,
    "p": p_value,
    "percent": percent,
    "percent tenths": lambda value: percent(value, 1),
    "ks": spans,
    "interval": _with_limits,
    "signed interval": lambda cell: _with_limits(cell, "+"),
}


class Column(NamedTuple):
    key: str  # its name in the CSV
    title: str  # its heading in print; without one it is in the CSV only
    kind: str = "text"

    @property
    def is_text(self) -> bool:
        return self.kind in ("text", "ks")


def interval(record: Record | None, key: str) -> tuple[float | None, ...] | None:
    """The cell of an interval column."""
    return None if record is None or record[key] is None else (record[key], record["low"], record["high"])


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    all_columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]

    @property
    def columns(self) -> list[Column]:
        return [column for column in self.all_columns if column.title]

    def cells(self) -> list[list[str]]:
        return [
            [
                UNKNOWN if cell is None else _SHOWN[column.kind](cell)
                for column, cell in zip(self.all_columns, row, strict=True)
                if column.title
            ]
            for row in self.rows
        ]


def to_csv(table: Table) -> bytes:
    """Unrounded, with each limit in a column of its own. The BOM tells spreadsheets that this is UTF-8."""
    columns = [(index, column) for index, column in enumerate(table.all_columns) if column.key]
    header: list[str] = []
    for _, column in columns:
        header += [
            column.key + end for end in (("", "_low", "_high") if "interval" in column.kind else ("",))
        ]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, header))
    for row in table.rows:
        writer.writerow(_inert(part) for index, column in columns for part in _parts(row[index], column.kind))
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _parts(cell: Any, kind: str) -> Sequence[Any]:
    if "interval" in kind:
        return cell or [None] * 3
    return [" ".join(map(str, cell)) if kind == "ks" and cell else cell]


def _inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe leads it."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r'\texttt{"}',
        "`": r"\textasciigrave{}",
        "−": "$-$",
        "–": "--",
        "“": "``",
        "”": "''",
        "†": r"\textsuperscript{\dag}",
        "\0": "{}",
    }
)
# Where two characters would make a ligature, and before one that the row above would take as its argument.
_LATEX_BREAK = re.compile(r"(?<=[-–])(?=[-–])|(?<=['”])(?=['”])|(?<=[!?])(?=“)|(?<=,)(?=,)|^(?=\s*[\[*])")


def _latex(text: str) -> str:
    return _LATEX_BREAK.sub("\0", printable(text)).translate(_LATEX)


def to_latex(table: Table) -> bytes:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex, cells)) + r" \\"

    alignment = "".join("l" if column.is_text else "r" for column in table.columns)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table*}[t]",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line([column.title for column in table.columns]),
        r"\midrule",
        *map(line, table.cells()),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{_latex(table.caption.strip())}}}",
        rf"\label{{tab:{table.name}}}",
        r"\end{table*}",
    ]
    if not "".join(lines).isascii():
        lines.insert(1, "% If pdfLaTeX lacks a letter here, use XeLaTeX or LuaLaTeX with a font that has it.")
    return "\n".join([*lines, ""]).encode()
