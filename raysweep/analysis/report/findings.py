"""The findings in plain sentences. A headline claims only what its test allows."""

from collections.abc import Iterator

from raysweep.analysis.estimate import Record
from raysweep.analysis.report.words import (
    compared_arms,
    count,
    limits,
    listing,
    number,
    p_is,
    percent,
    plain_arm,
    settings,
    significant,
    spans,
)

Finding = tuple[str, str]  # a headline, and the evidence for it
PREDICTORS = {"isolation": "syntactic isolation", "solo_err": "ERR alone", "train_size": "training size"}


def findings(summary: Record) -> list[Record]:
    topics = {
        "frontier": (_progress, _curse, _peak, _best_k),
        "causes": (_controls, _less_data, _lookup, _step_cap),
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
            f"The sweep is unfinished: {trials['done']:,} of {count(trials['planned'], 'trial')} have a result.",
            "What follows is provisional. Trials that stop early tend to finish first.",
        )


def _curse(summary: Record) -> Iterator[Finding]:
    arm = plain_arm(summary)
    curse = arm["curse"]
    if curse["decline"] is None:
        yield (
            "Whether more languages hurt cannot be tested.",
            f"The test is missing because {arm['unavailable']['curse']}.",
        )
        return
    low, high = spans(curse["low_k"]), spans(curse["high_k"])
    detail = (
        f"Over {count(len(arm['included']), 'language')}, mean test ERR declines by {number(curse['decline'])} "
        f"from k = {low} to k = {high} ({limits(curse)}"
    )
    if curse["p"] is None:
        yield (
            "Whether more languages hurt cannot be tested.",
            f"{detail}): {arm['unavailable']['curse']}. Add seeds.",
        )
        return
    detail += f"; one-sided {p_is(curse['p'])})."
    in_general = curse["in_general"]["p"]
    if significant(curse["p"]):
        headline = "Training on more languages lowers ERR for these languages."
        if in_general is not None:
            agree = "agree well enough" if significant(in_general) else "are too few or too unlike"
            detail += f" They {agree} to extend that to languages like them ({p_is(in_general)})."
    elif curse["high"] < 0:
        headline = "Training on more languages raises ERR for these languages."
    else:
        headline = "There is no clear evidence that more languages lower ERR."
    everyone = arm["all_languages"]["curse"]
    if arm["excluded"] and everyone["p"] is not None:
        detail += f" With {listing(arm['excluded'])} included it is {number(everyone['decline'])} ({p_is(everyone['p'])})."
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
        sentences.append("Every other k is significantly beaten.")
    yield f"The highest measured mean ERR is {number(peak['err'])}, at k = {peak['k']}.", " ".join(sentences)


def _best_k(summary: Record) -> Iterator[Finding]:
    arm = plain_arm(summary)
    languages = {code: arm["languages"][code] for code in arm["included"]}
    if len(languages) < 2 or all(len(language["frontier"]) < 2 for language in languages.values()):
        return
    detail = f"Mean k* is {number(arm['mean_best_k_test'], 1)} when chosen on test, as the paper does"
    if any(language["best_k_chosen_on"] == "dev" for language in languages.values()):
        detail += f", and {number(arm['mean_best_k'], 1)} when chosen on dev"
    plausible = {
        code: language["peak"]["plausible_k"]
        for code, language in languages.items()
        if language["frontier"][0]["k"] == 1 and language["peak"]["plausible_k"]
    }
    helped = [code for code, ks in plausible.items() if 1 not in ks]
    interior = sum(language["best_k_test"] > 1 for language in languages.values())
    detail += (
        f". {interior} of {len(languages)} languages peak above k = 1, which noise alone often produces."
    )
    if helped:
        headline = (
            f"Only for {listing(helped)}" if 2 * len(helped) < len(plausible) else f"For {listing(helped)}"
        )
        yield f"{headline} is some k above 1 significantly better than training alone.", detail
    elif plausible:
        yield "For no language is any k significantly better than training alone.", detail
    else:
        yield "Whether any language gains from company cannot be tested.", detail


def _titled(name: str, arm: Record) -> str:
    return f"Arm “{name}” ({settings(arm['changes'])})" if arm["changes"] else f"Arm “{name}”"


def _controls(summary: Record) -> Iterator[Finding]:
    plain = f"“{summary['plain_arm']}”"
    compared = {name: arm for name, arm in compared_arms(summary).items() if arm["versus_plain"]}
    for name, arm in compared.items():
        comparison, title = arm["versus_plain"], _titled(name, arm)
        decline = comparison["decline"]
        test = decline or comparison["overall"]
        evidence = limits(test)
        if test["p"] is not None:
            evidence += f"; {p_is(test['p_holm'], 'Holm-adjusted p' if len(compared) > 1 else 'p')}"
        evidence += "" if comparison["paired"] else "; unpaired"
        detail = f"a difference of {number(test['difference'], sign='+')} ({evidence})."
        if decline:
            gain = decline["gain_at_high_k"]
            detail = (
                f"Its decline is {number(decline['arm']['decline'])} against {number(decline['plain']['decline'])}, "
                f"{detail} At k = {spans(decline['high_k'])} its ERR differs by "
                f"{number(gain['difference'], sign='+')} ({limits(gain)})."
            )
            verdict = "declines more steeply than" if test["difference"] > 0 else "declines less than"
            unclear = "shows no clear difference in decline from"
        else:
            detail = f"At k = {comparison['by_k'][0]['k']}, the only one that they share, ERR shows {detail}"
            verdict = "scores higher than" if test["difference"] > 0 else "scores lower than"
            unclear = "shows no clear difference from"
        if test["p"] is None:
            yield f"{title} has too few runs to be tested against {plain}.", detail
        else:
            yield f"{title} {verdict if significant(test['p_holm']) else unclear} {plain}.", detail


def _less_data(summary: Record) -> Iterator[Finding]:
    for name, arm in summary["arms"].items():
        if not arm["alone_on_less"]:
            continue
        row = arm["alone_on_less"][-1]
        detail = (
            f"At k = {row['k']} its ERR is {number(row['together']['err'])}; each language alone on "
            f"{row['tokens_each']:,} tokens reaches {number(row['alone']['err'])}. Sharing a model makes a difference "
            f"of {number(row['difference'], sign='+')} ({limits(row)})."
        )
        if significant(row["p"]):
            verdict = (
                "costs ERR beyond the loss of data"
                if row["difference"] < 0
                else "makes up for some lost data"
            )
        else:
            verdict = "has no clear effect beyond leaving each language less data"
        yield f"In arm “{name}”, sharing the budget {verdict}.", detail


def _lookup(summary: Record) -> Iterator[Finding]:
    lookup, curse = summary["lookup"], plain_arm(summary)["curse"]
    if not lookup or lookup["decline"] is None:
        return
    detail = (
        f"On the same subsets and values of k its decline is {number(lookup['decline'])}, and the model's "
        f"{number(curse['decline'])}. The table has no capacity limit and no training, so all that it loses is "
        "lost to conflicting labels."
    )
    if lookup["conflicts"]:
        words = [f"“{conflict['word']}”" for conflict in lookup["conflicts"][:3]]
        detail += f" The languages disagree most on {listing(words)}."
    if round(lookup["decline"], 3) > 0:
        yield "Labels conflict: a pooled lookup table loses ERR as languages are added.", detail
    else:
        yield "A pooled lookup table loses no ERR as languages are added.", detail


def _step_cap(summary: Record) -> Iterator[Finding]:
    improving = plain_arm(summary)["still_improving"]
    if improving is None:
        return
    first, last = improving["by_k"][0], improving["by_k"][-1]
    detail = "Such a run had its best dev score in the last eighth of its steps, so more steps might have raised it."
    if first is not last:
        shares = [
            f"{percent(at['share'])} of {count(at['runs'], 'run')} at k = {at['k']}" for at in (first, last)
        ]
        detail += f" The share is {listing(shares)}."
    yield f"{percent(improving['share'])} of runs were still improving at the step cap.", detail


def _partners(summary: Record) -> Iterator[Finding]:
    effects = plain_arm(summary)["partners"]
    if effects is None:
        return
    found = sorted(
        (effect for effect in effects if significant(effect["q"])), key=lambda effect: effect["effect"]
    )
    if not found:
        detail = f"None of {len(effects)} pairs passes false-discovery control at 5%. Small effects may still exist."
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
        detail += f" For {name}, significance is lost without {' or '.join(languages)}."
    if not found:
        yield f"k* shows no clear relation to {listing(list(correlations)).replace(' and ', ' or ')}.", detail
    else:
        doubt = ", but one language can undo that" if fragile else ""
        yield f"k* correlates with {listing(list(found))}{doubt}.", detail


def _published(summary: Record) -> Iterator[Finding]:
    if summary["published"] is None:
        return
    ours, theirs = (summary["published"]["growing"][side] for side in ("ours", "published"))
    if ours["relative_drop"] is None:
        return
    yield (
        f"Over the paper's ten languages, ERR drops {percent(ours['relative_drop'])} from its peak to k = 12; "
        f"the paper reports {percent(theirs['relative_drop'])}.",
        f"Here it goes from {number(ours['err_peak'])} at k = {ours['peak_k']} to {number(ours['err_twelve'])}, "
        f"there from {number(theirs['err_peak'])} at k = {theirs['peak_k']} to {number(theirs['err_twelve'])}. "
        "Test sets and training details differ, so compare shapes rather than digits.",
    )
