"""The findings in plain sentences. A headline claims only what its test allows."""

from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import cause_findings
from raysweep.analysis.report.words import (
    Finding,
    count,
    limits,
    listing,
    number,
    p_is,
    percent,
    plain_arm,
    significant,
    spans,
    values_of_k,
)

PREDICTORS = {"isolation": "syntactic isolation", "solo_err": "ERR alone", "train_size": "training size"}


def findings(summary: Record) -> list[Record]:
    topics = {
        "frontier": (_progress, _curse, _peak, _best_k),
        "causes": cause_findings.WRITERS,
        "partners": (_partners,),
        "typology": (_typology,),
        "published": (_published,),
    }
    return [
        {"topic": topic, "headline": headline, "detail": detail}
        for topic, writers in topics.items()
        for write in writers
        for headline, detail in write(summary)
    ]


def _progress(summary: Record) -> Iterator[Finding]:
    trials = summary["trials"]
    if trials["planned"] and trials["done"] < trials["planned"]:
        yield (
            f"The sweep is unfinished, with results for {trials['done']:,} of {trials['planned']:,} trials.",
            "What follows is provisional. Trials that stop early tend to finish first.",
        )


def _curse(summary: Record) -> Iterator[Finding]:
    arm = plain_arm(summary)
    curse = arm["curse"]
    if curse["decline"] is None:
        yield (
            "Whether more languages hurt cannot be tested.",
            f"The test is left out because {arm['unavailable']['curse']}.",
        )
        return
    detail = (
        f"Over {count(len(arm['included']), 'language')}, the decline in mean test ERR from "
        f"{values_of_k(curse['low_k'])} to {values_of_k(curse['high_k'])} is {number(curse['decline'])} "
        f"({limits(curse)}"
    )
    if curse["p"] is None:
        yield (
            "Whether more languages hurt cannot be tested.",
            f"{detail}): {arm['unavailable']['curse']}. Add seeds.",
        )
        return
    rises = curse["high"] < 0
    detail += ")." if rises else f"; one-sided {p_is(curse['p'])})."
    in_general = curse["in_general"]["p"]
    if significant(curse["p"]):
        headline = "Training on more languages lowers ERR for these languages."
        if in_general is not None:
            agree = "agree well enough" if significant(in_general) else "are too few or too unlike"
            detail += f" They {agree} to extend that to languages like them ({p_is(in_general)})."
    elif rises:
        headline = "Training on more languages raises ERR for these languages."
    else:
        headline = "There is no clear evidence that more languages lower ERR."
    everyone = arm["all_languages"]["curse"]
    if set(arm["excluded"]) - set(arm["without_err"]) and everyone["p"] is not None:
        detail += (
            f" With {listing(arm['excluded'])} included, the decline is {number(everyone['decline'])} "
            f"({p_is(everyone['p'])})."
        )
    yield headline, detail


def _peak(summary: Record) -> Iterator[Finding]:
    peak = plain_arm(summary)["peak"]
    if peak is None:
        return
    if peak["drop"] is None:
        yield (
            f"Mean test ERR is {number(peak['err'])} at k = {peak['k']}.",
            "No other k has a result for every language.",
        )
        return
    drop, sentences = peak["drop"], []
    if peak["k"] != peak["last_k"]:
        share = "" if drop["relative"] is None else f", or {percent(drop['relative'])} of the peak"
        sentences.append(
            f"At k = {peak['last_k']} it is {number(peak['last_err'])}: a drop of {number(drop['err'])} "
            f"({limits(drop)}){share}."
        )
    if peak["plausible_k"] is None:
        sentences.append("Without repeated runs, the peak may be noise.")
    elif len(peak["plausible_k"]) > 1:
        sentences.append(f"The true peak may be at any of k = {spans(peak['plausible_k'])}.")
    else:
        sentences.append("No other k is plausible as the peak.")
    yield f"The highest measured mean ERR is {number(peak['err'])}, at k = {peak['k']}.", " ".join(sentences)


def _best_k(summary: Record) -> Iterator[Finding]:
    arm = plain_arm(summary)
    languages = {code: arm["languages"][code] for code in arm["included"]}
    if len(languages) < 2 or all(len(language["frontier"]) < 2 for language in languages.values()):
        return
    detail = f"Mean k* is {number(arm['mean_best_k_test'], 1)} when chosen on test, as the paper does"
    if any(language["best_k_chosen_on"] == "dev" for language in languages.values()):
        detail += f", and {number(arm['mean_best_k'], 1)} when chosen on dev"
    detail += "."
    if interior := sum(language["best_k_test"] > 1 for language in languages.values()):
        detail += (
            f" The test peak is above k = 1 for {interior} of {len(languages)} languages, but noise alone "
            "can move a peak."
        )
    if arm["gain_from_company"] is None:
        yield "Whether any language gains from company cannot be tested.", detail
    elif arm["gain_from_company"]:
        detail += " The test is corrected for the number of languages and of values of k."
        yield f"Some k above 1 beats training alone for {listing(arm['gain_from_company'])}.", detail
    else:
        yield "On average over its partners, no language clearly does better than alone.", detail


def _partners(summary: Record) -> Iterator[Finding]:
    effects = plain_arm(summary)["partners"]
    if effects is None:
        return
    found = sorted(
        (effect for effect in effects if significant(effect["q"])), key=lambda effect: effect["effect"]
    )
    if not found:
        detail = (
            f"Of {len(effects)} pairs, none passes false-discovery control at 5%. Small effects may exist."
        )
        yield "No partner clearly helps or hurts more than the average one.", detail
        return
    sentences = ["Effects are on the target's ERR at the same k, against the average partner."]
    for label, sign, strongest in (("worst", -1, found[:3]), ("best", 1, found[::-1][:3])):
        pairs = [
            f"{effect['partner']} for {effect['target']} ({number(effect['effect'], sign='+')})"
            for effect in strongest
            if sign * effect["effect"] > 0
        ]
        if pairs:
            sentences.append(f"The {label}: {listing(pairs)}.")
    headline = (
        f"The choice of partner matters for {len(found)} of {len(effects)} pairs, at 5% false discovery."
    )
    yield headline, " ".join(sentences)


def _typology(summary: Record) -> Iterator[Finding]:
    correlations = {
        PREDICTORS[key]: c for key, c in plain_arm(summary)["typology"].items() if c["r"] is not None
    }
    if not correlations:
        return
    values = [
        f"{name}, r = {number(c['r'], 2)} ({p_is(c['p_permutation'])})" for name, c in correlations.items()
    ]
    detail = f"Permutation tests, not corrected for one another: {'; '.join(values)}."
    found = {name: c for name, c in correlations.items() if significant(c["p_permutation"])}
    fragile = {name: c["hinges_on"] for name, c in found.items() if c["hinges_on"]}
    for name, languages in fragile.items():
        detail += f" For {name}, significance is lost without {listing(languages, 'or')}."
    if not found:
        yield f"k* shows no clear relation to {listing(list(correlations), 'or')}.", detail
    else:
        doubt = ", but one language can undo that" if fragile else ""
        trends = [f"{'rises' if c['r'] > 0 else 'falls'} with {name}" for name, c in found.items()]
        yield f"k* {listing(trends)}{doubt}.", detail


def _published(summary: Record) -> Iterator[Finding]:
    if summary["published"] is None:
        return
    ours, theirs = (summary["published"]["growing"][side] for side in ("ours", "published"))
    if ours["relative_drop"] is None:
        return
    here, there = (
        f"{number(side['err_peak'])} at k = {side['peak_k']} to {number(side['err_twelve'])}"
        for side in (ours, theirs)
    )
    yield (
        f"Over the paper's ten languages, ERR drops {percent(ours['relative_drop'])} from its peak to "
        f"k = 12; the paper reports {percent(theirs['relative_drop'])}.",
        f"Here it goes from {here}, there from {there}. "
        "Test sets and training details may differ, so compare shapes rather than digits.",
    )
