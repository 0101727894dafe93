"""The findings on how languages relate: as partners, zero-shot, and by their traits."""

from collections.abc import Iterator

from raysweep.analysis.correlation import FEWEST
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import words
from raysweep.analysis.report.words import (
    Finding,
    limits,
    listing,
    mean_score,
    number,
    p_is,
    plain_arm,
    significant,
    terms,
    values_of_k,
)


def partners(summary: Record) -> Iterator[Finding]:
    effects, t = plain_arm(summary)["partners"], terms(summary)
    if effects is None:
        return
    found = [effect for effect in effects if significant(effect["q"])]
    found.sort(key=lambda effect: t.sign * effect["effect"])
    if not found:
        detail = (
            f"Of {len(effects):,} pairs, none passes false-discovery control at 5%. Small effects may exist."
        )
        yield "No partner clearly helps or hurts more than the average one.", detail
        return
    sentences = [f"Effects are on the language's {t.label} at the same k, against the average partner."]
    for label, sign, strongest in (("worst", -t.sign, found[:3]), ("best", t.sign, found[::-1][:3])):
        pairs = [
            f"{effect['partner']} for {effect['target']} ({number(effect['effect'], sign='+')})"
            for effect in strongest
            if sign * effect["effect"] > 0
        ]
        if pairs:
            sentences.append(f"The {label}: {listing(pairs)}.")
    headline = (
        f"The choice of partner matters for {len(found):,} of {len(effects):,} pairs, at 5% false discovery."
    )
    yield headline, " ".join(sentences)


def zero_shot(summary: Record) -> Iterator[Finding]:
    """Of the first arm that has such scores."""
    t, arms = terms(summary), words.zero_shot_arms(summary)
    if not arms:
        return
    name, scores = next(iter(arms.items()))
    opening = "On" if len(summary["arms"]) == 1 else f"In arm {words.quoted(name)}, on"
    opening += " languages that a model was not trained on"
    points, trend = (
        [point for point in scores["frontier"] if point[t.key] is not None],
        scores["trend"],
    )
    if not points:
        headline = f"{opening}, there is no average score."
        sentences = ["At no k does each of those languages have a zero-shot result."]
    else:
        ends = {point["k"]: point[t.key] for point in (points[0], points[-1])}
        at_ends = listing([f"{number(score)} at k = {k}" for k, score in ends.items()])
        sentences = [f"Zero-shot, {mean_score(summary, scores['included'])} is {at_ends}."]
        headline = f"{opening}, {t.label} is {at_ends}."
    if trend:
        sentences.append(
            f"From {values_of_k(trend['low_k'])} to {values_of_k(trend['high_k'])} it changes by "
            f"{number(trend['difference'], sign='+')} ({limits(trend)})."
        )
    if trend and trend["p"] is not None:
        change = "rises" if words.above_zero(trend) else "falls" if words.below_zero(trend) else None
        headline = f"{opening}, {t.label} {change or 'shows no clear change'} with k."
    if words.scale(summary).reduction and points and all(point[t.key] < 0 for point in points):
        sentences.append("Each average is below zero, which is worse than changing nothing.")
    if pairs := [pair for pair in scores["transfer"] or () if pair["source"] != pair["language"]]:
        best = max(pairs, key=lambda pair: t.sign * pair[t.key])
        sentences.append(
            f"The best measured transfer from one language is {best['source']} to {best['language']} "
            f"({number(best[t.key])})."
        )
    yield headline, " ".join(sentences)


def typology(summary: Record) -> Iterator[Finding]:
    names = words.predictors(summary)
    correlations = {names[key]: c for key, c in plain_arm(summary)["typology"].items() if c["r"] is not None}
    if not correlations:
        return
    values = [
        f"{name}, r = {number(c['r'], 2)} ({p_is(c['p_permutation'])}, {c['n']} languages)"
        for name, c in correlations.items()
    ]
    detail = f"Permutation tests, not corrected for one another: {'; '.join(values)}."
    found = {name: c for name, c in correlations.items() if significant(c["p_permutation"])}
    fragile = {name: c["hinges_on"] for name, c in found.items() if c["hinges_on"]}
    for name, languages in fragile.items():
        detail += f" For {name}, significance is lost without {listing(languages, 'or')}."
    if found:
        doubt = ", but one language can undo that" if fragile else ""
        trends = [f"{'rises' if c['r'] > 0 else 'falls'} with {name}" for name, c in found.items()]
        yield f"k* {listing(trends)}{doubt}.", detail
    elif all(c["n"] <= FEWEST + 1 for c in correlations.values()):
        yield "There are too few languages to relate k* to their traits.", detail
    else:
        yield f"k* shows no clear relation to {listing(list(correlations), 'or')}.", detail
