"""The findings on what to train, and on the settings that were chosen on dev."""

from collections.abc import Iterator, Sequence

from raysweep.analysis.estimate import ALPHA, Record
from raysweep.analysis.report import words
from raysweep.analysis.report.words import (
    Finding,
    count,
    limits,
    listing,
    number,
    plain_arm,
    quoted,
    some,
    terms,
    values_of_k,
)

MOST_NAMED = 4  # arms; the tables have them all


def for_targets(summary: Record) -> Iterator[Finding]:
    """For each target, from the first arm that follows it."""
    first: dict[str, str] = {}
    for name, arm in summary["arms"].items():
        if arm["target"]:
            first.setdefault(arm["target"], name)
    for target, name in first.items():
        language = summary["arms"][name]["languages"][target]
        source = f" This is from the runs of arm {quoted(name)}." if len(summary["arms"]) > 1 else ""
        if advice := language["recommendation"]:
            yield _advice(target, advice), _evidence(summary, advice) + source
        else:
            reason = language["unavailable"]["recommendation"]
            yield (
                f"What to train for {target} cannot be told.",
                f"There is no advice because {reason}.{source}",
            )


def _advice(target: str, advice: Record) -> str:
    partners = some([code for code in advice["subset"] if code != target], 12)
    if advice["evidence"] == "clear":
        return f"Train {target} with {partners}: on dev, that clearly beats {target} by itself."
    if advice["evidence"] == "likely":
        return f"Train {target} with {partners}: on dev, that is probably better, though not clearly."
    if words.below_zero(advice["candidate"]):
        return f"Train {target} alone: on dev, even the most promising company is clearly worse."
    return f"Train {target} alone: on dev, no company that was tried is clearly better."


def _evidence(summary: Record, advice: Record) -> str:
    t, candidate, alone = terms(summary), advice["candidate"], advice["alone"]
    name = (
        "+".join(candidate["subset"])
        if len(candidate["subset"]) <= 12
        else count(len(candidate["subset"]), "language")
    )
    among = "the only subset tried with partners"
    if advice["subsets_tried"] > 1:
        among = f"the most promising of {advice['subsets_tried']:,} subsets with partners"
    detail = (
        f"With luck discounted, {name}, {among}, has a gain in dev {t.label} of {number(candidate['gain'])} "
        f"({limits(candidate)})."
    )
    if None not in (candidate["test"], alone["test"]):
        detail += (
            f" On test, which had no say, it scores {number(candidate['test'])} "
            f"({count(candidate['runs'], 'run')}), against {number(alone['test'])} without partners "
            f"({count(alone['runs'], 'run')})"
        )
        contradicts = advice["evidence"] and t.sign * (candidate["test"] - alone["test"]) <= 0
        detail += ", which does not bear the advice out." if contradicts else "."
    if helping := advice["helping"]:
        detail += f" Clearly better than the typical partner: {listing(helping)}."
    if advice["evidence"] == "likely":
        detail += " More seeds would settle the comparison with training alone."
    return detail


def for_each_language(summary: Record) -> Iterator[Finding]:
    arm = plain_arm(summary)
    advice = {
        code: each["recommendation"] for code, each in arm["languages"].items() if each["recommendation"]
    }
    # Among a dozen languages, one would often get such advice by chance.
    sure = {
        code: each["subset"]
        for code, each in advice.items()
        if each["evidence"] == "clear" and 1 - each["candidate"]["chance"] < ALPHA / len(advice)
    }
    if sure and not arm["target"]:
        subsets = [f"{'+'.join(subset)} for {code}" for code, subset in sure.items()]
        yield (
            f"On dev, well-chosen company clearly beats training alone for {some(list(sure), 12)}.",
            f"Train {some(subsets, 5)}. The test is corrected for the number of languages. The table of "
            "recommendations has the evidence and the test scores.",
        )


def groups(summary: Record) -> Iterator[Finding]:
    arm, t = plain_arm(summary), terms(summary)
    if not arm["groups"] or words.has_one_k(summary):
        return
    fewest, most = arm["groups"][0], arm["groups"][-1]
    point = words.scale(summary).point
    enough = next(group for group in arm["groups"] if t.sign * (most["dev"] - group["dev"]) <= point)
    scores = {len(group["subsets"]): group["test"] for group in (fewest, enough, most)}
    with_each = listing([f"{number(test)} with {count(models, 'model')}" for models, test in scores.items()])
    yield (
        f"With the subsets that are best on dev, mean test {t.label} is {with_each}.",
        f"On dev, it takes {count(enough['models'], 'model')} to come within {point:g} of the best that the "
        f"trained subsets give these {len(arm['included'])} languages. This describes the runs and is not a "
        "test: more models can also pick more lucky runs.",
    )


def tuning(summary: Record) -> Iterator[Finding]:
    t, plain = terms(summary), quoted(summary["plain_arm"])
    tuned = [(name, arm) for name, arm in summary["arms"].items() if arm["tuned"]]
    for name, arm in tuned[:MOST_NAMED]:
        keys = listing([key.replace("_", " ") for key in arm["tuned"][0]["settings"]])
        how = f"With {keys} tuned for each k" if arm["ranges"] else f"With its own {keys} at each k"
        headline, detail = _outcome(summary, f"{how}, arm {quoted(name)}", arm, arm["tuned"])
        if comparison := arm["versus_plain"]:
            overall, ks = comparison["overall"], [at["k"] for at in comparison["by_k"]]
            detail += (
                f" At {values_of_k(ks)}, its mean {t.label} differs from that of {plain} by "
                f"{number(overall['difference'], sign='+')} ({limits(overall)})."
            )
        yield headline, detail
        yield from _edges(f"arm {quoted(name)}", "range", arm["tuned"])


def grids(summary: Record) -> Iterator[Finding]:
    for name, grid in list(summary["grids"].items())[:MOST_NAMED]:
        if best := grid["best_on_dev"]:
            subject = f"With the point that is best on dev at each k, the grid {quoted(name)}"
            yield _outcome(summary, subject, best, best["frontier"])
            yield from _edges(f"the grid {quoted(name)}", "values", best["frontier"])


def _outcome(summary: Record, subject: str, searched: Record, choices: Sequence[Record]) -> Finding:
    """Whether the curse survives the search, or with one k, what the search scores."""
    t, curse = terms(summary), searched["curse"]
    chosen: dict[str, list[int]] = {}
    for choice in choices:
        chosen.setdefault(words.choice(choice), []).append(choice["k"])
    detail = "The table has the settings."
    if len(chosen) <= MOST_NAMED:
        detail = f"It has {'; '.join(f'{settings} at {values_of_k(ks)}' for settings, ks in chosen.items())}."

    if curse and curse["decline"] is not None:
        detail = (
            f"Its {t.decline} from {values_of_k(curse['low_k'])} to {values_of_k(curse['high_k'])} is "
            f"{number(curse['decline'])} ({limits(curse)}). {detail}"
        )
    elif points := [point for point in searched["frontier"] if point[t.key] is not None]:
        return (
            f"{subject} has a test {t.label} of {number(points[0][t.key])} at k = {points[0]['k']}.",
            detail,
        )
    if not curse or curse["p"] is None:
        return f"{subject} has too few runs to be tested for a curse.", detail
    verdict = t.declines if words.above_zero(curse) else "improves" if words.below_zero(curse) else None
    return f"{subject} {verdict or 'shows no clear change'} as languages are added.", detail


def _edges(where: str, searched: str, choices: Sequence[Record]) -> Iterator[Finding]:
    edges: dict[tuple[str, str], list[int]] = {}
    for choice in choices:
        for key, end in choice["at_edge"].items():
            edges.setdefault((key.replace("_", " "), end), []).append(choice["k"])
    if edges:
        keys = listing(list(dict.fromkeys(key for key, _ in edges)))
        ends = [f"{key} is at the {end} end at {values_of_k(ks)}" for (key, end), ks in edges.items()]
        yield (
            f"In {where}, the choice of {keys} sits at the edge of the {searched} searched.",
            f"The chosen {'; '.join(ends)}. A better value may lie beyond.",
        )
