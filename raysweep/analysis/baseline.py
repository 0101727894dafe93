"""The lookup table on an arm's subsets and test tokens, from whole training splits."""

from collections.abc import Sequence

import numpy as np

from raysweep.analysis.arms import ArmResults
from raysweep.analysis.estimate import Record, Unavailable
from raysweep.analysis.frontier import Frontier
from raysweep.data.corpus import Corpus
from raysweep.data.sampling import test_split
from raysweep.scoring import Counts
from raysweep.trainers.lookup import PooledLookup

MOST_CONFLICTS = 15


def describe_lookup(corpus: Corpus | None, arm: ArmResults, included: Sequence[str]) -> Record:
    if corpus is None:
        raise Unavailable("it needs the corpus, which a sweep folder has and a table has not")
    if not corpus.task.edits_text:
        raise Unavailable(
            f"it is no baseline for {corpus.task.name}, where few test words are seen in training"
        )
    if not included:
        raise Unavailable("no language has a test score")
    languages = [corpus.languages[code] for code in arm.languages]
    tests = [test_split(language, arm.settings["test_sample"]) for language in languages]
    lookup = PooledLookup([language.train for language in languages])
    first = np.unique(arm.subset_numbers, return_index=True)[1]
    correct = lookup.correct(np.vstack([arm.trained[first], np.eye(len(languages), dtype=bool)]), tests)
    scores = np.full(correct.shape, np.nan)
    for column in arm.columns(arm.scored):
        sizes = len(tests[column]), tests[column].changed
        scores[:, column] = [arm.scale.of(Counts(*sizes, right)) for right in correct[:, column].tolist()]
    own, pooled = (
        scores[len(first) :].diagonal(),
        np.where(np.isnan(arm.test), np.nan, scores[arm.subset_numbers]),
    )

    name = arm.scale.name
    each, together = (Frontier(arm.k, s, arm.scale) for s in (pooled, pooled[:, arm.columns(included)]))
    return {
        "frontier": [
            {"k": k, name: score} for k, score in zip(together.ks, together.aggregate.value, strict=True)
        ],
        "decline": together.decline().value if together.complete.sum() > 1 else None,
        "own": own[arm.columns(included)].mean(),
        "languages": {
            code: {
                "own": own[column],
                "frontier": [{"k": point["k"], name: point[name]} for point in each.points_of(column)],
            }
            for code, column in zip(arm.scored, arm.columns(arm.scored), strict=True)
        },
        "conflicts": lookup.conflicts(arm.languages, MOST_CONFLICTS),
    }
