"""The findings on what causes the decline."""

from collections.abc import Iterator

from raysweep.analysis.controls import RECIPE_CAUSE
from raysweep.analysis.diagnosis import MISTAKES, WORDS
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.words import (
    Finding,
    Terms,
    above_zero,
    below_zero,
    compared_arms,
    count,
    limits,
    listing,
    number,
    p_is,
    percent,
    plain_arm,
    quoted,
    settings,
    significant,
    terms,
    values_of_k,
)
from raysweep.study.settings import TrainSettings

MOST_NAMED = 8  # arms; a larger grid is for the table


def controls(summary: Record) -> Iterator[Finding]:
    """A finding for each arm that differs from the plain one, largest first, and one for all that do not."""
    t, plain = terms(summary), quoted(summary["plain_arm"])
    compared = {name: arm for name, arm in compared_arms(summary).items() if arm["versus_plain"]}
    differing: list[tuple[float, Finding]] = []
    rest: dict[str, dict[str, str]] = {}
    for name, arm in compared.items():
        comparison = arm["versus_plain"]
        overall, decline = comparison["overall"], comparison["decline"]
        about = [settings(arm["changes"])] if arm["changes"] else []
        if comparison["languages"] != plain_arm(summary)["included"]:
            about.append(f"compared over {words.some(comparison['languages'])} only")
        title = quoted(name) + (f" ({'; '.join(about)})" if about else "")
        level = f"{t.label} at {values_of_k([at['k'] for at in comparison['by_k']])}"
        test, what = (decline, t.decline) if decline else (overall, level)
        difference = _difference(test, comparison, len(compared))

        if decline and significant(decline["p_holm"]):
            differing.append((decline["difference"], _other_decline(t, title, plain, arm, difference)))
        elif significant(overall["p_holm"]):
            verdict = t.better if t.sign * overall["difference"] > 0 else t.worse
            headline = f"Arm {title} scores {verdict} than {plain}"
            detail = f"The difference in {level} is {_difference(overall, comparison, len(compared))}."
            if decline:
                headline += " on average"
                headline += f", with no clear difference in {t.decline}" * (decline["p"] is not None)
                detail += f" That in {t.decline} is {difference}."
            differing.append((overall["difference"], (f"{headline}.", detail)))
        else:
            verdict = "There are too few runs to test the" if test["p"] is None else "There is no clear"
            rest.setdefault(f"{verdict} difference in {what}", {})[name] = f"{title}, {difference}"

    differing.sort(key=lambda each: -abs(each[0]))
    yield from (finding for _, finding in differing[:MOST_NAMED])
    if differing[MOST_NAMED:]:
        more = count(len(differing) - MOST_NAMED, "more arm")
        yield f"There are smaller differences from {plain} in {more}.", "The table of controls has them all."
    for verdict, arms in rest.items():
        names = listing([quoted(name) for name in arms]) if len(arms) <= MOST_NAMED else f"{len(arms)} arms"
        shown = list(arms.values())[:MOST_NAMED] + ["and others, in the table"] * (len(arms) > MOST_NAMED)
        yield f"{verdict} from {plain} for {names}.", f"Each arm minus {plain}: {'; '.join(shown)}."


def _difference(test: Record, comparison: Record, arms: int) -> str:
    evidence = [limits(test)]
    if test["p"] is not None:
        evidence.append(p_is(test["p_holm"], "Holm-adjusted p" if arms > 1 else "p"))
    if not comparison["paired"]:
        evidence.append("unpaired")
    return f"{number(test['difference'], sign='+')} ({'; '.join(evidence)})"


def _other_decline(t: Terms, title: str, plain: str, arm: Record, difference: str) -> Finding:
    decline = arm["versus_plain"]["decline"]
    ours, theirs, gain = decline["arm"], decline["plain"], decline["gain_at_high_k"]
    milder = decline["difference"] < 0
    # An arm that is flat within its noise does not decline, whatever the sign of that noise.
    clear = [each for each in (ours, theirs) if above_zero(each) or below_zero(each)]
    if max(each["decline"] for each in clear or (ours, theirs)) > 0:
        verdict, sign = f"{t.declines} {'less' if milder else 'more'}", 1
    else:
        verdict, sign = f"gains {'more' if milder else 'less'} from added languages", -1
    headline = (
        f"Arm {title} {verdict} than {plain} "
        f"({number(sign * ours['decline'])} against {number(sign * theirs['decline'])})"
    )
    # A frontier also flattens when its start is spoilt, and that cures nothing.
    if milder and t.sign * gain["difference"] < 0 and significant(gain["p"]):
        headline += f", but scores {t.worse} at high k"
    elif milder and not (t.sign * gain["difference"] > 0 and significant(gain["p"])):
        headline += f", but does not clearly score {t.better} at high k"
    elif milder and arm["remedies"] and above_zero(theirs):
        headline += f", which points to {listing(arm['remedies'], 'or')}"
    return (
        f"{headline}.",
        f"The difference in {t.decline} is {difference}. At {values_of_k(decline['high_k'])} its {t.label} "
        f"differs by {number(gain['difference'], sign='+')} ({limits(gain)}).",
    )


def recipes(summary: Record) -> Iterator[Finding]:
    """Is the curse the recipe's? A milder decline does not answer that; the arm's own interval does."""
    t = terms(summary)
    verdicts: dict[str, list[str]] = {}
    values = []
    # A search has a finding of its own.
    searched = {name for grid in summary["grids"].values() for name in grid["arms"]}
    searched |= {name for name, arm in summary["arms"].items() if arm["tuned"]}
    for name, arm in compared_arms(summary).items():
        decline = arm["versus_plain"] and arm["versus_plain"]["decline"]
        if (
            decline
            and RECIPE_CAUSE in arm["remedies"]
            and name not in searched
            and above_zero(decline["plain"])
        ):
            own = decline["arm"]
            if own["low"] is not None:
                verdict = (
                    "remains" if above_zero(own) else "is reversed" if below_zero(own) else "is not clear"
                )
                verdicts.setdefault(verdict, []).append(quoted(name))
                values.append(f"{quoted(name)}, {number(own['decline'])} ({limits(own)})")
    if 0 < len(values) <= MOST_NAMED:
        clauses = [f"{verdict} in {listing(names)}" for verdict, names in verdicts.items()]
        yield (
            f"Under another recipe, the curse {'; it '.join(clauses)}.",
            f"Each arm's own {t.decline}: {'; '.join(values)}.",
        )


def less_data(summary: Record) -> Iterator[Finding]:
    t = terms(summary)
    for name, arm in summary["arms"].items():
        if not arm["alone_on_less"]:
            continue
        row = arm["alone_on_less"][-1]
        detail = (
            f"Its {t.label} there is {number(row['together'][t.key])}; each language alone on "
            f"{row['tokens_each']:,} tokens reaches {number(row['alone'][t.key])}. Sharing a model makes a "
            f"difference of {number(row['difference'], sign='+')} ({limits(row)})."
        )
        if row["p"] is None:
            verdict = "cannot be told from the loss of data without more seeds"
        elif not significant(row["p"]):
            verdict = "has no clear effect beyond leaving each language less data"
        elif t.sign * row["difference"] < 0:
            verdict = f"{t.worsen}s {t.label} beyond the loss of data"
        else:
            verdict = "makes up for some of the lost data"
        yield f"In arm {quoted(name)} at k = {row['k']}, sharing the budget {verdict}.", detail


def errors(summary: Record) -> Iterator[Finding]:
    """Which kind of error the decline is made of. The shares add up, so this is arithmetic and no test."""
    arm, t = plain_arm(summary), terms(summary)
    by_k = {at["k"]: at for at in arm["errors"] or ()}
    curse = arm["curse"]
    if not words.edits_text(summary) or curse["decline"] is None or not above_zero(curse):
        return
    # With counts for only some of the runs, the parts would not add up to the decline.
    if any(
        by_k.get(point["k"], {}).get("runs") != point["runs"]
        for point in arm["frontier"]
        if point[t.key] is not None
    ):
        return

    def share(kind: str, among: str, side: str) -> float:
        return sum(by_k[k][among][kind] for k in curse[side]) / len(curse[side])

    growth = {
        kind: {among: share(kind, among, "high_k") - share(kind, among, "low_k") for among in WORDS}
        for kind in MISTAKES
    }
    costs = {kind: sum(growth[kind].values()) for kind in MISTAKES}
    parts = [
        f"{MISTAKES[kind]}, {number(costs[kind], sign='+')} ({number(growth[kind]['seen'], sign='+')} "
        "on words seen in training)"
        for kind in MISTAKES
    ]
    yield (
        f"The kind of error that grows most with k is {MISTAKES[max(MISTAKES, key=costs.__getitem__)]}.",
        f"From {values_of_k(curse['low_k'])} to {values_of_k(curse['high_k'])}, the {t.label} lost to each "
        f"kind changes by: {'; '.join(parts)}.",
    )


def step_cap(summary: Record) -> Iterator[Finding]:
    arm = plain_arm(summary)
    improving = arm["still_improving"]
    # A rate that falls to zero is at its best near the cap by design, whatever the cap.
    if (
        improving is None
        or TrainSettings.model_construct(schedule=arm["settings"].get("schedule")).runs_to_cap
    ):
        return
    first, last = improving["by_k"][0], improving["by_k"][-1]
    detail = "Such a run had its best dev score in the last eighth of its steps, so more might have helped."
    if first is not last and improving["share"]:
        shares = [
            f"{percent(at['share'])} of {count(at['runs'], 'run')} at k = {at['k']}" for at in (first, last)
        ]
        detail += f" The share is {listing(shares)}."
    if arm["runs"] > 1:
        yield f"{percent(improving['share'])} of runs were still improving at the step cap.", detail
    elif improving["share"]:
        yield "The run was still improving at the step cap.", detail
