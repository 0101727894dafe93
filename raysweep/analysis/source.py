"""What there is to analyse: a sweep, which also knows its plan and corpus, or a plain table."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import pandas as pd

from raysweep.analysis.table import ResultsTable, check_frame, choose_scale, parse_table
from raysweep.data.corpus import Corpus
from raysweep.errors import RaysweepError
from raysweep.paths import expand_home
from raysweep.store import Store
from raysweep.store.records import PlanRecord
from raysweep.store.table import load_results

REPORT = "report/"  # its folder in a sweep
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")


@dataclass(frozen=True)
class ResultsSource:
    name: str
    table: ResultsTable
    report: tuple[Store, str] | None = None  # where the report goes by default: a store, and a folder in it
    # The rest is a sweep's.
    store: Store | None = None
    plan: PlanRecord | None = None
    corpus: Corpus | None = None
    failed: set[str] = field(default_factory=set)
    tuning_done: set[str] = field(default_factory=set)  # the tuning runs that have a result


def open_source(
    source: str | Path | pd.DataFrame, metric: str | None, lower_is_better: bool | None
) -> ResultsSource:
    if isinstance(source, pd.DataFrame):
        opened = ResultsSource("results", check_frame(source, "the table", metric, lower_is_better))
    else:
        store, file = _locate(source)
        if file is None:
            opened = _open_sweep(store, metric, lower_is_better)
        elif (data := store.read_file(file)) is None:
            raise RaysweepError(f"{store.url(file)} does not exist")
        else:
            # Named after the table, so that it replaces neither another table's report nor a sweep's.
            report = store, f"{PurePosixPath(file).stem}-report/"
            opened = ResultsSource(file, parse_table(data, file, metric, lower_is_better), report)
    if opened.table.rows.empty:
        raise RaysweepError(f"{opened.name} has no results to analyse yet")
    return opened


def _locate(source: str | Path) -> tuple[Store, str | None]:
    """A sweep, or a table's folder and its name there."""
    if "://" in str(source):
        uri = urlsplit(str(source))
        path = PurePosixPath(uri.path)
        if path.suffix.lower() in TABLE_SUFFIXES:
            return Store(uri._replace(path=str(path.parent)).geturl()), path.name
        return Store(source), None
    file = expand_home(source)
    if not file.exists():
        raise RaysweepError(f"{source} does not exist: give a sweep folder, or a CSV or Parquet table")
    return (Store(file), None) if file.is_dir() else (Store(file.parent), file.name)


def _open_sweep(store: Store, metric: str | None, lower_is_better: bool | None) -> ResultsSource:
    plan, rows = store.read_plan(), load_results(store)
    scale = choose_scale(rows.columns, "the sweep", metric, None)
    if lower_is_better not in (None, scale.lower_is_better):
        raise RaysweepError(
            f"in a sweep, {'lower' if scale.lower_is_better else 'higher'} {scale.label} is better"
        )
    failed = set(store.failures()) & plan.ids
    tuning = {trial.id for design in plan.designs.values() for trial in design.tuning}
    sweep = store, plan, store.read_corpus(), failed, store.finished(tuning) if tuning else set()
    return ResultsSource(plan.name, ResultsTable(rows, scale), (store, REPORT), *sweep)
