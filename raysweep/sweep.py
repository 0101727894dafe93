"""`raysweep.run`: train what a plan is missing, then write the results table and the report."""

import hashlib
import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysweep import __version__
from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.study.planning import Plan, plan
from raysweep.study.reading import Overrides, Source
from raysweep.tuning.display import Display
from raysweep.tuning.logbook import log, logbook
from raysweep.tuning.options import Options
from raysweep.tuning.signals import Interrupted, Signals
from raysweep.tuning.timing import Timing

if TYPE_CHECKING:
    import pandas as pd

    from raysweep.analysis import Summary
    from raysweep.tuning.supervisor import Supervisor

_REPORT_MODULES = ("raysweep.store.table", "raysweep.analysis.terminal", "raysweep.analysis.report.figures")
_REPORT_SOURCE = "report/.source"  # a digest of the report's summary and of all that it was made from


@dataclass(frozen=True)
class Outcome:
    """A sweep in which every planned trial has a result."""

    output: str
    planned: int
    trained: int  # by this run; the rest were in the store
    timing: Timing
    results: "pd.DataFrame" = field(repr=False)
    summary: "Summary" = field(repr=False)


def run(
    space: Source,
    *,
    data: str | Path | None = None,
    output: str | Path | None = None,
    overrides: Overrides = None,
    quiet: bool = False,
    began: float | None = None,
    **options: Any,
) -> Outcome:
    """Run the trials of a search space that `output` does not hold yet, then analyse the sweep.

    `space`, `data` and `overrides` are as for `raysweep.plan`. `output` is a folder or URI, by default
    `outputs/<name of the space>`. `began` is the `time.time()` that the timing counts from. The other
    keywords are the fields of `raysweep.tuning.options.Options`.

    Raises `RaysweepError` if a trial is left without a result, and `KeyboardInterrupt` after a signal.
    Either way nothing is lost, and the same call goes on from there.
    """
    began = began or time.time()
    settings = Options(**options)
    sweep_plan = plan(space, data=data, overrides=overrides)
    planned = len(sweep_plan.trials)
    store = Store(Path("outputs", sweep_plan.name) if output is None else output)
    signals, display = Signals(), Display(quiet)
    # The driver has time to spare while the engines train, and the report's libraries take seconds to load.
    loader = threading.Thread(target=lambda: list(map(import_module, _REPORT_MODULES)))
    with signals.caught(), store.lock() as token, logbook(store, began):
        log.info("raysweep %s has planned %s.", __version__, sweep_plan.name)
        with display:
            supervisor = _train(sweep_plan, store, token, settings, display, signals, loader.start)
        if loader.is_alive():
            loader.join()
        if supervisor and supervisor.error:
            raise supervisor.error

        from raysweep.store.table import write_results

        results = write_results(store)
        if signals.received is not None:
            raise Interrupted(signals.received)
        failed = supervisor.tally.failed if supervisor else 0
        if failed < planned:
            summary = _report(store, quiet)
        timing = Timing.of(began, supervisor.keeper.stats if supervisor else [])
        display.say(str(timing))
        if failed:
            raise RaysweepError(
                f"{failed:,} of {planned:,} trials failed. "
                f"`raysweep status {store}` lists the causes, and the same command tries them again."
            )
    return Outcome(
        str(store), planned, supervisor.tally.done_here if supervisor else 0, timing, results, summary
    )


def _train(
    sweep_plan: Plan,
    store: Store,
    token: str,
    options: Options,
    display: Display,
    signals: Signals,
    on_first_step: Callable[[], None],
) -> "Supervisor | None":
    """None if nothing was missing."""
    store.write_plan(sweep_plan)
    finished = store.finished(trial.id for trial in sweep_plan.trials)
    missing = [trial for trial in sweep_plan.trials if trial.id not in finished]
    display.say(
        f"{store}: {len(sweep_plan.trials):,} trials, {len(finished):,} done, {len(missing):,} to run."
    )
    if not missing:
        return None

    from raysweep.tuning.driver import run_trials  # only now does a run need Ray

    return run_trials(sweep_plan, missing, store, token, options, display, signals, on_first_step)


def _report(store: Store, quiet: bool) -> "Summary":
    """Write the report, unless the one in the store is of these very results."""
    from raysweep.analysis import PAGE, SUMMARY, Summary, analyze
    from raysweep.analysis.terminal import print_summary
    from raysweep.store.marker import PLAN
    from raysweep.store.table import RESULTS

    page, stored = f"report/{PAGE}", f"report/{SUMMARY}"

    def source() -> bytes:
        files = [store.read_file(name) or b"" for name in (PLAN, RESULTS, stored, page)]
        return hashlib.sha256(b"".join([__version__.encode(), *files])).hexdigest().encode()

    if store.read_file(_REPORT_SOURCE) == source():
        summary = Summary(json.loads(store.read_file(stored) or b""))
        summary.report = store.url(page)
    else:
        log.info("Writing the report.")
        summary = analyze(store.location)
        store.write_file(_REPORT_SOURCE, source())
    if not quiet:
        print_summary(summary)
    return summary
