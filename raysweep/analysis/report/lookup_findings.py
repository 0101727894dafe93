"""The findings on the lookup table: as a baseline, and as a witness of conflicting labels."""

from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.words import (
    Finding,
    listing,
    number,
    plain_arm,
    quoted,
    some,
    terms,
    values_of_k,
)
from raysweep.study.trial import TRANSFORMER


def baseline(summary: Record) -> Iterator[Finding]:
    """A comparison of measured scores, as they are printed."""
    lookup, arm, t = words.baseline(summary), plain_arm(summary), terms(summary)
    points = [point for point in arm["frontier"] if point[t.key] is not None]
    if not lookup or not points:
        return
    table = {point["k"]: point[t.key] for point in lookup["frontier"]}
    lead = {point["k"]: t.sign * (round(table[point["k"]], 3) - round(point[t.key], 3)) for point in points}
    notes = " The table has the whole training splits, and the model its budget." * bool(
        arm["settings"].get("budget")
    )
    if arm["settings"].get("trainer") == TRANSFORMER:
        notes += " Trials score the network alone; raysweep export adds the table to it."
    if words.has_one_k(summary):
        headline, detail = _one_score_beside_lookup(summary, points[0])
        yield headline, (detail + notes).strip()
        return

    ahead = [k for k, gap in lead.items() if gap > 0]
    if ahead:
        where = "every k" if len(ahead) == len(arm["frontier"]) else values_of_k(ahead)
        fed = " of the whole training splits" * bool(arm["settings"].get("budget"))
        headline = f"A lookup table{fed} scores {t.better} than the model at {where}."
    else:
        headline = "A lookup table of the same subsets does not beat the model at any k with an average."
        if len(points) == len(arm["frontier"]) and all(gap < 0 for gap in lead.values()):
            headline = f"The model scores {t.better} than a lookup table of the same subsets at every k."
    ends = {point["k"]: point[t.key] for point in (points[0], points[-1])}
    scores = [
        f"{number(table[k])} against the model's {number(score)} at k = {k}" for k, score in ends.items()
    ]
    detail = f"The table has {listing(scores)}."
    if close := [p["k"] for p in points if p["low"] is not None and p["low"] <= table[p["k"]] <= p["high"]]:
        detail += f" It is within the model's 95% interval at {values_of_k(close)}."
    yield headline, detail + notes


def _one_score_beside_lookup(summary: Record, point: Record) -> Finding:
    lookup, arm, t = summary["lookup"], plain_arm(summary), terms(summary)
    lead = t.sign * (point[t.key] - lookup["own"])
    verdict = f"{t.better if lead > 0 else t.worse} than"
    if abs(lead) < words.scale(summary).point:
        verdict = "about the same as"
    scores = f"{number(point[t.key])} against {number(lookup['own'])}"
    pooled = f" One table for all the languages of a subset has {number(lookup['frontier'][0][t.key])}."
    pooled *= point["k"] > 1
    if len(arm["included"]) == 1:
        return f"The model scores {verdict} the lookup table of {arm['included'][0]}: {scores}.", pooled
    behind = [
        code
        for code in arm["included"]
        if t.sign * (lookup["languages"][code]["own"] - arm["languages"][code]["frontier"][0][t.key]) > 0
    ]
    detail = (
        f"The table is ahead for {some(behind, 12)}." if behind else "The table is ahead for no language."
    )
    headline = f"The model scores {verdict} each language's own lookup table, on average: {scores}."
    return headline, detail + pooled


def conflicts(summary: Record) -> Iterator[Finding]:
    lookup, t = summary["lookup"], terms(summary)
    if not lookup or lookup["decline"] is None:
        return
    detail = (
        f"The table has no capacity limit and no training, so it can lose {t.label} only where the "
        "languages' labels conflict."
    )
    if words.baseline(summary):
        decline = number(plain_arm(summary)["curse"]["decline"])
        detail = f"The model's {t.decline}, on the same subsets and values of k, is {decline}. {detail}"
    if lookup["conflicts"]:
        detail += (
            f" They conflict most on {listing([quoted(each['word']) for each in lookup['conflicts'][:3]])}."
        )
    if round(lookup["decline"], 3) > 0:
        decline = number(lookup["decline"])
        yield f"A pooled lookup table {t.declines} by {decline}, through conflicting labels only.", detail
    else:
        yield "A pooled lookup table loses nothing as languages are added.", detail
