"""The tables of the frontier, the languages and the comparison with the paper."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from raysweep.analysis.describe import point_at, score_at
from raysweep.analysis.estimate import Record
from raysweep.analysis.published import LARGEST_K
from raysweep.analysis.report import words
from raysweep.analysis.report.formats import Column, Table, interval
from raysweep.analysis.report.words import capital, held_out_note, listing, number, percent, plain_arm, terms

ARM = Column("arm", "Arm")
K = Column("k", "k", "count")
# Print marks a held-out test beside the code; the CSV keeps the code clean, and says so in a column.
LANGUAGE = (Column("", "Language"), Column("language", ""), Column("test_source", ""))


def language_cells(summary: Record, code: str) -> list[Any]:
    return [words.language_label(summary, code), code, summary["data"][code]["test_source"]]


def frontier(summary: Record, brief: bool = False) -> Table:
    plain, t = plain_arm(summary), terms(summary)
    series = {}
    for name, arm in words.featured_arms(summary).items():
        label = words.arm_label(summary, name)
        series[Column(name, label, "interval")] = arm["frontier"]
        if arm is plain and arm["excluded"] and not brief:
            over_all = Column(f"{name}_all_languages", f"{label}, all languages", "interval")
            series[over_all] = arm["all_languages"]["frontier"]
    cells = {
        column: {point["k"]: interval(point, t.key) for point in points} for column, points in series.items()
    }
    if lookup := words.baseline(summary):
        cells[Column("lookup_table", "lookup", "score")] = {p["k"]: p[t.key] for p in lookup["frontier"]}
    ks = sorted({point["k"] for points in series.values() for point in points})
    intervals = any(point["low"] is not None for points in series.values() for point in points)
    caption = capital(words.mean_score(summary, plain["included"]))
    caption += ", with run-clustered 95% intervals." if intervals else "."
    rows = [[k, *(by_k.get(k) for by_k in cells.values())] for k in ks]
    return Table("frontier", f"{caption} {held_out_note(summary)}", [K, *cells], rows)


def scores(summary: Record) -> Table:
    """Where there is one k, and so no frontier."""
    plain, lookup, t = plain_arm(summary), words.baseline(summary), terms(summary)
    k = plain["frontier"][0]["k"]
    arms = {name: arm for name, arm in words.featured_arms(summary).items() if point_at(arm["frontier"], k)}
    columns = [*LANGUAGE, *(Column(name, words.arm_label(summary, name), "interval") for name in arms)]
    if lookup:
        columns.append(Column("own_lookup_table", "own table", "score"))
        columns.append(Column("pooled_lookup_table", "pooled table" if k > 1 else "", "score"))

    def cells(frontiers: Iterable[Sequence[Record]], table: Record | None) -> list[Any]:
        tables = [table["own"], table["frontier"][0][t.key]] if table else []
        return [*(interval(point_at(frontier, k), t.key) for frontier in frontiers), *tables]

    rows = [
        language_cells(summary, code)
        + cells(
            (arm["languages"][code]["frontier"] for arm in arms.values()),
            lookup and lookup["languages"][code],
        )
        for code in plain["included"]
    ]
    if len(rows) > 1:
        rows.append(["mean", "mean", None, *cells((arm["frontier"] for arm in arms.values()), lookup)])
    caption = f"Each language's test {t.label} at k = {k}"
    caption += ", beside the lookup table's." if lookup else "."
    if any(cell and cell[1] is not None for row in rows for cell in row[3 : 3 + len(arms)]):
        caption += " Brackets are 95% intervals."
    caption += f" {held_out_note(summary, marked=True)}"
    return Table("scores", caption, columns, rows if words.has_one_k(summary) else [])


def curse(summary: Record) -> Table:
    t, rows = terms(summary), []
    for name, arm in words.compared_arms(summary).items():
        for over in (arm, arm["all_languages"]) if arm["excluded"] else (arm,):
            if len(over["frontier"]) < 2:
                continue
            test, peak = over["curse"], over["peak"] or {}
            drop = peak.get("drop")
            languages = (
                len(arm["included"]) if over is arm else len(arm["languages"]) - len(arm[f"without_{t.key}"])
            )
            tests = [interval(test, "decline"), test["p"], test.get("in_general", {}).get("p")]
            peaks = [
                peak.get("k"),
                peak.get("plausible_k"),
                interval(drop, t.key),
                drop and words.share_of_peak(drop["relative"]),
            ]
            rows.append([name, languages, *tests, *peaks, over["mean_best_k"]])
    columns = [
        ARM,
        Column("languages", "Lang.", "count"),
        Column("decline", capital(t.decline), "interval"),
        Column("p", "p, these", "p"),
        Column("p_in_general", "p, general", "p"),
        Column("peak_k", f"{capital(t.peak)} k", "count"),
        Column("plausible_k", "Plausible", "ks"),
        Column("drop", f"{capital(t.drop)} from {t.peak}", "interval"),
        Column("relative_drop", "Share", "percent"),
        Column("mean_best_k", "Mean k*", "tenths"),
    ]
    caption = (
        f"The curse test. The {t.decline} is how much worse mean {t.label} is over the highest third of the "
        "values of k than over the lowest, tested one-sided for these languages and for languages in "
        f"general. The {t.drop} from the {t.peak} is to the largest k. Brackets are 95% intervals."
    )
    return Table("curse", f"{caption} {held_out_note(summary)}", columns, rows)


def languages(summary: Record) -> Table:
    arm, t = plain_arm(summary), terms(summary)
    first, last = arm["frontier"][0]["k"], arm["frontier"][-1]["k"]
    rows = []
    for code, language in arm["languages"].items():
        points, peak = language["frontier"], language["peak"] or {}
        best = [language["best_k"], language["best_k_test"], peak.get("plausible_k")]
        at_k = [score_at(points, k, t.key) for k in (first, language["best_k"], last)]
        changed = summary["data"][code]["test_changed"] if words.edits_text(summary) else None
        rows.append(
            [*language_cells(summary, code), changed, *best, *at_k, interval(peak.get("drop"), t.key)]
        )
    on_dev = any(language["best_k_chosen_on"] == "dev" for language in arm["languages"].values())
    columns = [
        *LANGUAGE,
        Column("test_changed", "Changed" if any(row[3] is not None for row in rows) else "", "count"),
        Column("best_k", "k*", "count"),
        Column("best_k_test", "k* on test" if on_dev else "", "count"),
        Column("plausible_k", "Plausible", "ks"),
        Column(f"{t.key}_smallest_k", f"{capital(t.label)}, k = {first}", "score"),
        Column(f"{t.key}_best_k", f"{capital(t.label)}, k*", "score"),
        Column(f"{t.key}_largest_k", f"{capital(t.label)}, k = {last}", "score"),
        Column("drop", f"{capital(t.drop)} from {t.peak}", "interval"),
    ]
    caption = (
        f"Each language's test {t.label} in arm “{summary['plain_arm']}”. k* is chosen on "
        f"{'dev' if on_dev else 'test'}. A k is plausible as the test {t.peak} if no other k is "
        f"significantly better. The {t.drop} is from the test {t.peak} to the largest k, with its 95% "
        "interval."
    )
    if columns[3].title:
        caption += " Changed counts the test words that need normalizing."
    caption += f" {held_out_note(summary, marked=True)}"
    return Table("languages", caption, columns, rows if first != last else [])


def data(summary: Record) -> Table:
    facts = [
        Column("train_tokens", "Training tokens", "count"),
        Column("train_share_changed", "Changed", "percent tenths"),
        Column("test_tokens", "Test tokens", "count"),
        Column("test_changed", "Changed test words", "count"),
        Column("uriel_code", "In URIEL"),
        Column("isolation", "Isolation", "score"),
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
        column
        for column in facts
        if any(language[column.key] is not None for language in stated.values())
        and (words.edits_text(summary) or "changed" not in column.key)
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
            rows.append(
                [
                    capital(words.predictors(summary)[key]),
                    *tests,
                    *extremes,
                    ", ".join(c["hinges_on"]) or None,
                ]
            )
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
    "relative_drop": ("Drop from peak to k = 12", lambda drop: percent(words.share_of_peak(drop))),
    "mean_best_k": ("Mean k*", lambda k: number(k, 1)),
}


def published(summary: Record) -> Iterator[Table]:
    beside = summary["published"]
    if beside is None:
        return
    stated = any(facts["test_source"] for facts in summary["data"].values())
    unstated = "" if stated else "The table does not say whether its test sets are the official ones."
    measures = _PUBLISHED | {
        f"r_{key}": (f"r of k* with {name}", lambda r: number(r, 2))
        for key, name in words.predictors(summary).items()
    }
    rows = []
    for budget in ("growing", "fixed"):
        for key, theirs in beside[budget]["published"].items() if beside[budget] else ():
            (title, show), ours = measures[key], beside[budget]["ours"][key]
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

    titles = {"best_k": "k*", "err_alone": "k = 1", "err_peak": "At k*", "err_twelve": "k = 12"}
    columns = [
        Column(f"{key}_{side}", f"{title}, {side}", "count" if key == "best_k" else "score")
        for key, title in titles.items()
        for side in ("paper", "here")
    ]
    rows = [
        [
            *language_cells(summary, code),
            *(sides[side][key] for key in titles for side in ("published", "ours")),
        ]
        for code, sides in beside["by_language"].items()
    ]
    caption = f"Each language's k* and test ERR, in the paper and in arm “{beside['growing']['arm']}”."
    caption += f" {held_out_note(summary, marked=True)}{unstated}"
    yield Table("published_languages", caption, [*LANGUAGE, *columns], rows)
