"""The figures of who helps whom."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import drawing, words
from raysweep.analysis.report.drawing import INK, PAGE, Drawn, short
from raysweep.analysis.report.words import held_out_note, language_label, number, plain_arm

MOST_LABELLED = 30  # languages on a heat map whose cells still have room for a number


def partners(summary: Record) -> Iterator[Drawn]:
    if effects := plain_arm(summary)["partners"]:
        figure = _heat_map(summary, effects, "effect", [words.significant(effect["q"]) for effect in effects])
        caption = (
            "What a partner does to a language's test ERR at the same k, against the average partner. "
            "Numbers, in ERR points (0.01), mark the pairs that pass false-discovery control at 5%; other "
            "cells show only a sign."
        )
        yield drawing.save(figure, "partners", f"{caption} {held_out_note(summary, marked=True)}")


def shapley(summary: Record) -> Iterator[Drawn]:
    if values := plain_arm(summary)["shapley"]:
        figure = _heat_map(summary, values, "value", [True] * len(values))
        caption = (
            "Exact Shapley values, in ERR points (0.01). A row adds up to what the language gains or loses "
            "between training alone and with all. They describe the measured runs, noise included, and are "
            "not tests."
        )
        yield drawing.save(figure, "shapley", f"{caption} {held_out_note(summary, marked=True)}")


def _heat_map(summary: Record, pairs: Sequence[Record], key: str, labelled: Sequence[bool]) -> Figure:
    codes = list(plain_arm(summary)["languages"])
    n = len(codes)
    rows, columns = (np.array([codes.index(pair[role]) for pair in pairs]) for role in ("target", "partner"))
    values = np.array([100 * pair[key] for pair in pairs])
    grid = np.full((n, n), np.nan)
    grid[rows, columns] = values
    labels = [short(language_label(summary, code), 12) for code in codes]
    margin = drawing.text_inches(labels) + 0.35
    side = float(np.clip(0.3 * n, 1.3, PAGE - margin - 0.8))
    upright = drawing.text_inches([short(code, 12) for code in codes]) < 0.9 * side / n
    bottom = 0.38 if upright else margin
    figure = Figure((margin + side + 0.8, bottom + side + 0.08))
    axes = drawing.place(figure, margin, bottom, side, side)
    # One extreme pair must not wash out the rest, and mere noise must stay pale.
    noise = np.median([100 * (pair.get("high", 0) - pair.get("low", 0)) for pair in pairs])
    limit = float(max(np.quantile(np.abs(values), 0.98), 2 * noise, 0.1))
    edges = np.arange(n + 1) - 0.5
    mesh = axes.pcolormesh(
        edges, edges, grid, cmap="RdBu", vmin=-limit, vmax=limit, edgecolors="white", linewidth=0.5
    )
    axes.set(xlabel="Partner", ylabel="Language scored", facecolor="#dddddd", ylim=(n - 0.5, -0.5))
    axes.set_xticks(range(n), [short(code, 12) for code in codes], rotation=0 if upright else 90)
    axes.set_yticks(range(n), labels)
    axes.tick_params(length=0, labelsize=min(8, 60 * side / n))
    axes.spines[:].set_visible(False)

    ink = np.where(np.abs(values) > 0.6 * limit, "white", INK)
    numbered = np.array(labelled) & (n <= MOST_LABELLED)
    for index in np.flatnonzero(numbered):
        text = number(values[index], 0 if abs(values[index]) >= 9.95 else 1, sign="+")
        size = min(8, 28 * side / n)
        axes.text(
            columns[index],
            rows[index],
            text,
            color=ink[index],
            size=size,
            ha="center",
            va="center_baseline",
        )
    for marker, cells in (("+", ~numbered & (values >= 0)), ("_", ~numbered & (values < 0))):
        area = min(3.5, 30 * side / n) ** 2
        axes.scatter(
            columns[cells], rows[cells], s=area, c=ink[cells].tolist(), marker=marker, linewidths=0.4
        )
    bar = figure.colorbar(mesh, drawing.place(figure, margin + side + 0.12, bottom, 0.1, side), extend="both")
    bar.set_label("Effect, ERR points")
    return figure
