"""The figures of causes: the controls, the learning curves, and the kinds of error."""

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysweep.analysis.diagnosis import MISTAKES, WORDS
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import drawing, words
from raysweep.analysis.report.drawing import MOST_PANELS, PAGE, Drawn, Series, look, short
from raysweep.analysis.report.words import capital, held_out_note, plain_arm, terms


def _arms(summary: Record) -> Iterator[Drawn]:
    arms, plain, t = words.compared_arms(summary), plain_arm(summary), terms(summary)
    less_data = any(arm["alone_on_less"] for arm in arms.values())
    if len(arms) == len(words.featured_arms(summary)) and not less_data:
        return
    shown = [name for name, arm in arms.items() if arm is not plain or arm["alone_on_less"]][:MOST_PANELS]
    key = [Series(summary["plain_arm"], plain["frontier"], look(0)), Series("this arm", [], look(1))]
    key += [Series("alone on budget/k", [], look(2))] * less_data
    figure, panels = drawing.panels(len(shown), key, t.label)
    for name, axes in zip(shown, panels, strict=True):
        alone = [{"k": row["k"], **row["alone"]} for row in arms[name]["alone_on_less"] or ()]
        beside = plain["frontier"] if arms[name]["included"] == plain["included"] else []
        curves = (beside, [] if arms[name] is plain else arms[name]["frontier"], alone)
        series = [each._replace(points=points) for each, points in zip(key, curves, strict=False)]
        drawing.draw_frontiers(axes, series, t.key, drawing.ks_of(arms.values()), ticks=6)
        axes.set_title(short(name, 20 if len(shown) <= 16 else 15), loc="left", fontweight="bold")
    drawing.share_scale(panels)
    caption = (
        f"Each arm's frontier, with run-clustered 95% intervals, beside that of “{summary['plain_arm']}” "
        "where both are over the same languages."
    )
    yield drawing.save(figure, "arms", f"{caption} {held_out_note(summary)}")


def _controls(summary: Record) -> Iterator[Drawn]:
    arms, t = words.compared_arms(summary), terms(summary)
    declines = {name: arm["versus_plain"]["decline"] for name, arm in arms.items() if arm["versus_plain"]}
    declines = dict([(name, decline) for name, decline in declines.items() if decline][:MOST_PANELS])
    if len(declines) < 2:
        return
    labels = [short(name) for name in declines]
    left, height = drawing.text_inches(labels) + 0.2, 0.22 * len(declines)
    width = (PAGE - left - 0.35) / 2
    figure = Figure((PAGE, height + 0.5))
    sides = {
        f"Difference in {t.decline} (negative: a milder curse)": list(declines.values()),
        f"Difference in {t.label} at high k": [decline["gain_at_high_k"] for decline in declines.values()],
    }
    for index, (title, tests) in enumerate(sides.items()):
        axes = drawing.place(figure, left + index * (width + 0.25), 0.42, width, height)
        drawing.draw_intervals(axes, tests, "difference", [test["low"] is not None for test in tests])
        axes.set_xlabel(title)
        axes.set_yticks(range(len(labels)), labels if index == 0 else [""] * len(labels))
    caption = f"Each arm minus “{summary['plain_arm']}”, with 95% intervals."
    if any(decline["low"] is None for decline in declines.values()):
        caption += " An open circle has too few runs for an interval."
    yield drawing.save(figure, "controls", f"{caption} {held_out_note(summary)}")


def _learning_curves(summary: Record) -> Iterator[Drawn]:
    arm, t = plain_arm(summary), terms(summary)
    curves = summary["learning_curves"]
    if not curves:
        return
    # From dark to light as k grows, which also reads in grey.
    colours = [mpl.colors.to_hex(c) for c in mpl.colormaps["viridis"](np.linspace(0, 0.85, len(curves)))]
    key = [Series(f"k = {curve['k']}", [], (c, "", "-")) for curve, c in zip(curves, colours, strict=True)]
    sides = {"dev": f"Mean dev {t.label}", "loss": "Training loss"}
    if all(point["loss"] is None for curve in curves for point in curve["points"]):
        del sides["loss"]
    figure = Figure((PAGE, 2.45 + 0.16 * (len(key) > 6) + 0.16))
    drawing.legend(figure, key, 6)
    width = PAGE / len(sides) - 0.75
    for index, (side, label) in enumerate(sides.items()):
        axes = drawing.place(figure, 0.6 + index * (width + 0.75), 0.38, width, 1.95)
        values = [np.array([point[side] for point in curve["points"]], float) for curve in curves]
        for curve, colour, value in zip(curves, colours, values, strict=True):
            axes.plot(
                [point["step"] for point in curve["points"]], value, color=colour, marker="o", markersize=1.5
            )
        # An untrained model's ERR can be far below zero, and would flatten all the rest.
        best = max(np.nanmax(value, initial=-np.inf) for value in values)
        if side == "dev" and words.scale(summary).reduction and best > 0:
            axes.set_ylim(max(axes.get_ylim()[0], -max(best, 0.2)), best + 0.05)
        axes.set(xlabel="Step", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    caption = (
        f"Learning curves of arm “{summary['plain_arm']}”, from "
        f"{words.count(sum(c['runs'] for c in curves), 'run')} of {arm['runs']:,}. A run that stopped keeps "
        "its last values, and a curve ends when most have stopped."
    )
    yield drawing.save(figure, "learning_curves", caption)


def _errors(summary: Record) -> Iterator[Drawn]:
    errors = plain_arm(summary)["errors"]
    if not errors or len(errors) < 2:
        return
    key = [Series(label, [], look(index)) for index, label in enumerate(MISTAKES.values())]
    figure, panels = drawing.panels(len(WORDS), key, "errors")
    for among, axes in zip(WORDS, panels, strict=True):
        points = [{"k": at["k"], **at[among]} for at in errors]
        for kind, series in zip(MISTAKES, key, strict=True):
            drawing.draw_frontiers(axes, [series._replace(points=points)], kind, [p["k"] for p in points], 12)
        axes.set_title(f"{capital(among)} words", loc="left", fontweight="bold")
    drawing.share_scale(panels)
    caption = (
        f"Test errors by kind, {words.errors_unit(summary)}, and averaged over languages. A word is seen if "
        "the run trained on it, in any language, so more words are seen as k grows."
    )
    yield drawing.save(figure, "errors", f"{caption} {held_out_note(summary)}")


ALL = (_arms, _controls, _learning_curves, _errors)
