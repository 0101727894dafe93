"""What models score on the languages that they were not trained on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import Record, Unavailable, attempt
from raysweep.analysis.frontier import Frontier


def describe_zero_shot(arm: ArmResults, left_out: Sequence[str]) -> Record:
    scored = list(arm.zero_shot.columns)
    if not scored:
        raise Unavailable("no run was scored on a language outside its subset (score: all)")
    included = [language for language in scored if language not in left_out] or scored
    each = zero_shot_frontier(arm, scored)
    together = zero_shot_frontier(arm, included)
    record: Record = {
        "included": included,
        "frontier": together.points(included),
        "languages": {language: each.points_of(column) for column, language in enumerate(scored)},
        "unavailable": {},
    }
    attempt(record, "trend", lambda: trend(together))
    attempt(record, "transfer", lambda: _transfer(arm))
    return record


def zero_shot_frontier(arm: ArmResults, languages: Sequence[str]) -> Frontier:
    scores = arm.zero_shot[list(languages)].to_numpy()
    runs = ~np.isnan(scores).all(1)
    return Frontier(arm.k[runs], scores[runs], arm.scale)


def trend(frontier: Frontier) -> Record:
    """The highest third of the values of k minus the lowest. Either way is of interest, so p is two-sided."""
    low, high = frontier.thirds()
    difference = frontier.decline().times(-frontier.scale.sign)
    return {"low_k": frontier.ks[low], "high_k": frontier.ks[high], **difference.tested("difference")}


def _transfer(arm: ArmResults) -> list[Record]:
    """Each model of one language on every language, its own included."""
    alone = arm.select(arm.k == 1)
    if alone.zero_shot.isna().all(axis=None):
        raise Unavailable("no model of a single language was scored on another")
    scores = alone.zero_shot.combine_first(pd.DataFrame(alone.test, columns=list(arm.languages)))
    by_source = scores.sort_index(axis=1).groupby(alone.runs["subset"], observed=True)
    means, runs = by_source.mean(), by_source.count().to_numpy()
    return [
        {
            "source": means.index[row],
            "language": means.columns[column],
            arm.scale.name: means.iat[row, column],
            "runs": runs[row, column],
        }
        for row, column in zip(*np.nonzero(runs), strict=True)
    ]
