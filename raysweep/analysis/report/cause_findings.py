"""The findings on what causes the decline."""

from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report.words import (
    Finding,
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
    values_of_k,
)

MOST_NAMED = 8  # arms; a larger grid is for the table


def _controls(summary: Record) -> Iterator[Finding]:
    """A finding for each arm that differs from the plain one, largest first, and one for all that do not."""
    plain = quoted(summary["plain_arm"])
    compared = {name: arm for name, arm in compared_arms(summary).items() if arm["versus_plain"]}
    differing: list[tuple[float, Finding]] = []
    rest: dict[str, dict[str, str]] = {}
    for name, arm in compared.items():
        comparison = arm["versus_plain"]
        test = comparison["decline"] or comparison["overall"]
        evidence = [limits(test)]
        if test["p"] is not None:
            evidence.append(p_is(test["p_holm"], "Holm-adjusted p" if len(compared) > 1 else "p"))
        if not comparison["paired"]:
            evidence.append("unpaired")
        difference = f"{number(test['difference'], sign='+')} ({'; '.join(evidence)})"
        title = quoted(name) + (f" ({settings(arm['changes'])})" if arm["changes"] else "")
        what = "decline" if comparison["decline"] else f"ERR at k = {comparison['by_k'][0]['k']}"

        if not significant(test["p_holm"]):
            verdict = "There are too few runs to test the" if test["p"] is None else "There is no clear"
            rest.setdefault(f"{verdict} difference in {what}", {})[name] = f"{title}, {difference}"
        elif comparison["decline"]:
            differing.append((test["difference"], _other_decline(title, plain, arm, difference)))
        else:
            headline = f"Arm {title} scores {'higher' if test['difference'] > 0 else 'lower'} than {plain}."
            detail = f"They share only one k. The difference in {what} is {difference}."
            differing.append((test["difference"], (headline, detail)))

    differing.sort(key=lambda each: -abs(each[0]))
    yield from (finding for _, finding in differing[:MOST_NAMED])
    if differing[MOST_NAMED:]:
        more = count(len(differing) - MOST_NAMED, "more arm")
        yield f"There are smaller differences from {plain} in {more}.", "The table of controls has them all."
    for verdict, arms in rest.items():
        names = listing([quoted(name) for name in arms]) if len(arms) <= MOST_NAMED else f"{len(arms)} arms"
        shown = list(arms.values())[:MOST_NAMED] + ["and others, in the table"] * (len(arms) > MOST_NAMED)
        yield f"{verdict} from {plain} for {names}.", f"Each arm minus {plain}: {'; '.join(shown)}."


def _other_decline(title: str, plain: str, arm: Record, difference: str) -> Finding:
    decline = arm["versus_plain"]["decline"]
    gain = decline["gain_at_high_k"]
    headline = (
        f"Arm {title} declines {'more' if decline['difference'] > 0 else 'less'} than {plain} "
        f"({number(decline['arm']['decline'])} against {number(decline['plain']['decline'])})"
    )
    # A frontier also flattens when its start is spoilt, and that cures nothing.
    if decline["difference"] < 0 and not (gain["difference"] > 0 and significant(gain["p"])):
        headline += ", but does not clearly score higher at high k"
    elif decline["difference"] < 0 and arm["remedies"] and (decline["plain"]["low"] or 0) > 0:
        headline += f", which points to {listing(arm['remedies'], 'or')}"
    return (
        f"{headline}.",
        f"The difference is {difference}. At {values_of_k(decline['high_k'])} its ERR differs by "
        f"{number(gain['difference'], sign='+')} ({limits(gain)}).",
    )


def _less_data(summary: Record) -> Iterator[Finding]:
    for name, arm in summary["arms"].items():
        if not arm["alone_on_less"]:
            continue
        row = arm["alone_on_less"][-1]
        detail = (
            f"At k = {row['k']} its ERR is {number(row['together']['err'])}; each language alone on "
            f"{row['tokens_each']:,} tokens reaches {number(row['alone']['err'])}. Sharing a model makes a "
            f"difference of {number(row['difference'], sign='+')} ({limits(row)})."
        )
        if row["p"] is None:
            verdict = "cannot be told from the loss of data without more seeds"
        elif not significant(row["p"]):
            verdict = "has no clear effect beyond leaving each language less data"
        elif row["difference"] < 0:
            verdict = "costs ERR beyond the loss of data"
        else:
            verdict = "makes up for some of the lost data"
        yield f"In arm {quoted(name)}, sharing the budget {verdict}.", detail


def _lookup(summary: Record) -> Iterator[Finding]:
    lookup, curse = summary["lookup"], plain_arm(summary)["curse"]
    if not lookup or lookup["decline"] is None:
        return
    detail = (
        f"The model's decline, on the same subsets and values of k, is {number(curse['decline'])}. The table "
        "has no capacity limit and no training, so it can lose ERR only where the languages' labels conflict."
    )
    if lookup["conflicts"]:
        words = [quoted(conflict["word"]) for conflict in lookup["conflicts"][:3]]
        detail += f" They conflict most on {listing(words)}."
    if round(lookup["decline"], 3) > 0:
        decline = number(lookup["decline"])
        yield f"A pooled lookup table declines by {decline}, through conflicting labels alone.", detail
    else:
        yield "A pooled lookup table does not decline as languages are added.", detail


def _step_cap(summary: Record) -> Iterator[Finding]:
    improving = plain_arm(summary)["still_improving"]
    if improving is None:
        return
    first, last = improving["by_k"][0], improving["by_k"][-1]
    detail = "Such a run had its best dev score in the last eighth of its steps, so more might have helped."
    if first is not last and improving["share"]:
        shares = [
            f"{percent(at['share'])} of {count(at['runs'], 'run')} at k = {at['k']}" for at in (first, last)
        ]
        detail += f" The share is {listing(shares)}."
    yield f"{percent(improving['share'])} of runs were still improving at the step cap.", detail


WRITERS = (_controls, _less_data, _lookup, _step_cap)
