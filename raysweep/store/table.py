"""The results as a table: one row per arm, trial and language."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.store import marker
from raysweep.store.records import PlanRecord, Result
from raysweep.store.store import Store
from raysweep.study.settings import ModelSettings, TrainSettings

RESULTS = "results.parquet"
_SEAL = ".results.seal"  # matches for as long as neither the table nor what it was made from has changed

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_SETTINGS = {
    name: (get_args(field.annotation) or [field.annotation])[0]  # `int | None` is stored as int
    for name, field in (ModelSettings.model_fields | TrainSettings.model_fields).items()
} | {"schedule": str}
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
    store = out if isinstance(out, Store) else Store(out)
    marker.check_sweep(store.files)
    table = _read_sealed(store, store.fingerprint())
    return (_build(store) if table is None else table).to_pandas()


def write_results(store: Store) -> pd.DataFrame:
    """Bring `results.parquet` up to date, and return what it holds."""
    fingerprint = store.fingerprint()  # first, so that a result that arrives meanwhile breaks the seal
    table = _read_sealed(store, fingerprint)
    if table is None:
        table = _build(store)
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer)
        data = buffer.getvalue().to_pybytes()
        store.write_file(RESULTS, data)
        store.write_file(_SEAL, _seal(fingerprint, data))
    return table.to_pandas()


def _seal(fingerprint: str, data: bytes) -> bytes:
    return hashlib.sha256(f"{fingerprint} {_COLUMNS}".encode() + data).hexdigest().encode()


def _read_sealed(store: Store, fingerprint: str) -> pa.Table | None:
    data = store.read_file(RESULTS)
    if data is None or store.read_file(_SEAL) != _seal(fingerprint, data):
        return None
    return pq.ParquetFile(pa.BufferReader(data)).read()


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
    columns = dict(zip(_COLUMNS, zip(*picked, strict=True), strict=True))
    columns["steps_per_language"] = tuple(map(plan.steps_per_language.get, columns["arm"]))
    return pa.table(columns, schema=SCHEMA)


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
