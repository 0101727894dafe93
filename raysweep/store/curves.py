"""The learning curves as a table: one row per trial, language and evaluation."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from raysweep.store.store import Store
from raysweep.store.table import metrics_of


def load_curves(
    sweep: str | Path | Store, *, tuning: bool = False, trials: Iterable[str] | None = None
) -> pd.DataFrame:
    """The curves of the finished trials of a sweep's current plan, or of those among `trials`, by id.

    `loss` is the whole trial's mean training loss since the evaluation before. `tuning` adds tuning runs.
    """
    store = sweep if isinstance(sweep, Store) else Store(sweep)
    plan = store.read_plan()
    ids = plan.ids if tuning else plan.design_ids
    trials = [trials] if isinstance(trials, str) else trials
    metrics = metrics_of(plan.task)
    rows = [
        (result.trial.id, code, point.step, point.loss, *(metric.of(counts) for metric in metrics))
        for result in store.results(ids if trials is None else ids.intersection(trials))
        for point in result.curve
        for code, counts in point.dev.items()
    ]
    numbers = {"step": int, "loss": float} | {f"dev_{metric.name}": float for metric in metrics}
    return pd.DataFrame(rows, columns=["trial", "language", *numbers]).astype(numbers)
