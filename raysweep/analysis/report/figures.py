"""The report's figures: the paper's three, and the controls."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysweep.analysis.describe import err_at
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import drawing, heat_maps, words
from raysweep.analysis.report.drawing import COLUMN, FAINT, INK, PAGE, REFERENCE, Drawn, Series, look, short
from raysweep.analysis.report.words import held_out_note, language_label, number, plain_arm

MOST_PANELS = 40


def draw_all(summary: Record, band: str) -> list[Drawn]:
    if not plain_arm(summary)["included"]:
        return []
    with drawing.style():
        others = (_languages, _isolation, _arms, _controls, heat_maps.partners, heat_maps.shapley)
        return [*_frontier(summary, band), *(drawn for draw in others for drawn in draw(summary))]


def _ks(arms: Sequence[Record]) -> list[int]:
    return [point["k"] for arm in arms for point in arm["frontier"]]


def _frontier(summary: Record, band: str) -> Iterator[Drawn]:
    arms = words.featured_arms(summary)
    if not any(arm["peak"] for arm in arms.values()):
        return
    series = []
    for index, (name, arm) in enumerate(arms.items()):
        points = arm["frontier"]
        if band == "languages":
            points = [
                p | {"low": p["low_across_languages"], "high": p["high_across_languages"]} for p in points
            ]
        series.append(Series(words.arm_label(summary, name), points, look(index)))
    if summary["lookup"]:
        series.append(Series("lookup table", summary["lookup"]["frontier"], REFERENCE))

    in_one_row = sum(drawing.text_inches([short(each.label)]) + 0.45 for each in series) < COLUMN
    legend_rows = 1 if in_one_row else len(series)
    figure = Figure((COLUMN, 2.4 + 0.16 * legend_rows))
    axes = drawing.place(figure, 0.55, 0.38, COLUMN - 0.6, 1.95)
    drawing.draw_frontiers(axes, series, _ks(list(arms.values())), ticks=12)
    axes.set(xlabel="Languages trained on, k", ylabel="Mean test ERR")
    drawing.legend(figure, series, len(series) if in_one_row else 1)
    over = "clustered by run" if band == "runs" else "taken across languages, as in the paper"
    languages = words.count(len(plain_arm(summary)["included"]), "language")
    caption = f"The frontier: mean test ERR over {languages}. Bands are 95% intervals, {over}."
    yield drawing.save(figure, "frontier", f"{caption} {held_out_note(summary)}")


def _languages(summary: Record) -> Iterator[Drawn]:
    arms, plain = words.featured_arms(summary), plain_arm(summary)
    scored = [code for code, language in plain["languages"].items() if language["frontier"]]
    codes = scored[:MOST_PANELS]
    key = [Series(words.arm_label(summary, name), [], look(index)) for index, name in enumerate(arms)]
    figure, panels = drawing.panels(len(codes), [*key, Series("k*", [], (INK, "*", "none"))])
    for code, axes in zip(codes, panels, strict=True):
        series = [
            each._replace(points=arm["languages"][code]["frontier"])
            for each, arm in zip(key, arms.values(), strict=True)
            if code in arm["languages"]
        ]
        drawing.draw_frontiers(axes, series, _ks(list(arms.values())), ticks=6 if len(codes) <= 16 else 5)
        drawing.fit_to_means(axes, series)
        language = plain["languages"][code]
        best = np.array([language["best_k"], err_at(language["frontier"], language["best_k"])])
        axes.plot(*best, "*", markersize=10, color=INK, markeredgecolor="white", markeredgewidth=0.5)
        left_out = " (left out)" if code in plain["excluded"] else ""
        axes.set_title(short(language_label(summary, code), 12) + left_out, loc="left", fontweight="bold")
    which = "Each language's frontier" if codes == scored else f"The first {len(codes)} languages' frontiers"
    caption = (
        f"{which}, on its own scale, with 95% intervals, which may run off the panel. The star marks k* in "
        f"arm “{summary['plain_arm']}”."
    )
    yield drawing.save(figure, "languages", f"{caption} {held_out_note(summary, marked=True)}")


def _isolation(summary: Record) -> Iterator[Drawn]:
    arm = plain_arm(summary)
    points = {
        code: (summary["data"][code]["isolation"], language["best_k"])
        for code, language in arm["languages"].items()
        if summary["data"][code]["isolation"] is not None and language["best_k"]
    }
    if len(points) < 3 or len(arm["frontier"]) < 2:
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


def _arms(summary: Record) -> Iterator[Drawn]:
    arms, plain = words.compared_arms(summary), plain_arm(summary)
    less_data = any(arm["alone_on_less"] for arm in arms.values())
    if len(arms) == len(words.featured_arms(summary)) and not less_data:
        return
    shown = [name for name, arm in arms.items() if arm is not plain or arm["alone_on_less"]][:MOST_PANELS]
    key = [Series(summary["plain_arm"], plain["frontier"], look(0)), Series("this arm", [], look(1))]
    key += [Series("alone on budget/k", [], look(2))] * less_data
    figure, panels = drawing.panels(len(shown), key)
    for name, axes in zip(shown, panels, strict=True):
        alone = [{"k": row["k"], **row["alone"]} for row in arms[name]["alone_on_less"] or ()]
        curves = (plain["frontier"], [] if arms[name] is plain else arms[name]["frontier"], alone)
        series = [each._replace(points=points) for each, points in zip(key, curves, strict=False)]
        drawing.draw_frontiers(axes, series, _ks(list(arms.values())), ticks=6)
        axes.set_title(short(name, 20 if len(shown) <= 16 else 15), loc="left", fontweight="bold")
    limits = [limit for axes in panels for limit in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(limits), max(limits))
    caption = (
        f"Each arm's frontier beside that of “{summary['plain_arm']}”, with run-clustered 95% intervals."
    )
    yield drawing.save(figure, "arms", f"{caption} {held_out_note(summary)}")


def _controls(summary: Record) -> Iterator[Drawn]:
    arms = words.compared_arms(summary)
    declines = {name: arm["versus_plain"]["decline"] for name, arm in arms.items() if arm["versus_plain"]}
    declines = {name: decline for name, decline in declines.items() if decline}
    if len(declines) < 2:
        return
    labels = [short(name) for name in declines]
    left, height = drawing.text_inches(labels) + 0.2, 0.22 * len(declines)
    width = (PAGE - left - 0.35) / 2
    figure = Figure((PAGE, height + 0.5))
    sides = {
        "Difference in decline (negative: a milder curse)": list(declines.values()),
        "ERR gain at high k": [decline["gain_at_high_k"] for decline in declines.values()],
    }
    rows = np.arange(len(declines))
    for index, (title, tests) in enumerate(sides.items()):
        axes = drawing.place(figure, left + index * (width + 0.25), 0.42, width, height)
        value, low, high = (
            np.array([test[key] for test in tests], float) for key in ("difference", "low", "high")
        )
        axes.axvline(0, color=FAINT, linewidth=0.6)
        axes.hlines(rows, low, high, color=look(0)[0])
        fill = np.where(np.isnan(low), "white", look(0)[0]).tolist()
        axes.scatter(value, rows, s=16, facecolors=fill, edgecolors=look(0)[0], zorder=3)
        axes.set(xlabel=title, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, labels if index == 0 else [""] * len(rows))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    caption = f"Each arm minus “{summary['plain_arm']}”, with 95% intervals."
    if any(decline["low"] is None for decline in declines.values()):
        caption += " An open circle has too few runs for an interval."
    yield drawing.save(figure, "controls", f"{caption} {held_out_note(summary)}")
