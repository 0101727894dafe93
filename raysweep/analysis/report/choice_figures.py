"""The figures of what to train: one model's scores, the number of models, and tuned frontiers."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import drawing, words
from raysweep.analysis.report.drawing import COLUMN, MOST_PANELS, Drawn, Series, look, short
from raysweep.analysis.report.words import held_out_note, language_label, plain_arm, terms

_GRID_POINT = ("#bbbbbb", "", "-")


def _scores(summary: Record) -> Iterator[Drawn]:
    """Where there is one k, and so no frontier."""
    arm, lookup, t = plain_arm(summary), words.baseline(summary), terms(summary)
    if not words.has_one_k(summary):
        return
    codes = arm["included"][:MOST_PANELS]
    points = [arm["languages"][code]["frontier"][0] for code in codes]
    scores = {words.arm_label(summary, summary["plain_arm"]): [point[t.key] for point in points]}
    if lookup:
        scores["own lookup table"] = [lookup["languages"][code]["own"] for code in codes]
    key = [Series(label, [], (*look(index)[:2], "none")) for index, label in enumerate(scores)]
    labels = [short(language_label(summary, code), 12) for code in codes]
    left, height = drawing.text_inches(labels) + 0.2, 0.17 * len(codes) + 0.1
    figure = Figure((COLUMN, height + 0.85))
    drawing.legend(figure, key, 2 if len(key[0].label) < 16 else 1)
    axes = drawing.place(figure, left, 0.42, COLUMN - left - 0.2, height)
    for series, values in zip(key, scores.values(), strict=True):
        axes.plot(values, range(len(codes)), series.look[1], color=series.look[0], markersize=4)
    axes.set(xlabel=f"Test {t.label}", ylim=(len(codes) - 0.5, -0.5), axisbelow=True)
    axes.set_yticks(range(len(codes)), labels)
    axes.grid(axis="y", color="#eeeeee")
    which = "Each language's" if codes == arm["included"] else f"The first {len(codes)} languages'"
    caption = f"{which} test {t.label} at k = {points[0]['k']}."
    yield drawing.save(figure, "scores", f"{caption} {held_out_note(summary, marked=True)}")


def _groups(summary: Record) -> Iterator[Drawn]:
    arm, t = plain_arm(summary), terms(summary)
    groups = [group for group in arm["groups"] or () if len(group["subsets"]) == group["models"]]
    if len(groups) < 2:
        return
    key = [Series("test", [], look(0)), Series("dev, which chose", [], look(1))]
    figure, axes = drawing.single_panel(key)
    for series, split in zip(key, ("test", "dev"), strict=True):
        colour, marker, dash = series.look
        models, scores = np.array([(group["models"], group[split]) for group in groups]).T
        axes.plot(models, scores, color=colour, marker=marker, linestyle=dash)
    axes.set(xlabel="Models", ylabel=f"Mean {t.label}")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    languages = words.count(len(arm["included"]), "language")
    caption = f"What more models give {languages}, with the subsets that are best on dev."
    yield drawing.save(figure, "groups", f"{caption} {held_out_note(summary)}")


def _tuned(summary: Record) -> Iterator[Drawn]:
    arms, plain, t = summary["arms"], plain_arm(summary), terms(summary)
    chosen: dict[str, tuple[Record, list[Record]]] = {
        name: (arm, []) for name, arm in arms.items() if arm["tuned"]
    }
    for name, grid in summary["grids"].items():
        if grid["best_on_dev"]:
            chosen[f"grid {name}"] = grid["best_on_dev"], [arms[point] for point in grid["arms"]]
    chosen = dict(list(chosen.items())[:MOST_PANELS])
    ks = drawing.ks_of([plain, *(best for best, _ in chosen.values())])
    if not chosen or len(set(ks)) < 2:
        return
    key = [Series(summary["plain_arm"], [], look(0)), Series("chosen on dev", [], look(1))]
    key += [Series("grid points", [], _GRID_POINT)] * any(points for _, points in chosen.values())
    figure, panels = drawing.panels(len(chosen), key, t.label)
    for (name, (best, points)), axes in zip(chosen.items(), panels, strict=True):
        series = [
            Series("", [{"k": at["k"], t.key: at[t.key]} for at in point["frontier"]], _GRID_POINT)
            for point in points[:MOST_PANELS]
            if point["included"] == best["included"]
        ]
        if best is not plain and best["included"] == plain["included"]:
            series.append(key[0]._replace(points=plain["frontier"]))
        series.append(key[1]._replace(points=best["frontier"]))
        drawing.draw_frontiers(axes, series, t.key, ks, ticks=6)
        axes.set_title(short(name, 20), loc="left", fontweight="bold")
    drawing.share_scale(panels)
    caption = (
        f"The test frontier with settings chosen on dev for each k, beside that of “{summary['plain_arm']}”. "
        "Bands are 95% intervals, clustered by run."
    )
    yield drawing.save(figure, "tuned", f"{caption} {held_out_note(summary)}")


ALL = (_scores, _groups, _tuned)
