"""The look of every figure. Series differ in marker and dash as well as colour, to survive grey print."""

import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from raysweep.analysis.estimate import Record

COLUMN, PAGE = 3.3, 6.5  # inches: one column of a paper, and both
DPI = 300
MOST_PANELS = 40
K_LABEL = "Languages trained on, k"
INK, FAINT = "#222222", "#999999"

# Okabe and Ito's colours for the colour-blind, in an order whose greys differ too.
_SERIES = (("#00466e", "o", "-"), ("#e69f00", "s", "--"), ("#009e73", "^", "-."))
_STYLE: dict[Any, Any] = {
    # Both ship with matplotlib. The first matches the Times of most papers, and is far quicker to embed.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # placing titles automatically lays out every tick once more
    "axes.titlepad": 3,
    "axes.formatter.useoffset": False,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


class Series(NamedTuple):
    label: str
    points: Sequence[Record]  # k and a score, and perhaps low and high
    look: tuple[str, str, str]  # colour, marker and dash


class Drawn(NamedTuple):
    name: str
    caption: str
    inches: float
    png: bytes
    pdf: bytes


REFERENCE = ("#666666", "", ":")


def look(index: int) -> tuple[str, str, str]:
    return _SERIES[index % len(_SERIES)]


@contextmanager
def style() -> Iterator[None]:
    """Ours alone, whatever the user's own matplotlib settings."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    with mpl.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def save(figure: Figure, name: str, caption: str) -> Drawn:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Drawn(name, caption.strip(), figure.get_figwidth(), png.getvalue(), pdf.getvalue())


def place(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Axes at a position in inches. Automatic layout would draw the figure twice more."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def short(name: str, most: int = 28) -> str:
    """Cut near the start, since the arms of a grid differ at the end."""
    name, start = " ".join(name.split()), most // 5
    return name if len(name) <= most else f"{name[:start]}…{name[start + 1 - most :]}"


def text_inches(labels: Sequence[str], size: float = 8) -> float:
    """About how wide the longest label is."""
    return max(map(len, labels)) * 0.5 * size / 72


def fit_to_means(axes: Axes, all_series: Sequence[Series], metric: str) -> None:
    """An interval from two runs can be twenty times as tall as the frontier, and must not set the scale."""
    means = [point[metric] for series in all_series for point in series.points if point[metric] is not None]
    room = max(0.3 * (max(means) - min(means)), 0.05)
    below, above = np.clip(np.abs(np.subtract(axes.get_ylim(), (min(means), max(means)))), room / 3, room)
    axes.set_ylim(min(means) - below, max(means) + above)


def draw_frontiers(
    axes: Axes, all_series: Sequence[Series], metric: str, ks: Sequence[int], ticks: int
) -> None:
    for series in all_series:
        colour, marker, dash = series.look
        known = [point for point in series.points if point[metric] is not None]
        k, score, low, high = (
            np.array([p.get(key) for p in known], float) for key in ("k", metric, "low", "high")
        )
        axes.plot(k, score, color=colour, marker=marker or ("_" if len(k) == 1 else ""), linestyle=dash)
        has_interval = np.pad(~np.isnan(low), 1)
        lone = has_interval[1:-1] & ~has_interval[:-2] & ~has_interval[2:]
        if lone.any():
            axes.vlines(k[lone], low[lone], high[lone], color=colour, linewidth=0.8)
        if has_interval.sum() > lone.sum():
            axes.fill_between(k, low, high, color=colour, alpha=0.18, linewidth=0)
    axes.set_xlim(min(ks) - 0.5, max(ks) + 0.5)
    every = math.ceil((max(ks) - min(ks) + 1) / ticks)
    axes.set_xticks(range(min(ks), max(ks) + 1, every))
    axes.yaxis.set_major_locator(MaxNLocator(ticks // 2 + 1, steps=[1, 2, 5, 10], min_n_ticks=3))
    if axes.get_ylim()[0] < 0 < axes.get_ylim()[1]:
        axes.axhline(0, color=FAINT, linewidth=0.5, zorder=0)


def legend(figure: Figure, all_series: Sequence[Series], columns: int) -> None:
    looks = [series.look for series in all_series]
    handles = [Line2D([], [], c=c, marker=m, ls=dash, ms=7 if m == "*" else 3) for c, m, dash in looks]
    labels = [short(series.label) for series in all_series]
    figure.legend(handles, labels, loc="upper center", ncols=columns, borderaxespad=0.1, columnspacing=1.2)


def _under_legend(key: Sequence[Series], width: float, height: float) -> Figure:
    """`height` is without the legend, which takes one row if that fits, and else one for each series."""
    in_one_row = sum(text_inches([short(each.label)]) + 0.45 for each in key) < width
    figure = Figure((width, height + 0.16 * (1 if in_one_row else len(key))))
    legend(figure, key, len(key) if in_one_row else 1)
    return figure


def single_panel(key: Sequence[Series]) -> tuple[Figure, Axes]:
    """One column wide, under its legend."""
    figure = _under_legend(key, COLUMN, 2.4)
    return figure, place(figure, 0.55, 0.38, COLUMN - 0.6, 1.95)


def draw_intervals(axes: Axes, records: Sequence[Record], key: str, filled: Sequence[bool]) -> None:
    """A row for each record, from the top, with a line at zero."""
    rows, colour = np.arange(len(records)), look(0)[0]
    value, low, high = (
        np.array([record[part] for record in records], float) for part in (key, "low", "high")
    )
    axes.axvline(0, color=FAINT, linewidth=0.6)
    axes.hlines(rows, low, high, color=colour)
    fill = np.where(filled, colour, "white").tolist()
    axes.scatter(value, rows, s=16, facecolors=fill, edgecolors=colour, zorder=3)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def share_scale(all_axes: Sequence[Axes]) -> None:
    limits = [limit for axes in all_axes for limit in axes.get_ylim()]
    for axes in all_axes:
        axes.set_ylim(min(limits), max(limits))


def ks_of(arms: Iterable[Record]) -> list[int]:
    return [point["k"] for arm in arms for point in arm["frontier"]]


def panels(count: int, key: Sequence[Series], label: str) -> tuple[Figure, list[Axes]]:
    """A grid of frontier panels under one legend."""
    columns = min(count, 3 if count in (5, 6, 9) else 4 if count <= 16 else 5)
    rows = math.ceil(count / columns)
    width = PAGE if columns > 1 else COLUMN
    cell_width, cell_height = (width - 0.22) / columns, 1.25 if columns > 3 else 1.6
    figure = _under_legend(key, width, rows * cell_height + 0.29)
    inches = figure.dpi_scale_trans
    figure.text(0.52 * width, 0.04, K_LABEL, ha="center", va="bottom", transform=inches)
    figure.text(
        0.04, rows * cell_height / 2 + 0.2, f"Test {label}", rotation=90, va="center", transform=inches
    )
    corners = [
        (index % columns * cell_width, (rows - 1 - index // columns) * cell_height) for index in range(count)
    ]
    return figure, [
        place(figure, x + 0.58, y + 0.4, cell_width - 0.43, cell_height - 0.42) for x, y in corners
    ]
