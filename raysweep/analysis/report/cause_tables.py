"""The tables of causes and partners, and the long tables that hold every arm."""

from collections.abc import Iterator
from typing import Any

from raysweep.analysis.describe import err_at
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.formats import Column, Table, interval
from raysweep.analysis.report.tables import ARM, LANGUAGE, K, language_cells
from raysweep.analysis.report.words import held_out_note, plain_arm

MOST_PAIRS = 24  # in print; the long table has them all
MOST_READINGS = 5


def controls(summary: Record) -> Table:
    arms = {name: arm for name, arm in words.compared_arms(summary).items() if arm["versus_plain"]}
    rows = []
    for name, arm in arms.items():
        if decline := arm["versus_plain"]["decline"]:
            what = [
                name,
                words.settings(arm["changes"]) or None,
                ", ".join(arm["remedies"]) or None,
                arm["versus_plain"]["paired"],
            ]
            declines = [interval(decline[side], "decline") for side in ("arm", "plain")]
            test = [interval(decline, "difference"), decline["p"], decline["p_holm"]]
            rows.append([*what, *declines, *test, interval(decline["gain_at_high_k"], "difference")])
    columns = [
        ARM,
        Column("change", "Change" if any(arm["changes"] for arm in arms.values()) else ""),
        Column("remedies", ""),
        Column("paired", ""),
        Column("decline", "Its decline", "interval"),
        Column("plain_decline", "Plain decline", "interval"),
        Column("difference", "Difference", "signed interval"),
        Column("p", "", "p"),
        Column("p_holm", "Holm p", "p"),
        Column("gain_at_high_k", "ERR gain at high k", "signed interval"),
    ]
    caption = (
        f"Each arm's decline against that of “{summary['plain_arm']}”, on the runs that they share, with "
        "95% intervals. A negative difference is a milder curse. The test is two-sided and adjusted for the "
        "number of arms."
    )
    if unpaired := [f"“{row[0]}”" for row in rows if not row[3]]:
        caption += f" Too few runs match for {words.listing(unpaired)}, so that comparison is unpaired."
    return Table("controls", f"{caption} {held_out_note(summary)}", columns, rows)


def less_data(summary: Record) -> Table:
    rows = [
        [
            *(name, row["k"], row["tokens_each"]),
            *(interval(row[side], "err") for side in ("together", "alone")),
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
        "Is a fixed budget's fall just less data per language? Mean test ERR of k languages that share the "
        "budget, and of each language alone on its share, with 95% intervals."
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
    caption = "The share of runs that reached the step cap with their best dev score in its last eighth."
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
    caption = f"{which} that pass false-discovery control at 5%, with unadjusted 95% intervals."
    return Table("partners", f"{caption} {held_out_note(summary, marked=True)}", columns, rows)


def best_subsets(summary: Record) -> Table:
    rows = [
        [
            *language_cells(summary, code),
            *("+".join(best["subset"]), best["runs"], best["dev_err"], best["test_err"]),
            err_at(language["frontier"], 1),
        ]
        for code, language in plain_arm(summary)["languages"].items()
        if (best := language["best_subset"])
    ]
    columns = [
        *LANGUAGE,
        Column("subset", "Best subset"),
        Column("runs", "Runs", "count"),
        Column("dev_err", "Dev ERR", "err"),
        Column("test_err", "Test ERR", "err"),
        Column("test_err_alone", "Test ERR alone", "err"),
    ]
    caption = (
        "Each language's best measured subset, chosen on dev and reported on test. The dev score is "
        "flattered by the choice; the test score is not."
    )
    return Table("best_subsets", f"{caption} {held_out_note(summary, marked=True)}", columns, rows)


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
        }
        for table, part in parts.items():
            records.setdefault(table, []).extend({"arm": name, **record} for record in part or ())
    for table, rows in records.items():
        if rows:
            yield Table(table, "", [Column(key, "") for key in rows[0]], [list(row.values()) for row in rows])
