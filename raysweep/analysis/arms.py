"""The results of each arm as matrices with a row per run and a column per language."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysweep.analysis.estimate import Floats
from raysweep.errors import RaysweepError
from raysweep.study.settings import ModelSettings, TrainSettings

SETTINGS = ("budget", "test_sample", *ModelSettings.model_fields, *TrainSettings.model_fields)
RUN = ["subset", "seed", "repeat"]  # names a run within its arm, and pairs it with another arm's
MAX_LANGUAGES = 256


@dataclass(frozen=True)
class Arm:
    name: str
    settings: dict[str, Any]  # those that the results state
    languages: tuple[str, ...]  # the columns: every language that some run trained on
    runs: pd.DataFrame  # RUN, k, and the steps taken where they are known
    trained: NDArray[np.bool_]
    dev: Floats  # NaN where the run has no ERR for the language
    test: Floats

    @property
    def k(self) -> NDArray[np.int64]:
        return self.runs["k"].to_numpy()

    @property
    def scored(self) -> list[str]:
        """The languages that have a test ERR."""
        return list(compress(self.languages, (~np.isnan(self.test)).sum(0)))

    def columns(self, languages: Sequence[str]) -> list[int]:
        return [self.languages.index(language) for language in languages]

    def scores(self, languages: Sequence[str]) -> Floats:
        return self.test[:, self.columns(languages)]

    def select(self, rows: NDArray[Any]) -> "Arm":
        runs = self.runs.iloc[rows].reset_index(drop=True)
        return replace(self, runs=runs, trained=self.trained[rows], dev=self.dev[rows], test=self.test[rows])


def split_arms(results: pd.DataFrame) -> list[Arm]:
    """The arms of a results table, in the order of their first rows."""
    return [_arm(str(name), rows) for name, rows in results.groupby("arm", sort=False, observed=True)]


def _arm(name: str, rows: pd.DataFrame) -> Arm:
    # Sorted, so that no result depends on the order of the rows.
    rows = rows.sort_values(RUN)
    run = rows.groupby(RUN, sort=False, observed=True).ngroup().to_numpy()
    runs = rows.drop_duplicates(RUN).filter([*RUN, "best_step", "steps", "step_cap"]).reset_index(drop=True)
    members = runs["subset"].astype(str).str.split("+").explode()
    languages = pd.Index(sorted(members.unique()))
    if len(languages) > MAX_LANGUAGES:
        raise RaysweepError(f"arm {name!r} has {len(languages):,} languages; the limit is {MAX_LANGUAGES}")

    trained = np.zeros((len(runs), len(languages)), bool)
    trained[members.index, languages.get_indexer(pd.Index(members))] = True
    runs["k"] = trained.sum(1)
    column = languages.get_indexer(pd.Index(rows["language"]))
    dev, test = np.full((2, *trained.shape), np.nan)
    test[run, column] = rows["test_err"]
    dev[run, column] = rows.get("dev_err", np.nan)
    return Arm(name, _settings(name, rows), tuple(languages), runs, trained, dev, test)


def _settings(name: str, rows: pd.DataFrame) -> dict[str, Any]:
    settings = {}
    for key, column in rows.filter(SETTINGS).items():
        values = column.drop_duplicates().tolist()
        if len(values) > 1:
            raise RaysweepError(
                f"arm {name!r} mixes runs whose {key} differs ({values[0]}, {values[1]}), and they cannot be "
                "pooled: give each setting a name of its own in the column 'arm'"
            )
        value = None if pd.isna(values[0]) else values[0]
        settings[str(key)] = int(value) if isinstance(value, float) and value.is_integer() else value
    return settings
