"""The tables of what to train, and of the settings that were chosen on dev."""

from typing import Any

from raysweep.analysis.describe import point_at, score_at
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.formats import Column, Table, interval
from raysweep.analysis.report.tables import ARM, LANGUAGE, K, language_cells
from raysweep.analysis.report.words import held_out_note, plain_arm, terms

MOST_COLUMNS = 17  # languages that fit across a page
RUNS = Column("runs", "Runs", "count")


def recommendations(summary: Record) -> Table:
    t, rows = terms(summary), []
    for name, arm in summary["arms"].items():
        for code, language in arm["languages"].items():
            if advice := language["recommendation"]:
                candidate = advice["candidate"]
                verdict = [
                    f"company: {advice['evidence']}" if advice["evidence"] else "alone",
                    "+".join(candidate["subset"]),
                ]
                scores = [
                    interval(candidate, "gain"),
                    candidate["runs"],
                    candidate["test"],
                    advice["alone"]["test"],
                ]
                rows.append([name, *language_cells(summary, code), *verdict, *scores])
    columns = [
        Column("arm", "Arm" if len({row[0] for row in rows}) > 1 else ""),
        *LANGUAGE,
        Column("advice", "Advice"),
        Column("candidate", "Most promising company"),
        Column("dev_gain", "Its gain on dev", "signed interval"),
        RUNS,
        Column(f"test_{t.key}", f"Its test {t.label}", "score"),
        Column(f"test_{t.key}_alone", f"Test {t.label} alone", "score"),
    ]
    caption = (
        "What to train for each language, chosen on dev with luck discounted. A positive gain is an "
        "improvement on training alone. The evidence is clear if the 95% interval is above zero, and likely "
        "if most of it is and one of the partners is clearly better than the typical one."
    )
    return Table("recommendations", f"{caption} {held_out_note(summary, marked=True)}", columns, rows)


def best_subsets(summary: Record) -> Table:
    t = terms(summary)
    rows = [
        [
            *language_cells(summary, code),
            *("+".join(best["subset"]), best["runs"], best[f"dev_{t.key}"], best[f"test_{t.key}"]),
            score_at(language["frontier"], 1, t.key),
        ]
        for code, language in plain_arm(summary)["languages"].items()
        if (best := language["best_subset"])
        and sum(point["runs"] for point in language["frontier"]) > best["runs"]
    ]
    columns = [
        *LANGUAGE,
        Column("subset", "Best subset"),
        RUNS,
        Column(f"dev_{t.key}", f"Dev {t.label}", "score"),
        Column(f"test_{t.key}", f"Test {t.label}", "score"),
        Column(f"test_{t.key}_alone", f"Test {t.label} alone", "score"),
    ]
    caption = (
        "Each language's subset with the best measured dev score. That picks lucky runs: the test score is "
        "fair to those very models, but training the subset again may not repeat it."
    )
    return Table("best_subsets", f"{caption} {held_out_note(summary, marked=True)}", columns, rows)


def groups(summary: Record) -> Table:
    arm, t = plain_arm(summary), terms(summary)
    rows = [
        [
            group["models"],
            group["dev"],
            group["test"],
            "; ".join(map(_serving, group["subsets"], group["serves"])),
        ]
        for group in arm["groups"] or ()
        if len(group["subsets"]) == group["models"] and not words.has_one_subset(summary)
    ]
    columns = [
        Column("models", "Models", "count"),
        Column(f"dev_{t.key}", f"Dev {t.label}", "score"),
        Column(f"test_{t.key}", f"Test {t.label}", "score"),
        Column("subsets", "Languages served (and the other languages trained on)"),
    ]
    caption = (
        "For each number of models, the trained subsets with the best "
        f"{words.mean_score(summary, arm['included'], 'dev')}, each language going to one of them. More "
        "models than the last row's are no better on dev."
    )
    return Table("groups", f"{caption} {held_out_note(summary)}", columns, rows)


def _serving(subset: list[str], served: list[str]) -> str:
    others = [code for code in subset if code not in served]
    return "+".join(served) + (f" ({'+'.join(others)})" if others else "")


def subsets(summary: Record) -> Table:
    arm = plain_arm(summary)
    codes = list(arm["languages"])
    rows = [
        ["+".join(each["subset"]), each["runs"], *map(each["test"].get, codes)]
        for each in arm["subsets"] or ()
    ]
    columns = [Column("subset", "Subset"), RUNS]
    columns += [Column(code, words.language_label(summary, code), "score") for code in codes]
    caption = f"Each subset's mean test {terms(summary).label}. {held_out_note(summary, marked=True)}"
    return Table("subsets", caption, columns, rows if len(rows) > 1 and len(codes) <= MOST_COLUMNS else [])


def tuned(summary: Record) -> Table:
    t = terms(summary)
    rows = [
        [name, choice["k"], *_choice(choice), interval(point_at(arm["frontier"], choice["k"]), t.key)]
        for name, arm in summary["arms"].items()
        for choice in arm["tuned"] or ()
    ]
    columns = [ARM, K, *_CHOICE, Column(t.key, f"Test {t.label}", "interval")]
    caption = "The settings chosen for each k, and the mean test score of the runs that then used them."
    ranges = [
        f"{key} {kind} {listed}"
        for arm in summary["arms"].values()
        for key, distribution in arm["ranges"].items()
        for kind, listed in distribution.items()
    ]
    caption += f" Searched: {'; '.join(dict.fromkeys(ranges))}." * bool(ranges)
    return Table("tuned", f"{caption} {held_out_note(summary)}", columns, rows)


def grids(summary: Record) -> Table:
    t = terms(summary)
    rows = [
        [name, point["k"], *_choice(point), point["among"], point["dev"], interval(point, t.key)]
        for name, grid in summary["grids"].items()
        for point in (grid["best_on_dev"]["frontier"] if grid["best_on_dev"] else ())
    ]
    columns = [Column("grid", "Grid"), K, *_CHOICE, Column("among", "Points", "count")]
    columns += [
        Column(f"dev_{t.key}", f"Dev {t.label}", "score"),
        Column(t.key, f"Test {t.label}", "interval"),
    ]
    caption = (
        f"Each grid's point with the best mean dev {t.label} at each k. A run's luck shows on test as well "
        f"as on dev, so among near-equal points the choice flatters test {t.label} a little. The 95% "
        "intervals allow for that."
    )
    return Table("grids", f"{caption} {held_out_note(summary)}", columns, rows)


_CHOICE = (Column("settings", "Chosen"), Column("at_edge", "At an edge"))


def _choice(choice: Record) -> list[Any]:
    edges = ", ".join(f"{key} ({end})" for key, end in choice["at_edge"].items())
    return [words.choice(choice), edges or None]
