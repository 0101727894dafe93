"""The figures of pairs of languages: who helps whom, and who transfers to whom."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import drawing, words
from raysweep.analysis.report.drawing import COLUMN, INK, PAGE, Drawn, Series, look, short
from raysweep.analysis.report.words import capital, held_out_note, language_label, number, plain_arm, terms

MOST_LABELLED = 30  # languages on a heat map whose cells still have room for a number
MOST_INTERVALS = 16

Cell = tuple[str, str, float, bool]  # the language scored, the other one, the value, and whether to print it


def _partners(summary: Record) -> Iterator[Drawn]:
    effects, t = plain_arm(summary)["partners"], terms(summary)
    if not effects:
        return
    found = [effect for effect in effects if words.significant(effect["q"])]
    label = f"{capital(t.label)} against the average partner"
    caption = (
        f"What a partner does to a language's test {t.label} at the same k, against the average partner. "
    )
    # A map of nothing but noise would be blank, or else look like a finding.
    if not found or len({effect["target"] for effect in effects}) == 1:
        shown = sorted(effects, key=lambda effect: -abs(effect["effect"]))[:MOST_INTERVALS]
        figure = _intervals(summary, sorted(shown, key=lambda effect: -t.sign * effect["effect"]), label)
        if len(shown) < len(effects):
            caption += f"These are the {len(shown)} largest of {len(effects):,} effects. "
        caption += "The 95% intervals are unadjusted. "
        caption += "Filled circles pass" if found else "No effect passes"
        caption += " false-discovery control at 5%."
    else:
        # One extreme pair must not wash out the rest, and mere noise must stay paler than a finding.
        noise = np.median([effect["high"] - effect["low"] for effect in effects])
        usual = max(np.quantile([abs(effect["effect"]) for effect in effects], 0.98), 2 * noise)
        limit = min(usual, max(abs(effect["effect"]) for effect in found))
        cells = [(e["target"], e["partner"], e["effect"], words.significant(e["q"])) for e in effects]
        figure = _heat_map(summary, cells, limit, "Partner", "Points against the average partner")
        caption += (
            f"Numbers, in {_points(summary)}, mark the pairs that pass false-discovery control at 5%; other "
            "cells show only a sign. Blue is better."
        )
    yield drawing.save(figure, "partners", f"{caption} {held_out_note(summary, marked=True)}")


def _shapley(summary: Record) -> Iterator[Drawn]:
    if values := plain_arm(summary)["shapley"]:
        cells = [(each["target"], each["partner"], each["value"], True) for each in values]
        limit = np.quantile([abs(each["value"]) for each in values], 0.98)
        figure = _heat_map(summary, cells, limit, "Partner", "Points")
        caption = (
            f"Exact Shapley values, in {_points(summary)}. A row adds up to the change between training "
            "alone and with all; blue is better. They describe the measured runs, noise included, and are "
            "not tests."
        )
        yield drawing.save(figure, "shapley", f"{caption} {held_out_note(summary, marked=True)}")


def _zero_shot(summary: Record) -> Iterator[Drawn]:
    t = terms(summary)
    arms = {
        name: each
        for name, each in words.zero_shot_arms(summary).items()
        if sum(point[t.key] is not None for point in each["frontier"]) > 1
    }
    if not arms:
        return
    included = next(iter(arms.values()))["included"]
    shown = [name for name, each in arms.items() if each["included"] == included][:3]
    series = [Series(words.arm_label(summary, n), arms[n]["frontier"], look(i)) for i, n in enumerate(shown)]
    figure, axes = drawing.single_panel(series)
    drawing.draw_frontiers(axes, series, t.key, drawing.ks_of(arms[name] for name in shown), ticks=12)
    axes.set(xlabel="Other languages trained on, k", ylabel=f"Zero-shot test {t.label}")
    caption = (
        f"The zero-shot curve: {words.mean_score(summary, included)}, from the models that were not trained "
        "on the language scored. Bands are 95% intervals, clustered by run."
    )
    yield drawing.save(figure, "zero_shot", f"{caption} {held_out_note(summary)}")


def _transfer(summary: Record) -> Iterator[Drawn]:
    t = terms(summary)
    for name, each in words.zero_shot_arms(summary).items():
        if each["transfer"]:
            cells = [(pair["language"], pair["source"], pair[t.key], True) for pair in each["transfer"]]
            # ERR has a meaningful zero, and no floor; any other score runs from its worst to its best.
            limit = max(max(cell[2] for cell in cells), 0.1) if words.scale(summary).reduction else None
            figure = _heat_map(summary, cells, limit, "Trained on", f"Test {t.label}, points", sign="")
            caption = (
                f"The transfer matrix of arm “{name}”: each one-language model's mean test score on every "
                f"language, in {_points(summary)}. Darker blue is better. These are measurements, not tests."
            )
            yield drawing.save(figure, "transfer", f"{caption} {held_out_note(summary, marked=True)}")
            return


def _points(summary: Record) -> str:
    return f"{terms(summary).label} points ({words.scale(summary).point:g})"


def _intervals(summary: Record, effects: Sequence[Record], label: str) -> Figure:
    names = [
        f"{short(e['partner'], 12)} for {short(language_label(summary, e['target']), 12)}" for e in effects
    ]
    left, height = drawing.text_inches(names) + 0.2, 0.17 * len(effects)
    figure = Figure((left + COLUMN - 0.8, height + 0.5))
    axes = drawing.place(figure, left, 0.42, COLUMN - 1, height)
    drawing.draw_intervals(axes, effects, "effect", [words.significant(effect["q"]) for effect in effects])
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel(short(label, 42))
    return figure


def _heat_map(
    summary: Record, cells: Sequence[Cell], limit: float | None, across: str, label: str, sign: str = "+"
) -> Figure:
    """Red to blue between ±`limit`, or without one, white to blue over all the values."""
    scale = words.scale(summary)
    scored, others = sorted({cell[0] for cell in cells}), sorted({cell[1] for cell in cells})
    rows = np.searchsorted(scored, [cell[0] for cell in cells])
    columns = np.searchsorted(others, [cell[1] for cell in cells])
    values = np.array([cell[2] for cell in cells]) / scale.point
    grid = np.full((len(scored), len(others)), np.nan)
    grid[rows, columns] = values

    down, along = (
        [short(language_label(summary, code), 12) for code in scored],
        [short(c, 12) for c in others],
    )
    margin, n = drawing.text_inches(down) + 0.35, max(grid.shape)
    cell = float(np.clip(0.3 * n, 1.3, PAGE - margin - 0.85)) / n
    width, height = cell * len(others), cell * len(scored)
    upright = drawing.text_inches(along) < 0.9 * cell
    bottom = 0.38 if upright else drawing.text_inches(along) + 0.35
    # The colour bar and the axes' labels need their room, however few the rows or columns.
    tall, wide = max(height, 0.9 * drawing.text_inches([label, "Language scored."], 9)), max(width, 0.7)
    figure = Figure((margin + wide + 0.85, bottom + tall + 0.1))
    axes = drawing.place(figure, margin + (wide - width) / 2, bottom + (tall - height) / 2, width, height)
    colours, low, high = "Blues", values.min(), values.max() + 1e-9
    if limit is not None:
        colours, high = "RdBu", max(limit / scale.point, 0.1)
        low = -high
    mesh = axes.pcolormesh(
        np.arange(len(others) + 1) - 0.5,
        np.arange(len(scored) + 1) - 0.5,
        grid,
        cmap=colours + "_r" * scale.lower_is_better,
        vmin=low,
        vmax=high,
        edgecolors="white",
        linewidth=0.5 if n <= MOST_LABELLED else 0,
        rasterized=n > MOST_LABELLED,
    )
    axes.set(xlabel=across, ylabel="Language scored", facecolor="#dddddd", ylim=(len(scored) - 0.5, -0.5))
    axes.set_xticks(range(len(others)), along, rotation=0 if upright else 90)
    axes.set_yticks(range(len(scored)), down)
    axes.tick_params(length=0, labelsize=min(8, 60 * cell))
    axes.spines[:].set_visible(False)

    ink = np.where(mesh.to_rgba(values)[:, :3] @ [0.3, 0.59, 0.11] < 0.55, "white", INK)
    numbered = np.array([cell[3] for cell in cells]) & (n <= MOST_LABELLED)
    for index in np.flatnonzero(numbered):
        text = number(values[index], 0 if abs(values[index]) >= 9.95 else 1, sign=sign)
        style = {"color": ink[index], "size": min(8, 28 * cell), "ha": "center", "va": "center_baseline"}
        axes.text(columns[index], rows[index], text, style)
    for marker, marked in (("+", ~numbered & (values >= 0)), ("_", ~numbered & (values < 0))) if sign else ():
        area = min(3.5, 30 * cell) ** 2
        axes.scatter(
            columns[marked], rows[marked], s=area, c=ink[marked].tolist(), marker=marker, linewidths=0.4
        )
    bar_axes = drawing.place(figure, margin + wide + 0.12, bottom, 0.1, tall)
    figure.colorbar(mesh, bar_axes, extend="neither" if limit is None else "both").set_label(label)
    return figure


ALL = (_partners, _shapley, _zero_shot, _transfer)
