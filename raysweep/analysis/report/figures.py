"""The report's figures, and the drawing of the paper's three."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysweep.analysis.describe import comparable_best_k, score_at
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import cause_figures, choice_figures, drawing, pair_figures, words
from raysweep.analysis.report.drawing import (
    COLUMN,
    FAINT,
    INK,
    MOST_PANELS,
    REFERENCE,
    Drawn,
    Series,
    look,
    short,
)
from raysweep.analysis.report.words import held_out_note, language_label, number, plain_arm, terms

FEWEST_FOR_A_BAND = 3  # runs: with two, the interval is 25 standard errors tall


def draw_all(summary: Record, band: str) -> list[Drawn]:
    if not plain_arm(summary)["included"]:
        return []
    with drawing.style():
        others = (_languages, _isolation, *choice_figures.ALL, *cause_figures.ALL, *pair_figures.ALL)
        return [*_frontier(summary, band), *(drawn for draw in others for drawn in draw(summary))]


def _frontier(summary: Record, band: str) -> Iterator[Drawn]:
    arms, t, included = words.featured_arms(summary), terms(summary), plain_arm(summary)["included"]
    ks = drawing.ks_of(arms.values())
    if len(set(ks)) < 2 or not any(arm["peak"] for arm in arms.values()):
        return
    series = []
    for index, (name, arm) in enumerate(arms.items()):
        points = arm["frontier"]
        if band == "languages":
            points = [
                p | {"low": p["low_across_languages"], "high": p["high_across_languages"]} for p in points
            ]
        series.append(Series(words.arm_label(summary, name), points, look(index)))
    if lookup := words.baseline(summary):
        series.append(Series("lookup table", lookup["frontier"], REFERENCE))

    figure, axes = drawing.single_panel(series)
    drawing.draw_frontiers(axes, series, t.key, ks, ticks=12)
    label = f"Mean test {t.label}" if len(included) > 1 else f"Test {t.label} of {short(included[0], 12)}"
    axes.set(xlabel=drawing.K_LABEL, ylabel=label)
    over = "clustered by run" if band == "runs" else "taken across languages, as in the paper"
    caption = f"The frontier: {words.mean_score(summary, included)}. Bands are 95% intervals, {over}."
    yield drawing.save(figure, "frontier", f"{caption} {held_out_note(summary)}")


def _languages(summary: Record) -> Iterator[Drawn]:
    arms, plain, t = words.featured_arms(summary), plain_arm(summary), terms(summary)
    if plain["target"] or words.has_one_k(summary):
        return
    scored = [code for code, language in plain["languages"].items() if language["frontier"]]
    codes, ks = scored[:MOST_PANELS], drawing.ks_of(arms.values())
    key = [Series(words.arm_label(summary, name), [], look(index)) for index, name in enumerate(arms)]
    figure, panels = drawing.panels(len(codes), [*key, Series("k*", [], (INK, "*", "none"))], t.label)
    for code, axes in zip(codes, panels, strict=True):
        series = [
            each._replace(points=list(map(_without_wide_band, arm["languages"][code]["frontier"])))
            for each, arm in zip(key, arms.values(), strict=True)
            if code in arm["languages"]
        ]
        drawing.draw_frontiers(axes, series, t.key, ks, ticks=6 if len(codes) <= 16 else 5)
        drawing.fit_to_means(axes, series, t.key)
        language = plain["languages"][code]
        best = np.array([language["best_k"], score_at(language["frontier"], language["best_k"], t.key)])
        axes.plot(*best, "*", markersize=10, color=INK, markeredgecolor="white", markeredgewidth=0.5)
        left_out = " (left out)" if code in plain["excluded"] else ""
        axes.set_title(short(language_label(summary, code), 12) + left_out, loc="left", fontweight="bold")
    which = "Each language's frontier" if codes == scored else f"The first {len(codes)} languages' frontiers"
    on_dev = any(plain["languages"][code]["best_k_chosen_on"] == "dev" for code in codes)
    caption = (
        f"{which}, on its own scale. Points of {FEWEST_FOR_A_BAND} runs or more have 95% intervals, which "
        f"may run off the panel. The star marks k* in arm “{summary['plain_arm']}”, chosen on "
        f"{'dev' if on_dev else 'test'}."
    )
    yield drawing.save(figure, "languages", f"{caption} {held_out_note(summary, marked=True)}")


def _without_wide_band(point: Record) -> Record:
    return point if point["runs"] >= FEWEST_FOR_A_BAND else point | {"low": None, "high": None}


def _isolation(summary: Record) -> Iterator[Drawn]:
    arm = plain_arm(summary)
    points = {
        code: (summary["data"][code]["isolation"], best_k)
        for code, best_k in comparable_best_k(arm["languages"], arm["included"]).items()
        if summary["data"][code]["isolation"] is not None
    }
    if len(points) < 3 or len({k for _, k in points.values()}) < 2:
        return
    figure = Figure((COLUMN, 2.55))
    axes = drawing.place(figure, 0.42, 0.38, COLUMN - 0.5, 1.95)
    colour = look(0)[0]
    for code, point in points.items():
        axes.plot(
            *point,
            "o",
            markersize=4,
            zorder=4,
            color=colour,
            markerfacecolor="white" if code in arm["excluded"] else colour,
        )
    correlation = arm["typology"]["isolation"]
    if correlation["r"] is not None:
        x, y = np.array([point for code, point in points.items() if code in arm["included"]]).T
        ends = np.array([x.min(), x.max()])
        axes.plot(
            ends, np.polyval(np.polyfit(x, y, 1), ends), color=FAINT, linestyle="--", linewidth=0.8, zorder=0
        )
        r, p = number(correlation["r"], 2), words.p_is(correlation["p_permutation"])
        axes.set_title(f"r = {r}, {p}, n = {correlation['n']}", loc="right")
    top = max(k for _, k in points.values())
    axes.set(xlabel="Syntactic isolation", ylabel="k*", ylim=(0.6 - 0.06 * top, 0.4 + 1.06 * top))
    axes.margins(x=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _label_points(axes, points, np.ptp(axes.get_xlim()) / (COLUMN - 0.5))
    caption = "k* against isolation, a language's mean URIEL syntactic distance to the others."
    if set(arm["excluded"]) & set(points):
        caption += " Open circles are left out of the fit."
    yield drawing.save(figure, "isolation", caption)


def _label_points(axes: Axes, points: dict[str, tuple[float, int]], per_inch: float) -> None:
    """Points that nearly touch share a label, read from left to right. Crowded labels take turns below."""
    groups: list[list[str]] = []
    before = (-math.inf, 0)
    for code in sorted(points, key=lambda code: points[code][::-1]):
        if points[code][1] != before[1] or points[code][0] - before[0] > 0.2 * per_inch:
            groups.append([])
        groups[-1].append(code)
        before = points[code]

    first, last = axes.get_xlim()
    taken: dict[int, float] = {}  # how far the label above each row reaches
    for group in groups:
        (start, k), (end, _) = points[group[0]], points[group[-1]]
        label = short(", ".join(group), 60)
        width = drawing.text_inches([label], 6) * per_inch
        left = max(min((start + end - width) / 2, last - width), first + 0.04 * per_inch)
        above = left > taken.get(k, -math.inf)
        if above:
            taken[k] = left + width
        style: dict[str, Any] = {"size": 7.5, "bbox": {"color": "white", "alpha": 0.6, "pad": 0}}
        axes.annotate(label, (left, k), (0, 4.5 if above else -9), textcoords="offset points", **style)
