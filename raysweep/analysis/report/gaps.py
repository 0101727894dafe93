"""What is missing from the results, and where that weakens the analysis."""

from collections.abc import Iterable, Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report.words import (
    compared_arms,
    count,
    held_out,
    listing,
    plain_arm,
    quoted,
    values_of_k,
)

FEW_CHANGED = 100  # with fewer changed words, one word is worth more than 0.01 ERR


def gaps(summary: Record) -> list[str]:
    notes = [*_trials(summary["trials"]), *_languages(summary)]
    arms_by_note: dict[str, list[str]] = {}
    for name, arm in compared_arms(summary).items():
        for note in (*_scores(arm, summary["data"]), *_design(arm)):
            arms_by_note.setdefault(note, []).append(quoted(name))
    for note, names in arms_by_note.items():
        if len(summary["arms"]) > 1:
            notes.append(f"In {'arm' if len(names) == 1 else 'arms'} {listing(names)}, {note}")
        else:
            notes.append(note[0].upper() + note[1:])
    return notes


def _trials(trials: Record) -> Iterator[str]:
    missing = [f"{n:,} in {quoted(name)}" for name, n in trials.get("missing_by_arm", {}).items() if n]
    if missing:
        failed = f" The last run gave up on {count(trials['failed'], 'trial')}." if trials["failed"] else ""
        yield f"Trials without a result: {listing(missing)}.{failed} The same raysweep run adds them."
    if trials.get("repeats_guessed"):
        yield (
            "Rows with the same arm, subset, seed and language were taken, in order, as repeated runs. If "
            "they are copies, delete them; if their settings differ, name those in a column “arm”."
        )


def _languages(summary: Record) -> Iterator[str]:
    data, exclusion, arm = summary["data"], summary["exclusion"], plain_arm(summary)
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
    elif exclusion["below_zero"] and not exclusion["named_by_user"]:
        yield "Every language is below zero at every k, which is worse than changing nothing. All are kept."
    if codes := held_out(summary):
        who = "all languages" if len(codes) == len(data) else f"{len(codes)} of {len(data)} languages (†)"
        yield f"The test set is a held-out split for {who}: the corpus has no official test gold for them."
    few = [
        f"{code} ({n})" for code, facts in data.items() if 0 < (n := facts["test_changed"] or 0) < FEW_CHANGED
    ]
    if few:
        yield f"Few test words need a change in {listing(few)}. No interval here covers that sampling error."
    unknown = [code for code, facts in data.items() if facts["uriel_code"] is None]
    if 0 < len(unknown) < len(data):
        yield f"Isolation is unknown for {listing(unknown)}. --uriel LANGUAGE=CODE names a stand-in in URIEL."


def _scores(arm: Record, all_languages: Iterable[str]) -> Iterator[str]:
    if absent := [code for code in all_languages if code not in arm["languages"]]:
        yield f"no run has trained on {listing(absent)}, so averages are over the other languages."
    if arm["without_err"]:
        yield f"there is no test ERR for {listing(arm['without_err'])}, as when a split has no changed word."
    if arm["missing_scores"]:
        yield f"a language that a run trained on has no test ERR in {count(arm['missing_scores'], 'case')}."


def _design(arm: Record) -> Iterator[str]:
    points = arm["frontier"]
    if incomplete := [point for point in points if point["missing_languages"]]:
        absent = sorted({code for point in incomplete for code in point["missing_languages"]})
        yield (
            f"there is no average at {values_of_k([point['k'] for point in incomplete])}, where not every "
            f"language has a result (affected: {', '.join(absent)}). The tests use the other values of k."
        )
    measured = [point for point in points if point["err"] is not None]
    if any(point["low"] is None for point in measured):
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
