"""Frontiers, tests and the report, from results alone."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from raysweep import __version__
from raysweep.analysis.report.findings import findings
from raysweep.analysis.report.gaps import gaps
from raysweep.analysis.report.page import PAGE, render
from raysweep.analysis.report.words import count
from raysweep.analysis.source import REPORT, open_source
from raysweep.analysis.summary import summarize
from raysweep.collector import collector_paused
from raysweep.errors import RaysweepError
from raysweep.notices import printable
from raysweep.store import Store
from raysweep.store.marker import PLAN
from raysweep.store.table import RESULTS

SUMMARY = "summary.json"
_HEADLINES = 6
_SEAL = REPORT + ".source"  # a digest of the report's files and of all that they were made from


class Summary(dict[str, Any]):
    """What summary.json holds. `report` is where report.html was written, if it was."""

    report: str | None = None

    def __repr__(self) -> str:
        """The findings' headlines, since the numbers would fill a notebook. `dict(summary)` shows those."""
        headlines = [finding["headline"] for finding in self["findings"]]
        lines = [f"Summary of {count(self['trials']['done'], 'trial')}:"]
        lines += [f"- {headline}" for headline in headlines[:_HEADLINES]]
        lines += [f"- and {len(headlines) - _HEADLINES} more, in ['findings']"] * (
            len(headlines) > _HEADLINES
        )
        lines += [f"Report: {self.report}"] * bool(self.report)
        return "\n".join(map(printable, lines))


# A corpus is a million small objects, and scanning them again and again took a fifth of the time.
@collector_paused()
def analyze(
    sweep: str | Path | pd.DataFrame,
    output: str | Path | None = None,
    *,
    arm: str | None = None,
    target: str | None = None,
    metric: str | None = None,
    lower_is_better: bool | None = None,
    exclude: Sequence[str] | None = None,
    uriel: Mapping[str, str] | None = None,
    band: Literal["runs", "languages"] = "runs",
) -> Summary:
    """Analyse a sweep or a results table, write the report, and return its summary.

    sweep: a sweep folder or URI, or the results as a CSV or Parquet file or a DataFrame.
    output: a folder or URI. By default `report` in the sweep, `NAME-report` beside a table, and for a
        DataFrame nowhere.
    arm: the plain arm, which the report is about and the others are compared with. By default the first.
    target: follow this language alone, in the runs that trained on it. By default each arm's own, if any.
    metric: read the columns `test_<metric>` and `dev_<metric>`. By default the task's own.
    lower_is_better: for a metric that raysweep does not know.
    exclude: the languages to leave out of averages. By default those whose ERR is below zero at every k.
    uriel: ISO 639 codes that stand for languages in the typology, such as `{"trde": "tur"}`.
    band: whether the frontier figure's band covers noise between runs or, as in the paper, languages.
    """
    if band not in ("runs", "languages"):
        raise RaysweepError(f"band must be 'runs' or 'languages', not {band!r}")
    opened = open_source(sweep, metric, lower_is_better)
    exclude = [exclude] if isinstance(exclude, str) else exclude
    summary = Summary(summarize(opened, arm, target, exclude, uriel or {}))
    summary.update(findings=findings(summary), gaps=gaps(summary))

    destination = opened.report if output is None else (Store(output), "")
    if destination:
        store, folder = destination
        files = render(summary, opened.name, band)
        summary["files"] = sorted(files)
        _remove_stale(store, folder, summary["files"])
        files[SUMMARY] = json.dumps(summary, indent=1, allow_nan=False).encode()
        list(store.files.map(lambda name: store.write_file(folder + name, files[name]), files))
        summary.report = store.url(folder + PAGE)
    return summary


def update_report(store: Store) -> Summary:
    """Write a sweep's report with the defaults, unless the one there is whole and of these very results."""
    with suppress(ValueError, LookupError, TypeError):
        summary = Summary(json.loads(store.read_file(REPORT + SUMMARY) or b""))
        if store.read_file(_SEAL) == _seal(store, summary):
            summary.report = store.url(REPORT + PAGE)
            return summary
    summary = analyze(store.location)
    store.write_file(_SEAL, _seal(store, summary))
    return summary


def _seal(store: Store, summary: Summary) -> bytes:
    names = [PLAN, RESULTS, *(REPORT + name for name in (SUMMARY, *summary["files"]))]
    digest = hashlib.sha256(__version__.encode())
    for data in store.files.map(store.read_file, names):
        digest.update(hashlib.sha256(data or b"").digest())
    return digest.hexdigest().encode()


def _remove_stale(store: Store, folder: str, current: Sequence[str]) -> None:
    """An earlier report's figure that this one lacks could end up in a paper. Nothing else is touched."""
    with suppress(ValueError, LookupError, TypeError):
        for name in json.loads(store.read_file(folder + SUMMARY) or b"")["files"]:
            if name not in current and re.fullmatch(r"(tables|figures)/\w+\.\w+", name):
                store.files.delete(folder + name)
