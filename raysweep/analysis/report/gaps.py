"""What is missing from the results, and where that weakens the analysis."""

from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report.words import compared_arms, count, held_out, listing, plain_arm, spans

FEW_CHANGED = 100  # with fewer changed words, one word is worth more than 0.01 ERR


def gaps(summary: Record) -> list[str]:
    notes = [*_trials(summary["trials"]), *_languages(summary)]
    arms_by_note: dict[str, list[str]] = {}
    for name, arm in compared_arms(summary).items():
        for note in _design(arm):
            arms_by_note.setdefault(note, []).append(f"“{name}”")
    for note, names in arms_by_note.items():
        where = (
            f"In {'arm' if len(names) == 1 else 'arms'} {listing(names)}, "
            if len(summary["arms"]) > 1
            else ""
        )
        notes.append(where + note if where else note[0].upper() + note[1:])
    return notes


def _trials(trials: Record) -> Iterator[str]:
    missing = [f"{n:,} in “{name}”" for name, n in trials.get("missing_by_arm", {}).items() if n]
    if missing:
        failed = f" The last run gave up on {count(trials['failed'], 'trial')}." if trials["failed"] else ""
        yield f"Trials without a result: {listing(missing)}.{failed} The same raysweep run adds them."
    if trials.get("repeats_guessed"):
        yield (
            "Rows with the same arm, subset, seed and language were taken, in order, as repeated runs. If they are "
            "copies, delete them; if their settings differ, name those in a column “arm”."
        )


def _languages(summary: Record) -> Iterator[str]:
    data, exclusion, arm = summary["data"], summary["exclusion"], plain_arm(summary)
    if arm["excluded"]:
        why = "as asked" if exclusion["named_by_user"] else "being below zero at every k"
        yield f"Averages leave out {listing(arm['excluded'])}, {why}. The figures over all languages stand beside them."
    elif exclusion["below_zero"] and not exclusion["named_by_user"]:
        yield "Every language is below zero at every k: the model does worse than changing nothing. None is left out."
    if codes := held_out(summary):
        who = (
            "Every language is"
            if len(codes) == len(data)
            else f"{len(codes)} of {len(data)} languages (†) are"
        )
        yield f"{who} tested on a held-out split, since the corpus has no official test gold for them."
    few = [
        f"{code} ({n})" for code, facts in data.items() if 0 < (n := facts["test_changed"] or 0) < FEW_CHANGED
    ]
    if few:
        yield f"The test sets have few changed words for {listing(few)}. No interval here covers that sampling error."
    unknown = [code for code, facts in data.items() if facts["uriel_code"] is None]
    if 0 < len(unknown) < len(data):
        yield f"The typology leaves out {listing(unknown)}, which URIEL lacks. --uriel LANGUAGE=CODE names a stand-in."


def _design(arm: Record) -> Iterator[str]:
    if arm["without_err"]:
        yield f"there is no test ERR for {listing(arm['without_err'])}, as when a split has no changed word."
    points = arm["frontier"]
    if incomplete := [point for point in points if point["missing_languages"]]:
        absent = sorted({code for point in incomplete for code in point["missing_languages"]})
        yield (
            f"there is no average at k = {spans([point['k'] for point in incomplete])}, where not every language "
            f"has a result (affected: {', '.join(absent)}). The tests use the other values of k."
        )
    measured = [point for point in points if point["err"] is not None]
    if any(point["low"] is None for point in measured):
        yield "there are no intervals for the average: some language has only one run at every k. Add seeds."
    elif borrowed := [point["k"] for point in measured if point["borrowed_variance"]]:
        yield (
            f"some languages have only one run at k = {spans(borrowed)}, and borrow their variance from the "
            "nearest k with repeats."
        )
    runs: dict[int, list[int]] = {}
    for code in arm["included"]:
        for point in arm["languages"][code]["frontier"]:
            runs.setdefault(point["k"], []).append(point["runs"])
    if uneven := sorted(k for k, counts in runs.items() if max(counts) > min(counts) + 1):
        yield (
            f"the design is unbalanced at k = {spans(uneven)}: some languages have more runs than others. Each "
            "language still counts equally in the average."
        )
