"""What is missing from the results, and where that weakens the analysis."""

from collections import Counter
from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.words import (
    capital,
    compared_arms,
    count,
    held_out,
    listing,
    plain_arm,
    quoted,
    some,
    terms,
    values_of_k,
)

FEW_WORDS = 100  # with fewer, one word is worth more than 0.01


def gaps(summary: Record) -> list[str]:
    notes = [*_trials(summary), *_sources(summary), *_languages(summary)]
    arms_by_note: dict[str, list[str]] = {}
    for name, arm in compared_arms(summary).items():
        for note in (*_scores(arm, summary), *_design(arm, terms(summary).key)):
            arms_by_note.setdefault(note, []).append(quoted(name))
    for note, names in arms_by_note.items():
        if len(summary["arms"]) > 1:
            notes.append(f"In {'arm' if len(names) == 1 else 'arms'} {some(names)}, {note}")
        else:
            notes.append(capital(note))
    return notes


def _trials(summary: Record) -> Iterator[str]:
    trials = summary["trials"]
    if summary["left_out"]:
        yield summary["left_out"]["notice"]
    missing = [f"{n:,} in {quoted(name)}" for name, n in trials.get("missing_by_arm", {}).items() if n]
    if missing:
        failed = f" The last run gave up on {count(trials['failed'], 'trial')}." if trials["failed"] else ""
        yield f"Trials without a result: {listing(missing)}.{failed} The same raysweep run adds them."
    if trials.get("repeats_guessed"):
        yield (
            "Rows with the same arm, subset, seed and language were taken, in order, as repeated runs. If "
            "they are copies, delete them; if their settings differ, name those in a column “arm”."
        )


def _sources(summary: Record) -> Iterator[str]:
    if any(summary["plain_arm"] in grid["arms"] for grid in summary["grids"].values()):
        yield (
            f"Findings that name no arm are of {quoted(summary['plain_arm'])}, which is one point of a grid "
            "and need not be its best. --arm follows another."
        )
    if unused := summary["unused_columns"]:
        yield f"Runs are pooled across the unused columns: {some(list(map(quoted, unused)), 12)}."
    if not (metric := words.scale(summary)).is_built_in:
        yield f"{'Lower' if metric.lower_is_better else 'Higher'} {metric.label} is taken as better."
    # Trainers name devices in their own ways, and are never pooled.
    trainers = Counter(kind["trainer"] for kind in summary["devices"])
    if mixed := [kind for kind in summary["devices"] if trainers[kind["trainer"]] > 1]:
        kinds = [
            f"{count(kind['runs'], 'run')} on {kind['device'] or 'an unknown device'}"
            + (f" in {kind['precision']}" if kind["precision"] else "")
            for kind in mixed
        ]
        yield (
            f"Results from different devices or precisions are pooled: {some(kinds)}. No interval here "
            "covers a difference between them."
        )


def _languages(summary: Record) -> Iterator[str]:
    data, exclusion, arm = summary["data"], summary["exclusion"], plain_arm(summary)
    if arm["target"]:
        yield f"The report follows {arm['target']} alone: what its partners score is left out."
    if summary["synthetic"]:
        yield "The demo corpus is synthetic: these results say nothing about real languages."
    if sample := arm["settings"].get("test_sample"):
        yield f"Each language is scored on a sample of at most {sample} test tokens."
    if arm["excluded"]:
        why = "as asked" if exclusion["named_by_user"] else "below zero at every k"
        yield (
            f"Averages leave out {listing(arm['excluded'])} ({why}). The report's tables give the values "
            "over all languages beside them."
        )
    elif (below := exclusion["below_zero"]) and not exclusion["named_by_user"]:
        who = "every language" if len(below) == len(data) else some(below)
        yield f"ERR is below zero at every k for {who}, which is worse than changing nothing. All are kept."
    if codes := held_out(summary):
        who = "all languages" if len(codes) == len(data) else f"{len(codes)} of {len(data)} languages (†)"
        yield f"The test set is a held-out split for {who}: the corpus has no official test gold for them."
    counted, problem = "test_tokens", "There are few test words"
    if words.scale(summary).reduction:
        counted, problem = "test_changed", "Few test words need a change"
    if few := [
        f"{code} ({n})" for code in arm["languages"] if 0 < (n := data[code][counted] or 0) < FEW_WORDS
    ]:
        yield f"{problem} in {some(few, 12)}. No interval here covers that sampling error."
    unknown = [code for code, facts in data.items() if facts["uriel_code"] is None]
    if 0 < len(unknown) < len(data) and len(arm["included"]) > 2 and not words.has_one_k(summary):
        yield f"Isolation is unknown for {some(unknown, 12)}. --uriel LANGUAGE=CODE names a stand-in."


def _scores(arm: Record, summary: Record) -> Iterator[str]:
    t = terms(summary)
    if not arm["target"] and (absent := [code for code in summary["data"] if code not in arm["trained_on"]]):
        yield f"no run has trained on {some(absent, 12)}, so averages are over the other languages."
    if without := arm[f"without_{t.key}"]:
        why = ", as when a split has no changed word" if words.scale(summary).reduction else ""
        yield f"there is no test {t.label} for {some(without, 12)}{why}."
    if missing := arm["missing_scores"]:
        yield f"a language that a run trained on has no test {t.label} in {count(missing, 'case')}."
    if reason := arm["unavailable"].get("versus_plain"):
        yield f"nothing is compared with the plain arm: {reason}. If only k differs, make them one arm."
    if arm["listed"] and len(arm["frontier"]) > 1:
        yield "the subsets were listed, not drawn, so what is said of k holds only for those subsets."


def _design(arm: Record, metric: str) -> Iterator[str]:
    points = arm["frontier"]
    if incomplete := [point for point in points if point["missing_languages"]]:
        absent = sorted({code for point in incomplete for code in point["missing_languages"]})
        yield (
            f"there is no average at {values_of_k([point['k'] for point in incomplete])}, where not every "
            f"language has a result (affected: {some(absent, 12)}). The tests use the other values of k."
        )
    measured = [point for point in points if point[metric] is not None]
    if arm["runs"] == 1:
        yield "there is one run, so the noise between runs is unknown and no score has an interval."
    elif any(point["low"] is None for point in measured):
        yield "the average lacks intervals: some language has no repeated runs that differ. Add seeds."
    elif borrowed := [point["k"] for point in measured if point["borrowed_variance"]]:
        yield (
            f"some languages have only one run at {values_of_k(borrowed)}, and borrow their variance from "
            "the nearest k with repeats."
        )
    runs: dict[int, list[int]] = {}
    for code in arm["included"]:
        for point in arm["languages"][code]["frontier"]:
            runs.setdefault(point["k"], []).append(point["runs"])
    if uneven := sorted(k for k, counts in runs.items() if max(counts) > min(counts) + 1):
        yield (
            f"the design is unbalanced at {values_of_k(uneven)}: some languages have more runs than others. "
            "Each language still counts equally in the average."
        )
