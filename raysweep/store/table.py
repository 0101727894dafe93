"""The results as a table: one row per arm, trial and language."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.store.records import PlanRecord, Result
from raysweep.store.store import Store
from raysweep.study.settings import ModelSettings, TrainSettings

RESULTS = "results.parquet"

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_SETTINGS = {
    name: (get_args(field.annotation) or [field.annotation])[0]  # `int | None` is stored as int
    for name, field in (ModelSettings.model_fields | TrainSettings.model_fields).items()
}
_COLUMNS: dict[str, Any] = {
    "trial": str,
    "arm": str,
    "seed": int,
    "repeat": int,
    "k": int,
    "subset": str,
    "language": str,
    "dev_err": float,
    "test_err": float,
    "best_step": int,
    "steps": int,
    "step_cap": int,
    "budget": int,
    "test_sample": int,
    **_SETTINGS,
    **{f"{split}_{count}": int for split in ("dev", "test") for count in ("tokens", "changed", "correct")},
    "train_tokens": int,
    "trained_tokens": int,
    "test_source": str,
}
SCHEMA = pa.schema({name: _ARROW_TYPES[kind] for name, kind in _COLUMNS.items()})


def load_results(out: str | Path | Store) -> pd.DataFrame:
    """Every finished trial of a sweep's current plan, whether or not the sweep has ended."""
    return _build(out if isinstance(out, Store) else Store(out)).to_pandas()


def write_results(store: Store) -> pd.DataFrame:
    """Write `results.parquet` anew, and return what it holds."""
    table = _build(store)
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer)
    store.write_file(RESULTS, buffer.getvalue().to_pybytes())
    return table.to_pandas()


def _build(store: Store) -> pa.Table:
    plan = store.read_plan()
    # Each trial's rows are made once, and then picked for every arm that holds the trial.
    rows: list[tuple[Any, ...]] = []
    spans: dict[str, range] = {}
    for result in store.results(plan.ids):
        start = len(rows)
        rows.extend(_rows(result, plan))
        spans[result.trial.id] = range(start, len(rows))
    picked = [
        (trial.id, arm, *rows[row])
        for arm, trials in plan.arms.items()
        for trial in trials
        for row in spans.get(trial.id, ())
    ]
    if not picked:
        return SCHEMA.empty_table()
    return pa.table(list(zip(*picked, strict=True)), schema=SCHEMA)


def _rows(result: Result, plan: PlanRecord) -> Iterator[tuple[Any, ...]]:
    """The columns after `trial` and `arm`."""
    trial = result.trial
    design = (trial.seed, trial.repeat, trial.k, "+".join(trial.subset))
    training = (result.best_step, result.steps, trial.step_cap, trial.budget, trial.test_sample)
    settings = (*trial.model.model_dump().values(), *trial.train.model_dump().values())
    for code in trial.subset:
        dev, test, language = result.dev[code], result.test[code], plan.languages[code]
        counts = (dev.tokens, dev.changed, dev.correct, test.tokens, test.changed, test.correct)
        data = (language.train_tokens, result.trained_tokens[code], language.test_source)
        yield (*design, code, dev.err, test.err, *training, *settings, *counts, *data)
