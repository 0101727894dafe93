"""The tables of causes and partners, and the long tables that hold every arm."""

from collections.abc import Iterator
from typing import Any

from raysweep.analysis.diagnosis import MISTAKES, WORDS
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.formats import Column, Table, interval
from raysweep.analysis.report.tables import ARM, LANGUAGE, K, language_cells
from raysweep.analysis.report.words import capital, held_out_note, plain_arm, terms

MOST_PAIRS = 24  # in print; the long table has them all
MOST_READINGS = 5


def controls(summary: Record) -> Table:
    arms = {name: arm for name, arm in words.compared_arms(summary).items() if arm["versus_plain"]}
    t, rows = terms(summary), []
    for name, arm in arms.items():
        comparison = arm["versus_plain"]
        decline = comparison["decline"] or {}
        what = [name, words.settings(arm["changes"]) or None, ", ".join(arm["remedies"]) or None]
        declines = [interval(decline.get(side), "decline") for side in ("arm", "plain")]
        test = [interval(comparison["decline"], "difference"), decline.get("p"), decline.get("p_holm")]
        levels = [
            interval(each, "difference") for each in (decline.get("gain_at_high_k"), comparison["overall"])
        ]
        rows.append([*what, comparison["paired"], *declines, *test, *levels])
    columns = [
        ARM,
        Column("change", "Change" if any(arm["changes"] for arm in arms.values()) else ""),
        Column("remedies", ""),
        Column("paired", ""),
        Column("decline", f"Its {t.decline}", "interval"),
        Column("plain_decline", f"Plain {t.decline}", "interval"),
        Column("difference", "Difference", "signed interval"),
        Column("p", "", "p"),
        Column("p_holm", "Holm p", "p"),
        Column("gain_at_high_k", f"{capital(t.label)}, high k", "signed interval"),
        Column("gain_overall", f"{capital(t.label)}, all k", "signed interval"),
    ]
    caption = (
        f"Each arm's {t.decline} against that of “{summary['plain_arm']}”, on the runs that they share, with "
        "95% intervals. A negative difference is a milder curse. The test is two-sided and adjusted for the "
        f"number of arms. The last two columns are the arm's mean {t.label} minus the plain arm's."
    )
    if not any(arm["versus_plain"]["decline"] for arm in arms.values()):
        columns[4:-1] = [column._replace(title="") for column in columns[4:-1]]
        caption = (
            f"Each arm's mean test {t.label} minus that of “{summary['plain_arm']}”, with 95% intervals."
        )
    if unpaired := [f"“{row[0]}”" for row in rows if not row[3]]:
        caption += f" Too few runs match for {words.listing(unpaired)}, so that comparison is unpaired."
    return Table("controls", f"{caption} {held_out_note(summary)}", columns, rows)


def less_data(summary: Record) -> Table:
    t = terms(summary)
    rows = [
        [
            *(name, row["k"], row["tokens_each"]),
            *(interval(row[side], t.key) for side in ("together", "alone")),
            *(interval(row, "difference"), row["p"]),
        ]
        for name, arm in summary["arms"].items()
        for row in arm["alone_on_less"] or ()
    ]
    columns = [
        ARM,
        K,
        Column("tokens_each", "Tokens each", "count"),
        Column("together", "Together", "interval"),
        Column("alone", "Alone", "interval"),
        Column("sharing", "Effect of sharing", "signed interval"),
        Column("p", "p", "p"),
    ]
    caption = (
        f"Is a fixed budget's {t.decline} just less data per language? Mean test {t.label} of k languages "
        "that share the budget, and of each language alone on its share, with 95% intervals."
    )
    return Table("less_data", f"{caption} {held_out_note(summary)}", columns, rows)


def conflicts(summary: Record) -> Table:
    rows = []
    for conflict in summary["lookup"]["conflicts"] if summary["lookup"] else ():
        by_gold: dict[str, list[str]] = {}
        for reading in conflict["readings"]:
            by_gold.setdefault(reading["gold"], []).append(f"{reading['language']} {reading['tokens']:,}")
        readings = [
            f"{gold or '(merged)'} ({', '.join(users[:3])}{', ...' if users[3:] else ''})"
            for gold, users in list(by_gold.items())[:MOST_READINGS]
        ]
        rows.append([conflict["word"], conflict["tokens_lost"], "; ".join(readings)])
    columns = [
        Column("word", "Word"),
        Column("tokens_lost", "Tokens lost", "count"),
        Column("readings", "Normalized as (language and tokens)"),
    ]
    caption = (
        "The most conflicting words, by the training tokens that each language's own lookup table gets "
        "right and one table for all languages does not."
    )
    return Table("conflicts", caption, columns, rows)


def step_cap(summary: Record) -> Table:
    arms = {
        name: arm["still_improving"]
        for name, arm in words.compared_arms(summary).items()
        if arm["still_improving"]
    }
    shares = {name: {at["k"]: at["share"] for at in improving["by_k"]} for name, improving in arms.items()}
    ks = sorted({k for by_k in shares.values() for k in by_k})
    columns = [Column("k", "k", "shown")]
    columns += [Column(name, words.arm_label(summary, name), "percent") for name in arms]
    rows: list[list[Any]] = [[k, *(by_k.get(k) for by_k in shares.values())] for k in ks]
    rows += [["all", *(improving["share"] for improving in arms.values())]] if arms else []
    caption = (
        "The share of runs that reached the step cap with their best dev score in its last eighth. Under a "
        "rate that falls to zero, nearly all do."
    )
    return Table("step_cap", caption, columns, rows)


def partners(summary: Record) -> Table:
    found = [effect for effect in plain_arm(summary)["partners"] or () if words.significant(effect["q"])]
    found.sort(key=lambda effect: -abs(effect["effect"]))
    rows = [
        [
            *language_cells(summary, effect["target"]),
            effect["partner"],
            interval(effect, "effect"),
            effect["q"],
        ]
        for effect in found[:MOST_PAIRS]
    ]
    columns = [
        *LANGUAGE,
        Column("partner", "Partner"),
        Column("effect", "Effect", "signed interval"),
        Column("q", "q", "p"),
    ]
    which = (
        "The partner effects"
        if len(found) <= MOST_PAIRS
        else f"The {MOST_PAIRS} largest of {len(found)} effects"
    )
    caption = (
        f"{which} on test {terms(summary).label}, against the average partner, that pass false-discovery "
        "control at 5%. The 95% intervals are unadjusted."
    )
    return Table("partners", f"{caption} {held_out_note(summary, marked=True)}", columns, rows)


def errors(summary: Record) -> Table:
    arm, t = plain_arm(summary), terms(summary)
    kinds = {(among, kind): f"{label}, {among}" for kind, label in MISTAKES.items() for among in WORDS}
    columns = [K, Column("runs", "Runs", "count")]
    columns += [Column(f"{among}_{kind}", capital(label), "score") for (among, kind), label in kinds.items()]
    rows = [[at["k"], at["runs"], *(at[among][kind] for among, kind in kinds)] for at in arm["errors"] or ()]
    caption = (
        f"Test errors by kind, {words.errors_unit(summary)}, and averaged over languages. A row adds up to "
    )
    caption += f"{t.label}." if t.sign < 0 else f"1 − {t.label}."
    caption += " A word is seen if the run trained on it, in any language."
    return Table("errors", f"{caption} {held_out_note(summary)}", columns, rows)


def zero_shot(summary: Record) -> Table:
    t = terms(summary)
    rows = [
        [name, point["k"], point["runs"], len(each["included"]), interval(point, t.key)]
        for name, each in words.zero_shot_arms(summary).items()
        for point in each["frontier"]
    ]
    columns = [ARM, K, Column("runs", "Runs", "count"), Column("languages", "Lang.", "count")]
    columns.append(Column(t.key, f"Zero-shot {t.label}", "interval"))
    caption = f"Mean test {t.label} on languages outside a model's subset, with run-clustered 95% intervals."
    return Table("zero_shot", f"{caption} {held_out_note(summary)}", columns, rows)


def long_tables(summary: Record) -> Iterator[Table]:
    """For further analysis rather than for print."""
    records: dict[str, list[Record]] = {}
    for name, arm in summary["arms"].items():
        by_language = [
            {"language": code, "test_source": summary["data"][code]["test_source"], **point}
            for code, language in arm["languages"].items()
            for point in language["frontier"]
        ]
        parts = {
            "all_frontiers": [
                point | {"missing_languages": " ".join(point["missing_languages"])}
                for point in arm["frontier"]
            ],
            "all_language_frontiers": by_language,
            "all_differences": arm["versus_plain"] and arm["versus_plain"]["by_k"],
            "all_partners": arm["partners"],
            "all_shapley": arm["shapley"],
            "all_transfer": arm["zero_shot"] and arm["zero_shot"]["transfer"],
            "all_zero_shot": [
                {"language": code, **point}
                for code, points in (arm["zero_shot"]["languages"].items() if arm["zero_shot"] else ())
                for point in points
            ],
            "all_learning_curves": [
                {"k": curve["k"], **point}
                for curve in summary["learning_curves"] or ()
                if arm["role"] == "plain"
                for point in curve["points"]
            ],
        }
        for table, part in parts.items():
            records.setdefault(table, []).extend({"arm": name, **record} for record in part or ())
    for table, rows in records.items():
        if rows:
            yield Table(table, "", [Column(key, "") for key in rows[0]], [list(row.values()) for row in rows])
