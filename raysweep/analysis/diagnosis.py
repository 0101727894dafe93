"""Why runs fail: how they learn, and which kinds of mistake they make, at each k."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysweep.analysis.arms import RUN, ArmResults
from raysweep.analysis.estimate import Record, Unavailable
from raysweep.analysis.scale import Scale
from raysweep.store import Store
from raysweep.store.curves import load_curves

WORDS = ("seen", "unseen")
MISTAKES = {"missed": "missed edits", "wrong": "wrong edits", "broken": "right words broken"}
MISTAKE_COLUMNS = [f"{words}_{mistake}" for words in WORDS for mistake in MISTAKES]
# A curve is read from each trial's own file, so a large sweep's are sampled.
MOST_CURVES = 12
MOST_RUNS = 100


def errors_by_k(rows: pd.DataFrame, languages: Sequence[str], scale: Scale) -> list[Record]:
    """Each kind's share, such that the six add up to what the mean test score lacks of perfection."""
    total = "test_changed" if scale.reduction else "test_tokens"
    needed = [*MISTAKE_COLUMNS, total]
    rows = rows[rows["trained"]].reindex(columns=[*RUN, "language", *needed]).dropna()
    if rows.empty or not scale.is_built_in:
        raise Unavailable("they need counts that only normalization has, and older trials did not record")
    rows = rows[rows["language"].isin(languages) & (rows[total] > 0)]
    k = rows["subset"].str.count(r"\+") + 1
    shares = rows[MISTAKE_COLUMNS].astype(float).div(rows[total], axis=0)
    by_k = shares.groupby([k, rows["language"]], observed=True).mean().groupby(level=0)
    runs = k[~rows.duplicated(RUN)].value_counts().to_dict()
    errors = [
        {"k": k, "runs": runs[k]}
        | {words: {kind: cells[f"{words}_{kind}"].mean() for kind in MISTAKES} for words in WORDS}
        for k, cells in by_k
        if len(cells) == len(languages)
    ]
    if not errors:
        raise Unavailable("at no k does every language have counts of errors by kind")
    return errors


def learning_curves(store: Store | None, arm: ArmResults, languages: Sequence[str]) -> list[Record]:
    """For each k, the mean dev score and training loss at each evaluation."""
    if store is None:
        raise Unavailable("a sweep folder has them, and a table has not")
    if arm.runs["step_cap"].max() <= 1:
        raise Unavailable("the trainer learns in a single pass")
    ks = np.unique(arm.k)
    if len(ks) > MOST_CURVES:
        ks = ks[np.unique(np.geomspace(1, len(ks), MOST_CURVES).round().astype(int) - 1)]
    # A trial's id is a hash, so the first by id are a random sample.
    sample = arm.runs[arm.runs["k"].isin(ks)].sort_values("trial")
    sample = sample.groupby("k").head(max(MOST_RUNS, 3 * len(languages)))
    rows = load_curves(store, trials=sample["trial"].tolist())
    rows = rows[rows["language"].isin(languages)].merge(sample[["trial", "k"]], on="trial")
    trained = sample.assign(language=sample["subset"].str.split("+")).explode("language")
    rows = rows.merge(trained[["trial", "language"]])
    curves: list[Record] = [
        {"k": k, "runs": each["trial"].nunique(), "points": _mean_curve(each, f"dev_{arm.scale.name}")}
        for k, each in rows.groupby("k")
        if each["language"].nunique() == len(languages)
    ]
    if not any(len(curve["points"]) > 1 for curve in curves):
        raise Unavailable("no k has runs of every language that were evaluated more than once")
    return curves


def _mean_curve(rows: pd.DataFrame, score: str) -> list[Record]:
    """A run that has stopped keeps its last values, or the curve would jump to those that go on."""
    dev = rows.pivot_table(score, ["language", "trial"], "step", dropna=True).ffill(axis=1)
    by_trial = rows.drop_duplicates(["trial", "step"])
    loss = by_trial.pivot(index="trial", columns="step", values="loss").ffill(axis=1).mean()
    running = by_trial["step"].value_counts().sort_index()
    mean = dev.groupby(level="language").mean().mean()
    return [
        {"step": step, "dev": mean.get(step), "loss": loss.get(step), "running": count}
        for step, count in running.items()
        if 2 * count >= running.max()
    ]
