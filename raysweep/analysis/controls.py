"""What causes the decline: each arm against the plain one, languages alone on less data, and the step cap."""

from collections.abc import Sequence

import numpy as np

from raysweep.analysis.arms import RUN, ArmResults
from raysweep.analysis.estimate import Record, Unavailable
from raysweep.analysis.frontier import Frontier, Ints

# The possible cause that more of each setting would cure.
REMEDIES = {
    "language_tag": "conflicting labels",
    "max_steps": "too few steps",
    "steps_per_language": "too few steps",
    "width": "too few parameters",
    "layers": "too few parameters",
    "feedforward": "too few parameters",
    "adapter": "too few parameters",
    "patience": "too few steps",
}
# These have no "more": whichever way they are changed, a gain is the recipe's.
RECIPE = {
    "lr",
    "warmup",
    "schedule",
    "weight_decay",
    "label_smoothing",
    "language_temperature",
    "word_power",
    "augment",
    "dropout",
}
RECIPE_CAUSE = "the training recipe"
LAST_STRETCH = 1 / 8  # of the step cap: 1,000 of the paper's 8,000 steps


def changes(arm: ArmResults, plain: ArmResults) -> Record:
    """The settings in which `arm` differs, with its values."""
    ours, theirs = arm.settings, plain.settings
    differing = {key: ours.get(key) for key in ours | theirs if ours.get(key) != theirs.get(key)}
    if "trainer" in differing:  # it has no use for the other trainer's settings
        return {key: value for key, value in differing.items() if value is not None}
    return differing


def remedies(arm: ArmResults, plain: ArmResults) -> list[str]:
    """The causes that `arm` removes. None if it changes anything else too: a gain could be due to that."""
    causes = []
    for key, value in changes(arm, plain).items():
        before = plain.settings.get(key) or 0
        if key in RECIPE:
            causes.append(RECIPE_CAUSE)
        elif (
            key in REMEDIES
            and not isinstance(value, str)
            and not isinstance(before, str)
            and (value or 0) >= before
        ):
            causes.append(REMEDIES[key])
        else:
            return []
    return list(dict.fromkeys(causes))


def compare(arm: ArmResults, plain: ArmResults, included: Sequence[str]) -> Record:
    """`arm` minus `plain`, over the languages and values of k that both have."""
    languages = sorted(set(included) & set(plain.scored))
    if not languages:
        raise Unavailable(f"it is scored on none of the languages of {plain.name}")
    ks = np.intersect1d(_complete_ks(arm, languages), _complete_ks(plain, languages))
    if not len(ks):
        raise Unavailable(f"it shares no complete k with {plain.name}")
    arm, plain = (each.select(np.isin(each.k, ks)) for each in (arm, plain))

    paired = _paired(arm, plain, languages)
    if paired:
        arm, plain = paired
    ours, theirs = arm.frontier(languages), plain.frontier(languages)
    if paired:
        gain = Frontier(arm.k, arm.scores(languages) - plain.scores(languages), arm.scale).aggregate
    else:
        gain = ours.aggregate - theirs.aggregate

    comparison = {
        "paired": bool(paired),
        "runs": len(arm.k),
        "languages": languages,
        "by_k": [{"k": k, **gain[index].record("difference")} for index, k in enumerate(ks)],
        "overall": gain.mean().tested("difference"),
        "decline": None,
    }
    if len(ks) > 1:
        low, high = ours.thirds()
        comparison["decline"] = {
            "low_k": ks[low],
            "high_k": ks[high],
            "arm": ours.decline().record("decline"),
            "plain": theirs.decline().record("decline"),
            "gain_at_high_k": gain[high].mean().tested("difference"),
            **(gain[low].mean() - gain[high].mean()).times(arm.scale.sign).tested("difference"),
        }
    return comparison


def _complete_ks(arm: ArmResults, languages: Sequence[str]) -> Ints:
    frontier = arm.frontier(languages)
    return frontier.ks[frontier.complete]


def _paired(
    arm: ArmResults, plain: ArmResults, languages: Sequence[str]
) -> tuple[ArmResults, ArmResults] | None:
    """The runs that match in subset, seed and repeat, unless that would lose a k or most of the runs."""
    pairs = arm.runs[RUN].reset_index().merge(plain.runs[RUN].reset_index(), on=RUN)
    if 2 * len(pairs) < min(len(arm.k), len(plain.k)):
        return None
    ours, theirs = arm.select(pairs["index_x"].to_numpy()), plain.select(pairs["index_y"].to_numpy())
    differences = Frontier(ours.k, ours.scores(languages) - theirs.scores(languages), arm.scale)
    return (ours, theirs) if differences.complete.sum() == len(np.unique(arm.k)) else None


def alone_on_less(arm: ArmResults, arms: Sequence[ArmResults], included: Sequence[str]) -> list[Record]:
    """A fixed budget's frontier beside each language alone on budget/k tokens: what is left is sharing."""
    budget = arm.budget or 0
    together, name = arm.frontier(included), arm.scale.name
    rows = []
    for solo in arms:
        share = solo.budget
        if not share or list(changes(solo, arm)) != ["budget"] or not set(included) <= set(solo.scored):
            continue
        alone = solo.frontier(included)
        if alone.ks.tolist() != [1] or not alone.complete[0]:
            continue
        for index, k in enumerate(together.ks):
            if together.complete[index] and k > 1 and abs(share * k - budget) <= 0.01 * budget:
                rows.append(
                    {
                        "k": k,
                        "tokens_each": share,
                        "alone_arm": solo.name,
                        "together": together.aggregate[index].record(name),
                        "alone": alone.aggregate[0].record(name),
                        **(together.aggregate[index] - alone.aggregate[0]).tested("difference"),
                    }
                )
    if not rows:
        raise Unavailable(f"no arm trains each language alone on {budget:,}/k tokens")
    return sorted(rows, key=lambda row: row["k"])


def still_improving(arm: ArmResults) -> Record:
    """The share of runs that the step cap ended with their best dev score in its last eighth."""
    runs = arm.runs.reindex(columns=["k", "best_step", "steps", "step_cap"]).astype(float)
    # Some run is always the longest. Only a length that recurs is a sign of a cap.
    longest = runs.groupby("k")["steps"].transform("max")
    recurring = runs["steps"][runs["steps"].duplicated()]
    runs["step_cap"] = runs["step_cap"].fillna(longest.where(longest.isin(recurring), np.inf))
    runs["steps"] = runs["steps"].fillna(runs["step_cap"])
    runs = runs.dropna()
    if runs.empty:
        raise Unavailable("the results have no columns best_step and steps")
    if np.isinf(runs["step_cap"]).all():
        raise Unavailable("the results have no column step_cap, and the runs' lengths show no cap")
    if runs["step_cap"].max() <= 1:
        raise Unavailable("the trainer learns in a single pass")
    improving = (runs["steps"] >= runs["step_cap"]) & (
        runs["best_step"] >= (1 - LAST_STRETCH) * runs["step_cap"]
    )
    by_k = improving.groupby(runs["k"].astype(int)).agg(share="mean", runs="size")
    return {"share": improving.mean(), "by_k": by_k.reset_index().to_dict("records")}
