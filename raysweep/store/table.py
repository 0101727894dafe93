"""The results as a table: one row per arm, trial and language."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.scoring import ACCURACY, Errors, Metric, Mistakes
from raysweep.store import marker
from raysweep.store.records import PlanRecord, Result
from raysweep.store.store import Store
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import LOOKUP, Trial
from raysweep.tasks import TASKS, get_task

RESULTS = "results.parquet"
_SEAL = ".results.seal"  # matches for as long as neither the table nor what it was made from has changed

_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_SPLITS = ("dev", "test")
_MISTAKES = [(among.name, kind.name) for among in fields(Errors) for kind in fields(Mistakes)]


def _kind(annotation: Any) -> type:
    """`int | None` is stored as int, and a choice of words as str."""
    first = (get_args(annotation) or [annotation])[0]
    return first if isinstance(first, type) else type(first)


def metrics_of(task: str) -> tuple[Metric, ...]:
    """The task's own, and accuracy."""
    return tuple(dict.fromkeys([get_task(task).metric, ACCURACY]))


def _columns(task: str) -> dict[str, type]:
    settings = ModelSettings.model_fields | TrainSettings.model_fields
    return {
        **{"trial": str, "arm": str, "target": str, "tuning": bool},
        **{"seed": int, "repeat": int, "k": int, "subset": str, "language": str, "trained": bool},
        **{f"{split}_{metric.name}": float for metric in metrics_of(task) for split in _SPLITS},
        **{"best_step": int, "steps": int, "step_cap": int, "budget": int, "test_sample": int},
        **{name: _kind(field.annotation) for name, field in settings.items()},
        **{"task": str, "trainer": str, "own": str, "device": str, "precision": str},
        **{f"{split}_{count}": int for split in _SPLITS for count in ("tokens", "changed", "correct")},
        **{f"{among}_{kind}": int for among, kind in _MISTAKES},
        **{"train_tokens": int, "trained_tokens": int, "test_source": str},
    }


COLUMNS = {name: kind for task in TASKS for name, kind in _columns(task).items()}  # that any task writes


def load_results(sweep: str | Path | Store, *, tuning: bool = False) -> pd.DataFrame:
    """Every finished trial of a sweep's current plan, whether or not the sweep has ended.

    `tuning` adds the runs by which a tuned arm's settings were chosen.
    """
    store = sweep if isinstance(sweep, Store) else Store(sweep)
    marker.check_sweep(store.files)
    table = None if tuning else _read_sealed(store, store.fingerprint())
    return (_build(store, tuning) if table is None else table).to_pandas()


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
    return hashlib.sha256(f"{fingerprint} {COLUMNS}".encode() + data).hexdigest().encode()


def _read_sealed(store: Store, fingerprint: str) -> pa.Table | None:
    data = store.read_file(RESULTS)
    if data is None or store.read_file(_SEAL) != _seal(fingerprint, data):
        return None
    return pq.ParquetFile(pa.BufferReader(data)).read()


def _build(store: Store, tuning: bool = False) -> pa.Table:
    plan = store.read_plan()
    schema = pa.schema({name: _ARROW_TYPES[kind] for name, kind in _columns(plan.task).items()})
    # Each trial's rows are made once, and then picked for every arm that holds the trial.
    ids = plan.ids if tuning else plan.design_ids
    rows = {result.trial.id: list(_rows(result, plan)) for result in store.results(ids)}
    picked = [
        (trial.id, arm, design.target, is_tuning, *row)
        for arm, design in plan.designs.items()
        for is_tuning, trials in ((False, plan.arms[arm]), (True, design.tuning))
        for trial in trials
        for row in rows.get(trial.id, ())
    ]
    if not picked:
        return schema.empty_table()
    columns = dict(zip(schema.names, zip(*picked, strict=True), strict=True))
    columns["steps_per_language"] = tuple(
        map(plan.steps_per_language.get, columns["arm"], columns["steps_per_language"])
    )
    return pa.table(columns, schema=schema)


def _rows(result: Result, plan: PlanRecord) -> Iterator[tuple[Any, ...]]:
    """The columns after those of the arm."""
    trial, metrics = result.trial, metrics_of(plan.task)
    design = (trial.seed, trial.repeat, trial.k, "+".join(trial.subset))
    training = (result.best_step, result.steps, trial.step_cap, trial.budget, trial.test_sample)
    own = trial.own and json.dumps(trial.own, sort_keys=True)
    origin = (trial.task, trial.trainer, own, *map(result.provenance.get, ("device", "precision")))
    shared = (*training, *_settings(trial), *origin)
    for code in (*trial.subset, *trial.zero_shot):
        dev, test, language = result.dev[code], result.test[code], plan.languages[code]
        scores = [metric.of(split) for metric in metrics for split in (dev, test)]
        counts = (dev.tokens, dev.changed, dev.correct, test.tokens, test.changed, test.correct)
        errors = result.errors and result.errors[code]
        mistakes = [getattr(getattr(errors, among), kind) if errors else None for among, kind in _MISTAKES]
        data = (language.train_tokens, result.trained_tokens.get(code, 0), language.test_source)
        yield (*design, code, code in trial.subset, *scores, *shared, *counts, *mistakes, *data)


def _settings(trial: Trial) -> list[Any]:
    """The lookup table takes one step, and has no other setting."""
    settings = trial.model.model_dump() | trial.train.model_dump()
    return [
        None if trial.trainer == LOOKUP and key != "max_steps" else value for key, value in settings.items()
    ]
