"""The findings in plain sentences. A headline claims only what its test and its interval allow."""

from collections.abc import Iterator

from raysweep.analysis.correlation import FEWEST
from raysweep.analysis.estimate import Record
from raysweep.analysis.report import cause_findings, choice_findings, words
from raysweep.analysis.report.words import (
    Finding,
    capital,
    count,
    limits,
    listing,
    mean_score,
    number,
    p_is,
    percent,
    plain_arm,
    significant,
    some,
    spans,
    terms,
    values_of_k,
)
from raysweep.study.trial import TRANSFORMER

FEWEST_TO_GENERALIZE = 8  # languages


def findings(summary: Record) -> list[Record]:
    writers = [
        ("frontier", _progress),
        ("train", choice_findings.for_targets),
        *(("frontier", write) for write in (_curse, _peak, _baseline, _best_k)),
        ("train", choice_findings.for_each_language),
        ("train", choice_findings.groups),
        ("tuning", choice_findings.tuning),
        ("tuning", choice_findings.grids),
        *(("causes", write) for write in cause_findings.WRITERS),
        ("partners", _partners),
        ("zero-shot", _zero_shot),
        ("typology", _typology),
        ("published", _published),
    ]
    return [
        {"topic": topic, "headline": headline, "detail": detail}
        for topic, write in writers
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
    arm, t = plain_arm(summary), terms(summary)
    curse, untested = arm["curse"], "Whether more languages hurt cannot be tested."
    if curse["decline"] is None:
        if not (words.has_one_k(summary) and arm["peak"]):  # then the one score is the finding
            yield untested, f"The test is left out because {arm['unavailable']['curse']}."
        return
    detail = (
        f"From {values_of_k(curse['low_k'])} to {values_of_k(curse['high_k'])}, the {t.decline} in "
        f"{mean_score(summary, arm['included'])} is {number(curse['decline'])} ({limits(curse)}"
    )
    if curse["p"] is None:
        yield untested, f"{detail}): {arm['unavailable']['curse']}. Add seeds."
        return
    detail += ")." if curse["high"] < 0 else f"; one-sided {p_is(curse['p'])})."
    whom = "these languages" if len(arm["included"]) > 1 else arm["included"][0]
    if words.above_zero(curse):
        headline = f"Training on more languages {t.worsen}s {t.label} for {whom}."
        detail += _in_general(arm)
    elif words.below_zero(curse):
        headline = f"Training on more languages {t.improve}s {t.label} for {whom}."
    elif significant(curse["p"]):
        headline = "There is only weak evidence that more languages hurt."
        detail += " The one-sided test passes, but the interval reaches zero."
    else:
        headline = f"There is no clear evidence that more languages {t.worsen} {t.label}."
    everyone = arm["all_languages"]["curse"]
    if set(arm["excluded"]) - set(arm[f"without_{t.key}"]) and everyone["p"] is not None:
        detail += (
            f" With {some(arm['excluded'])} included, the {t.decline} is {number(everyone['decline'])} "
            f"({p_is(everyone['p'])})."
        )
    yield headline, detail


def _in_general(arm: Record) -> str:
    curse = arm["curse"]
    if len(arm["included"]) < 2:
        return ""
    if len(arm["included"]) < FEWEST_TO_GENERALIZE or not words.above_zero(curse["in_general"]):
        return " They are too few or too unlike to extend that to other languages."
    if any(p["borrowed_variance"] for p in arm["frontier"] if p["k"] in curse["low_k"] + curse["high_k"]):
        return " Extending that to other languages needs more seeds."
    return (
        f" They agree well enough to extend that to languages like them ({p_is(curse['in_general']['p'])})."
    )


def _peak(summary: Record) -> Iterator[Finding]:
    arm, t = plain_arm(summary), terms(summary)
    peak = arm["peak"]
    if peak is None:
        return
    if peak["drop"] is None:
        (point,) = (point for point in arm["frontier"] if point["k"] == peak["k"])
        spread = "" if point["low"] is None else f" ({limits(point)})"
        others = (
            "No other k was run" if words.has_one_k(summary) else "No other k has a result for every language"
        )
        yield (
            f"{capital(mean_score(summary, arm['included']))} is {number(peak[t.key])} at k = {peak['k']}.",
            f"That is from {count(point['runs'], 'run')}{spread}. {others}, so this says nothing on how many "
            "languages to train on.",
        )
        return
    drop, sentences = peak["drop"], []
    if peak["k"] != peak["last_k"]:
        relative = words.share_of_peak(drop["relative"])
        share = "" if relative is None else f", or {percent(relative)} of the {t.peak}"
        sentences.append(
            f"At k = {peak['last_k']} it is {number(peak[f'last_{t.key}'])}: a {t.drop} of "
            f"{number(drop[t.key])} ({limits(drop)}){share}."
        )
    if peak["plausible_k"] is None:
        sentences.append(f"Without repeated runs, the {t.peak} may be noise.")
    elif len(peak["plausible_k"]) > 1:
        sentences.append(f"The true {t.peak} may be at any of k = {spans(peak['plausible_k'])}.")
    else:
        sentences.append(f"No other measured k is plausible as the {t.peak}.")
    what = f"mean {t.label}" if len(arm["included"]) > 1 else f"{t.label} of {arm['included'][0]}"
    yield f"The {t.best} measured {what} is {number(peak[t.key])}, at k = {peak['k']}.", " ".join(sentences)


def _baseline(summary: Record) -> Iterator[Finding]:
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
        yield headline, detail + notes
        return

    ahead = [k for k, gap in lead.items() if gap > 0]
    if ahead:
        where = "every k" if len(ahead) == len(arm["frontier"]) else values_of_k(ahead)
        headline = f"A lookup table scores {t.better} than the model at {where}."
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
    lead = t.sign * (round(point[t.key], 3) - round(lookup["own"], 3))
    verdict = f"{t.better} than" if lead > 0 else f"{t.worse} than" if lead < 0 else "the same as"
    behind = [
        code
        for code in arm["included"]
        if t.sign * (lookup["languages"][code]["own"] - arm["languages"][code]["frontier"][0][t.key]) > 0
    ]
    detail = (
        f"The table is ahead for {some(behind, 12)}." if behind else "The table is ahead for no language."
    )
    if point["k"] > 1:
        detail += f" One table for all the languages of a subset has {number(lookup['frontier'][0][t.key])}."
    headline = (
        f"The model scores {verdict} each language's own lookup table, on average: {number(point[t.key])} "
        f"against {number(lookup['own'])}."
    )
    return headline, detail


def _best_k(summary: Record) -> Iterator[Finding]:
    arm, t = plain_arm(summary), terms(summary)
    languages = [arm["languages"][code] for code in arm["included"]]
    if len(languages) < 2 or all(len(language["frontier"]) < 2 for language in languages):
        return
    detail = f"Mean k* is {number(arm['mean_best_k_test'], 1)} when chosen on test"
    if all(language["best_k_chosen_on"] == "dev" for language in languages):
        detail += f", and {number(arm['mean_best_k'], 1)} when chosen on dev"
    detail += "."
    if len({tuple(point["k"] for point in language["frontier"]) for language in languages}) > 1:
        detail += " Not every language has a result at every k."
    both = [each for each in languages if len(each["frontier"]) > 1 and each["frontier"][0]["k"] == 1]
    if not both:
        detail += " No language was trained both by itself and with partners."
    elif interior := sum(language["best_k_test"] > 1 for language in both):
        detail += (
            f" The test {t.peak} is above k = 1 for {interior} of {count(len(both), 'language')}, but noise "
            f"can move a {t.peak}."
        )
    tested = sum(language["peak"]["p_beats_alone"] is not None for language in languages)
    if arm["gain_from_company"] is None:
        yield "Whether any language gains from company cannot be tested.", detail
    elif arm["gain_from_company"]:
        detail += " The test is corrected for the number of languages and of values of k."
        yield f"Some k above 1 beats training alone for {some(arm['gain_from_company'], 12)}.", detail
    else:
        who = "no language" if tested == len(languages) else f"none of the {tested} that can be tested"
        yield f"On average over its partners, {who} clearly does better than alone.", detail


def _partners(summary: Record) -> Iterator[Finding]:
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


def _zero_shot(summary: Record) -> Iterator[Finding]:
    t = terms(summary)
    for name, zero_shot in list(words.zero_shot_arms(summary).items())[:1]:
        opening = "On" if len(summary["arms"]) == 1 else f"In arm {words.quoted(name)}, on"
        opening += " languages that a model was not trained on"
        points, trend = (
            [point for point in zero_shot["frontier"] if point[t.key] is not None],
            zero_shot["trend"],
        )
        if not points:
            headline = f"{opening}, there is no average score."
            sentences = ["At no k does each of those languages have a zero-shot result."]
        else:
            ends = {point["k"]: point[t.key] for point in (points[0], points[-1])}
            scores = listing([f"{number(score)} at k = {k}" for k, score in ends.items()])
            sentences = [f"Zero-shot, {mean_score(summary, zero_shot['included'])} is {scores}."]
            headline = f"{opening}, {t.label} is {scores}."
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
        if pairs := [pair for pair in zero_shot["transfer"] or () if pair["source"] != pair["language"]]:
            best = max(pairs, key=lambda pair: t.sign * pair[t.key])
            sentences.append(
                f"The best measured transfer from one language is {best['source']} to {best['language']} "
                f"({number(best[t.key])})."
            )
        yield headline, " ".join(sentences)


def _typology(summary: Record) -> Iterator[Finding]:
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


def _published(summary: Record) -> Iterator[Finding]:
    if summary["published"] is None:
        return
    ours, theirs = (summary["published"]["growing"][side] for side in ("ours", "published"))
    # Without k = 1 the peak may not have been run, and the drop would not compare.
    if words.share_of_peak(ours["relative_drop"]) is None or ours["err_alone"] is None:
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
