"""The results of each arm as matrices with a row per run and a column per language."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysweep.analysis.estimate import Floats, Record
from raysweep.analysis.frontier import Frontier
from raysweep.analysis.scale import Scale
from raysweep.errors import RaysweepError
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.space import MAX_LANGUAGES

_TUNABLE = (*ModelSettings.model_fields, *TrainSettings.model_fields, "own")
SETTINGS = ("task", "trainer", "target", "budget", "test_sample", *_TUNABLE)
TUNED = "tuned"  # stands for the value of a setting that was chosen for each k
RUN = ["subset", "seed", "repeat"]  # names a run within its arm, and pairs it with another arm's


@dataclass(frozen=True)
class ArmResults:
    name: str
    scale: Scale
    settings: Record  # those that the results state
    settings_by_k: dict[int, Record]  # the values of those that are TUNED
    languages: tuple[str, ...]  # the columns: every language that some run trained on
    runs: pd.DataFrame  # RUN, k, and the trial and its steps where they are known
    trained: NDArray[np.bool_]
    dev: Floats  # NaN where the run has no score for the language, and for a target's partners
    test: Floats
    zero_shot: pd.DataFrame  # (run, language): test scores outside the run's subset

    @property
    def k(self) -> NDArray[np.int64]:
        return self.runs["k"].to_numpy()

    @property
    def target(self) -> str | None:
        return self.settings.get("target")

    @property
    def budget(self) -> float | None:
        """In tokens. A table may give a word instead, such as "full"."""
        budget = self.settings.get("budget")
        return None if isinstance(budget, str) else budget

    @property
    def followed(self) -> list[str]:
        """The languages that the report is about."""
        return [self.target] if self.target else list(self.languages)

    @property
    def scored(self) -> list[str]:
        """Those of them that have a test score."""
        return list(compress(self.languages, (~np.isnan(self.test)).sum(0)))

    def columns(self, languages: Sequence[str]) -> list[int]:
        return [self.languages.index(language) for language in languages]

    def scores(self, languages: Sequence[str]) -> Floats:
        return self.test[:, self.columns(languages)]

    def frontier(self, languages: Sequence[str]) -> Frontier:
        return Frontier(self.k, self.scores(languages), self.scale)

    def by_subset(self, scores: Floats) -> tuple[NDArray[np.intp], Floats]:
        """Each distinct subset's first run and its mean scores, smaller subsets first."""
        subset = self.subset_numbers
        means = pd.DataFrame(scores).groupby(subset).mean().to_numpy(copy=True)
        return np.unique(subset, return_index=True)[1], means

    @cached_property
    def subset_numbers(self) -> NDArray[np.intp]:
        """Each run's row in `by_subset`."""
        return np.asarray(self.runs.groupby(["k", "subset"], observed=True).ngroup(), np.intp)

    def members(self, run: int) -> list[str]:
        return list(compress(self.languages, self.trained[run]))

    def select(self, rows: NDArray[Any]) -> Self:
        runs, zero_shot = (frame.iloc[rows].reset_index(drop=True) for frame in (self.runs, self.zero_shot))
        scores = {"dev": self.dev[rows], "test": self.test[rows], "zero_shot": zero_shot}
        return replace(self, runs=runs, trained=self.trained[rows], **scores)


def split_arms(
    results: pd.DataFrame, scale: Scale, tuned: Mapping[str, Collection[str]] | None = None
) -> list[ArmResults]:
    """The arms of a results table, in the order of their first rows. `tuned` has each one's searched keys."""
    return [
        _arm(str(name), rows, scale, (tuned or {}).get(str(name), ()))
        for name, rows in results.groupby("arm", sort=False, observed=True)
    ]


def _arm(name: str, rows: pd.DataFrame, scale: Scale, tuned: Collection[str]) -> ArmResults:
    # Numbered in sorted order, so that no result depends on the order of the rows.
    run = rows.groupby(RUN, observed=True).ngroup().to_numpy()
    first = np.unique(run, return_index=True)[1]
    runs = rows.filter([*RUN, "trial", "best_step", "steps", "step_cap"]).iloc[first].reset_index(drop=True)
    members = runs["subset"].astype(str).str.split("+").explode()
    column, scored = pd.factorize(rows["language"], sort=True)
    languages = pd.Index(sorted(members.unique()))
    if (count := len({*languages, *scored})) > MAX_LANGUAGES:
        raise RaysweepError(f"arm {name!r} has {count:,} languages; the limit is {MAX_LANGUAGES}")

    trained = np.zeros((len(runs), len(languages)), bool)
    trained[members.index, languages.get_indexer(pd.Index(members))] = True
    runs["k"] = trained.sum(1)
    settings, by_k = _settings(name, rows, runs["k"].to_numpy()[run], tuned)
    followed = trained & (languages == settings["target"]) if settings.get("target") else trained

    def matrix(split: str) -> pd.DataFrame:
        scores = np.full((len(runs), len(scored)), np.nan)
        scores[run, column] = rows.get(f"{split}_{scale.name}", np.nan)
        return pd.DataFrame(scores, columns=list(scored))

    dev, test = matrix("dev"), matrix("test")
    inside = pd.DataFrame(trained, columns=languages).reindex(columns=test.columns, fill_value=False)
    own_dev, own_test = (np.where(followed, each.reindex(columns=languages), np.nan) for each in (dev, test))
    zero_shot = test.mask(inside).dropna(axis=1, how="all")
    return ArmResults(
        name, scale, settings, by_k, tuple(languages), runs, trained, own_dev, own_test, zero_shot
    )


def _settings(
    name: str, rows: pd.DataFrame, k: NDArray[np.int64], tuned: Collection[str]
) -> tuple[Record, dict[int, Record]]:
    """The arm's settings, and each k's values of those that were searched or that differ between k."""
    stated = rows.filter(SETTINGS).assign(k=k).drop_duplicates().sort_values("k")
    for key in stated.columns.drop("k"):
        groups = stated.groupby("k")[key] if key in _TUNABLE else [(None, stated[key])]
        for _, column in groups:
            if len(values := column.drop_duplicates().tolist()) > 1:
                raise RaysweepError(
                    f"arm {name!r} mixes runs whose {key} differs ({values[0]}, {values[1]}), and they "
                    "cannot be pooled: give each setting a name of its own in the column 'arm'"
                )
    by_k = {int(row.pop("k")): _plain_values(row) for row in stated.to_dict("records")}
    settings = next(iter(by_k.values()))
    varied = [
        key for key in settings if key in tuned or any(at.get(key) != settings[key] for at in by_k.values())
    ]
    chosen = {k: {key: at.get(key) for key in varied} for k, at in by_k.items() if varied}
    return settings | dict.fromkeys(varied, TUNED), chosen


def _plain_values(row: dict[Any, Any]) -> Record:
    """With None for a blank, whole numbers as integers, and an own trainer's keys beside the others."""
    values: Record = {str(key): None if pd.isna(value) else value for key, value in row.items()}
    values |= {key: int(v) for key, v in values.items() if isinstance(v, float) and v.is_integer()}
    sections = json.loads(values.pop("own", None) or "{}").values()
    if values.get("target") is None:
        values.pop("target", None)
    return values | {key: value for own in sections for key, value in own.items() if key not in SETTINGS}
