"""What there is to analyse: a sweep, which also knows its plan and corpus, or a plain table."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import pandas as pd

from raysweep.analysis.table import check_frame, parse_table
from raysweep.data.corpus import Corpus
from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.store.records import PlanRecord
from raysweep.store.table import load_results

REPORT = "report/"  # its folder in a sweep
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")


@dataclass(frozen=True)
class Source:
    name: str
    results: pd.DataFrame
    report: tuple[Store, str] | None = None  # where the report goes by default: a store, and a folder in it
    plan: PlanRecord | None = None
    corpus: Corpus | None = None
    failed: set[str] = field(default_factory=set)


def open_source(source: str | Path | pd.DataFrame) -> Source:
    if isinstance(source, pd.DataFrame):
        opened = Source("results", check_frame(source, "the table"))
    elif "://" in str(source):
        uri = urlsplit(str(source))
        path = PurePosixPath(uri.path)
        if path.suffix.lower() in TABLE_SUFFIXES:
            opened = _open_table(Store(uri._replace(path=str(path.parent)).geturl()), path.name)
        else:
            opened = _open_sweep(Store(source))
    else:
        file = Path(source).expanduser()
        if not file.exists():
            raise RaysweepError(f"{source} does not exist: give a sweep folder, or a CSV or Parquet table")
        opened = _open_sweep(Store(file)) if file.is_dir() else _open_table(Store(file.parent), file.name)
    if opened.results.empty:
        raise RaysweepError(f"{opened.name} has no results to analyse yet")
    return opened


def _open_sweep(store: Store) -> Source:
    plan = store.read_plan()
    failed = set(store.failures()) & plan.ids
    return Source(plan.name, load_results(store), (store, REPORT), plan, store.read_corpus(), failed)


def _open_table(folder: Store, name: str) -> Source:
    data = folder.read_file(name)
    if data is None:
        raise RaysweepError(f"{folder.url(name)} does not exist")
    # Named after the table, so that it replaces neither another table's report nor a sweep's.
    return Source(name, parse_table(data, name), (folder, f"{PurePosixPath(name).stem}-report/"))
