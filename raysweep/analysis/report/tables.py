"""The tables of the frontier, the languages and the comparison with the paper."""

from collections.abc import Iterator
from typing import Any

from raysweep.analysis.describe import err_at
from raysweep.analysis.estimate import Record
from raysweep.analysis.published import LARGEST_K
from raysweep.analysis.report import words
from raysweep.analysis.report.findings import PREDICTORS
from raysweep.analysis.report.formats import Column, Table, interval
from raysweep.analysis.report.words import count, held_out_note, listing, number, percent, plain_arm

ARM = Column("arm", "Arm")
K = Column("k", "k", "count")
# Print marks a held-out test beside the code; the CSV keeps the code clean, and says so in a column.
LANGUAGE = (Column("", "Language"), Column("language", ""), Column("test_source", ""))


def language_cells(summary: Record, code: str) -> list[Any]:
    return [words.language_label(summary, code), code, summary["data"][code]["test_source"]]


def frontier(summary: Record, brief: bool = False) -> Table:
    plain = plain_arm(summary)
    series = {}
    for name, arm in words.featured_arms(summary).items():
        label = words.arm_label(summary, name)
        series[Column(name, label, "interval")] = arm["frontier"]
        if arm is plain and arm["excluded"] and not brief:
            over_all = Column(f"{name}_all_languages", f"{label}, all languages", "interval")
            series[over_all] = arm["all_languages"]["frontier"]
    cells = {
        column: {point["k"]: interval(point, "err") for point in points} for column, points in series.items()
    }
    if summary["lookup"]:
        cells[Column("lookup_table", "lookup", "err")] = {
            p["k"]: p["err"] for p in summary["lookup"]["frontier"]
        }
    ks = sorted({point["k"] for points in series.values() for point in points})
    caption = (
        f"Mean test ERR over {count(len(plain['included']), 'language')}, with run-clustered 95% intervals."
    )
    rows = [[k, *(by_k.get(k) for by_k in cells.values())] for k in ks]
    return Table("frontier", f"{caption} {held_out_note(summary)}", [K, *cells], rows)


def curse(summary: Record) -> Table:
    rows = []
    for name, arm in words.compared_arms(summary).items():
        for over in (arm, arm["all_languages"]) if arm["excluded"] else (arm,):
            test, peak = over["curse"], over["peak"] or {}
            drop = peak.get("drop")
            languages = (
                len(arm["included"]) if over is arm else len(arm["languages"]) - len(arm["without_err"])
            )
            tests = [interval(test, "decline"), test["p"], test.get("in_general", {}).get("p")]
            peaks = [peak.get("k"), peak.get("plausible_k"), interval(drop, "err"), drop and drop["relative"]]
            rows.append([name, languages, *tests, *peaks, over["mean_best_k"]])
    columns = [
        ARM,
        Column("languages", "Lang.", "count"),
        Column("decline", "Decline", "interval"),
        Column("p", "p, these", "p"),
        Column("p_in_general", "p, general", "p"),
        Column("peak_k", "Peak k", "count"),
        Column("plausible_k", "Plausible", "ks"),
        Column("drop", "Drop from peak", "interval"),
        Column("relative_drop", "Share", "percent"),
        Column("mean_best_k", "Mean k*", "tenths"),
    ]
    caption = (
        "The curse test. The decline is mean ERR over the lowest third of the values of k minus the highest "
        "third, tested one-sided for these languages and for languages in general. The drop is from the peak "
        "to the largest k. Brackets are 95% intervals."
    )
    return Table("curse", f"{caption} {held_out_note(summary)}", columns, rows)


def languages(summary: Record) -> Table:
    arm = plain_arm(summary)
    first, last = arm["frontier"][0]["k"], arm["frontier"][-1]["k"]
    rows = []
    for code, language in arm["languages"].items():
        points, peak = language["frontier"], language["peak"] or {}
        best = [language["best_k"], language["best_k_test"], peak.get("plausible_k")]
        errs = [err_at(points, k) for k in (first, language["best_k"], last)]
        changed = summary["data"][code]["test_changed"]
        rows.append(
            [*language_cells(summary, code), changed, *best, *errs, interval(peak.get("drop"), "err")]
        )
    on_dev = any(language["best_k_chosen_on"] == "dev" for language in arm["languages"].values())
    columns = [
        *LANGUAGE,
        Column("test_changed", "Changed" if any(row[3] is not None for row in rows) else "", "count"),
        Column("best_k", "k*", "count"),
        Column("best_k_test", "k* on test" if on_dev else "", "count"),
        Column("plausible_k", "Plausible", "ks"),
        Column("err_smallest_k", f"ERR, k = {first}", "err"),
        Column("err_best_k", "ERR, k*", "err"),
        Column("err_largest_k", f"ERR, k = {last}", "err"),
        Column("drop", "Drop from peak", "interval"),
    ]
    caption = (
        f"Each language's test ERR in arm “{summary['plain_arm']}”. k* is chosen on "
        f"{'dev' if on_dev else 'test'}. A k is plausible as the test peak if no other k is significantly "
        "better. The drop is from the test peak to the largest k, with its 95% interval."
    )
    if columns[3].title:
        caption += " Changed counts the test words that need normalizing."
    return Table("languages", f"{caption} {held_out_note(summary, marked=True)}", columns, rows)


def data(summary: Record) -> Table:
    facts = [
        Column("train_tokens", "Training tokens", "count"),
        Column("train_share_changed", "Changed", "percent tenths"),
        Column("test_tokens", "Test tokens", "count"),
        Column("test_changed", "Changed test words", "count"),
        Column("uriel_code", "In URIEL"),
        Column("isolation", "Isolation", "err"),
    ]
    stated = {}
    for code, language in summary["data"].items():
        share = (
            None
            if language["train_changed"] is None
            else language["train_changed"] / max(language["train_tokens"], 1)
        )
        stated[code] = language | {"train_share_changed": share}
    facts = [
        column for column in facts if any(language[column.key] is not None for language in stated.values())
    ]
    rows = [
        [*language_cells(summary, code), *(stated[code][column.key] for column in facts)] for code in stated
    ]
    caption = f"The languages. {held_out_note(summary, marked=True)}"
    return Table("data", caption, [*LANGUAGE, *facts], rows if facts else [])


def typology(summary: Record) -> Table:
    arm = plain_arm(summary)
    rows = []
    for over in (arm, arm["all_languages"]) if arm["excluded"] else (arm,):
        for key, c in over["typology"].items():
            if c["r"] is None:
                continue
            without = [rest["r"] for rest in c["leave_one_out"].values() if rest["r"] is not None]
            tests = [c["n"], c["r"], c["p_permutation"], c["spearman"]]
            extremes = [min(without, default=None), max(without, default=None)]
            name = PREDICTORS[key]
            rows.append([name[0].upper() + name[1:], *tests, *extremes, ", ".join(c["hinges_on"]) or None])
    columns = [
        Column("predictor", "k* against"),
        Column("languages", "Lang.", "count"),
        Column("r", "Pearson r", "r"),
        Column("p_permutation", "p", "p"),
        Column("spearman", "Spearman", "r"),
        Column("lowest_r_without_one", "Lowest r", "r"),
        Column("highest_r_without_one", "Highest r", "r"),
        Column("hinges_on", "Verdict changes without"),
    ]
    caption = (
        f"Correlations with k* in arm “{summary['plain_arm']}”, with two-sided permutation p-values. The "
        "lowest and highest r come from leaving out one language at a time."
    )
    return Table("typology", caption, columns, rows)


_PUBLISHED = {
    "err_alone": ("ERR, k = 1", number),
    "peak_k": ("Peak k", lambda k: number(k, 0)),
    "err_peak": ("ERR at the peak", number),
    "err_twelve": ("ERR, k = 12", number),
    "relative_drop": ("Drop from peak to k = 12", percent),
    "mean_best_k": ("Mean k*", lambda k: number(k, 1)),
    **{f"r_{key}": (f"r of k* with {name}", lambda r: number(r, 2)) for key, name in PREDICTORS.items()},
}


def published(summary: Record) -> Iterator[Table]:
    beside = summary["published"]
    if beside is None:
        return
    stated = any(facts["test_source"] for facts in summary["data"].values())
    unstated = "" if stated else "The table does not say whether its test sets are the official ones."
    rows = []
    for budget in ("growing", "fixed"):
        for key, theirs in beside[budget]["published"].items() if beside[budget] else ():
            (title, show), ours = _PUBLISHED[key], beside[budget]["ours"][key]
            rows.append([budget, beside[budget]["arm"], title, show(theirs), show(ours), theirs, ours])
    columns = [Column("budget", "Training data"), Column("arm", ""), Column("measure", "Measure")]
    columns += [
        Column("", "Published", "shown"),
        Column("", "Here", "shown"),
        Column("published", ""),
        Column("here", ""),
    ]
    arms = [words.quoted(beside[budget]["arm"]) for budget in ("growing", "fixed") if beside[budget]]
    caption = (
        f"Rahbar's values (arXiv:2609.00329) beside those of {listing(arms)}, over the paper's ten languages "
        f"({', '.join(beside['languages'])}), with k* chosen on test."
    )
    if len(summary["data"]) != LARGEST_K:
        caption += f" Partners here are drawn from {len(summary['data'])} languages, there from {LARGEST_K}."
    yield Table("published", f"{caption} {held_out_note(summary)}{unstated}", columns, rows)

    measures = {"best_k": "k*", "err_alone": "k = 1", "err_peak": "At k*", "err_twelve": "k = 12"}
    columns = [
        Column(f"{key}_{side}", f"{title}, {side}", "count" if key == "best_k" else "err")
        for key, title in measures.items()
        for side in ("paper", "here")
    ]
    rows = [
        [
            *language_cells(summary, code),
            *(sides[side][key] for key in measures for side in ("published", "ours")),
        ]
        for code, sides in beside["by_language"].items()
    ]
    caption = f"Each language's k* and test ERR, in the paper and in arm “{beside['growing']['arm']}”."
    caption += f" {held_out_note(summary, marked=True)}{unstated}"
    yield Table("published_languages", caption, [*LANGUAGE, *columns], rows)
