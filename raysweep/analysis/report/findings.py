"""The findings in plain sentences. A headline claims only what its test and its interval allow."""

from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import cause_findings, choice_findings, lookup_findings, pair_findings, words
from raysweep.analysis.report.words import (
    Finding,
    capital,
    count,
    limits,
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

FEWEST_TO_GENERALIZE = 8  # languages
SMALLEST_PRINTED = 0.001


def findings(summary: Record) -> list[Record]:
    writers = [
        ("frontier", _progress),
        ("train", choice_findings.for_targets),
        ("frontier", _curse),
        ("frontier", _peak),
        ("frontier", lookup_findings.baseline),
        ("frontier", _best_k),
        ("train", choice_findings.for_each_language),
        ("train", choice_findings.groups),
        ("tuning", choice_findings.tuning),
        ("tuning", choice_findings.grids),
        ("causes", cause_findings.controls),
        ("causes", cause_findings.recipes),
        ("causes", cause_findings.less_data),
        ("causes", lookup_findings.conflicts),
        ("causes", cause_findings.errors),
        ("causes", cause_findings.step_cap),
        ("partners", pair_findings.partners),
        ("zero-shot", pair_findings.zero_shot),
        ("typology", pair_findings.typology),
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
        yield untested, f"{detail}): {arm['unavailable']['curse']}. Add seeds, if the trainer uses them."
        return
    detail += ")." if curse["high"] < 0 else f"; one-sided {p_is(curse['p'])})."
    whom = "these languages" if len(arm["included"]) > 1 else arm["included"][0]
    # The contrast is of the two ends. Where the better end is clearly not the best, the curve turns.
    plausible, ks = arm["peak"]["plausible_k"], curse["low_k"] + curse["high_k"]
    if max(-curse["low"], curse["high"]) < SMALLEST_PRINTED:
        headline = f"Training on more languages changes {t.label} by less than {SMALLEST_PRINTED}."
    elif words.above_zero(curse):
        turn = f", but only past a {t.peak}" if plausible and ks[0] not in plausible else ""
        headline = f"Training on more languages {t.worsen}s {t.label} for {whom}{turn}."
        detail += _in_general(arm)
    elif words.below_zero(curse):
        turn = f", but only up to a {t.peak}" if plausible and ks[-1] not in plausible else ""
        headline = f"Training on more languages {t.improve}s {t.label} for {whom}{turn}."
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
        others = "No other k has a result for every language"
        if words.has_one_k(summary):
            where = f" in arm {words.quoted(summary['plain_arm'])}" * (len(summary["arms"]) > 1)
            others = f"No other k was run{where}"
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
        sentences.append(f"By one-sided tests, no other k with an average is plausible as the {t.peak}.")
    what = f"mean {t.label}" if len(arm["included"]) > 1 else f"{t.label} of {arm['included'][0]}"
    yield f"The {t.best} measured {what} is {number(peak[t.key])}, at k = {peak['k']}.", " ".join(sentences)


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
        who = "no language" if tested == len(languages) else "no language that can be tested"
        detail += f" Of {len(languages)} languages, {tested} can be tested." * (tested < len(languages))
        yield f"On average over its partners, {who} clearly does better than alone.", detail


def _published(summary: Record) -> Iterator[Finding]:
    if summary["published"] is None:
        return
    name, ours, theirs = (summary["published"]["growing"][key] for key in ("arm", "ours", "published"))
    # Without k = 1 the peak may not have been run, and the drop would not compare.
    if words.share_of_peak(ours["relative_drop"]) is None or ours["err_alone"] is None:
        return
    here, there = (
        f"{number(side['err_peak'])} at k = {side['peak_k']} to {number(side['err_twelve'])}"
        for side in (ours, theirs)
    )
    opening = "Over" if name == summary["plain_arm"] else f"In arm {words.quoted(name)}, over"
    yield (
        f"{opening} the paper's ten languages, ERR drops {percent(ours['relative_drop'])} from its peak to "
        f"k = 12; the paper reports {percent(theirs['relative_drop'])}.",
        f"Here it goes from {here}, there from {there}. "
        "Test sets and training details may differ, so compare shapes rather than digits.",
    )
