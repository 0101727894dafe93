"""`raysweep.run`: train what a plan is missing, then write the results table and the report."""

import shlex
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from raysweep import __version__
from raysweep.environment import environment
from raysweep.errors import RaysweepError
from raysweep.store import Store, StoreError
from raysweep.store.changes import plan_changes
from raysweep.store.marker import PLAN
from raysweep.study.planning import Plan, plan
from raysweep.study.reading import Overrides, SpaceSource
from raysweep.tuning.backlog import Backlog
from raysweep.tuning.display import Display
from raysweep.tuning.options import DeviceChoice, Options
from raysweep.tuning.run_log import log, run_log
from raysweep.tuning.searchers import SearchAlg, start_planner
from raysweep.tuning.signals import Interrupted, Signals
from raysweep.tuning.timing import Timing

if TYPE_CHECKING:
    import pandas as pd
    from ray.tune import Callback

    from raysweep.analysis import Summary

_REPORT_MODULES = (
    "raysweep.store.table",
    "raysweep.analysis.terminal",
    "raysweep.analysis.report.figures",
    "scipy.stats",
)
# Ray, Tune, the environment and the log belong to the whole process, so its threads' runs take turns.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True, repr=False)
class Outcome:
    """A sweep in which every planned trial has a result."""

    output: str
    planned: int
    trained: int  # by this run; the rest were in the store
    timing: Timing
    results: "pd.DataFrame"
    summary: "Summary"

    def __repr__(self) -> str:
        counts = f"{self.planned:,} trials, {self.trained:,} trained by this run"
        return f"{self.output}: {counts}. {self.timing}\n{self.summary!r}"


def run(
    space: SpaceSource | Plan,
    *,
    data: str | Path | None = None,
    output: str | Path | None = None,
    overrides: Overrides = None,
    task: str | None = None,
    columns: Mapping[str, str | int] | None = None,
    device: DeviceChoice = "auto",
    trials_per_gpu: int | None = None,
    address: str | None = None,
    wait: float = 600,
    checkpoint_seconds: float = 60,
    search_alg: SearchAlg | None = None,
    callbacks: "Sequence[Callback]" = (),
    tensorboard: bool = False,
    quiet: bool = False,
) -> Outcome:
    """Run the trials that `output` does not hold yet, then analyse the sweep.

    space: a `Plan`, or with `data`, `overrides`, `task` and `columns` what `raysweep.plan` takes.
    output: a folder or URI. By default `outputs/<name of the space>`.
    device: `auto` takes GPUs if torch can use any.
    trials_per_gpu: by default chosen to fit.
    address: of a Ray cluster, `auto` or `HOST:PORT`. By default the caller's `ray.init`, or a private Ray.
    wait: the seconds to go without a node that can run a trial.
    checkpoint_seconds: the most training that a kill can cost a trial.
    search_alg: returns a fresh Tune searcher, in place of the `tune.algorithm` of the tuned arms.
    callbacks, tensorboard: watch the Tune trials. Their files go to `output/tune`.
    quiet: print nothing.

    Raises `RaysweepError` if a trial is left without a result, and `KeyboardInterrupt` after a signal.
    Either way nothing is lost, and the same call goes on from there.
    """
    began = time.time()
    options = Options(
        address=address,
        device=device,
        trials_per_gpu=trials_per_gpu,
        checkpoint_seconds=checkpoint_seconds,
        wait=wait,
        tensorboard=tensorboard,
        callbacks=tuple(callbacks),
        search_alg=search_alg,
        quiet=quiet,
    )
    if not isinstance(space, Plan):
        space = plan(space, data=data, overrides=overrides, task=task, columns=columns)
    elif data or overrides or task or columns:
        raise RaysweepError("A plan is fixed. Give data, overrides, task and columns to raysweep.plan.")
    return run_plan(space, output, options, began)


def run_plan(sweep_plan: Plan, output: str | Path | None, options: Options, began: float) -> Outcome:
    """`began` is the `time.time()` that the timing counts from."""
    store = Store(Path("outputs", sweep_plan.name) if output is None else output)
    signals, display = Signals(), Display(options.quiet)
    with _one_at_a_time, signals.caught(), store.lock() as token, run_log(store, began):
        log.info("raysweep %s has planned %s.", __version__, sweep_plan.name)
        with display:
            for notice in (*sweep_plan.notices, *plan_changes(store, sweep_plan)):
                display.say(f"Note: {notice}")
            backlog, earlier = None, store.read_file(PLAN)
            try:
                store.write_plan(sweep_plan)
                backlog = Backlog(start_planner(sweep_plan, store, options.search_alg), store, display.say)
                planned, done = backlog.planned, len(backlog.done)
                display.say(f"{store}: {planned:,} trials, {done:,} done, {planned - done:,} to run.")
                stats = _train(backlog, token, options, display, signals) if backlog else []
            except RaysweepError:
                # A refused run leaves the table as it was.
                if earlier and (backlog is None or not backlog.begun):
                    with suppress(StoreError):
                        store.write_file(PLAN, earlier)
                raise

        from raysweep.store.table import write_results

        results = write_results(store)
        if signals.received is not None:
            raise Interrupted(signals.received)

        from raysweep.analysis import update_report
        from raysweep.analysis.terminal import print_summary

        # The store alone says what is finished.
        wanted = {trial.id for trial in backlog.planner.plan.trials} - backlog.found
        trained, planned = store.finished(wanted), len(wanted) + len(backlog.found)
        missing = len(wanted - trained)
        if missing and results.empty:
            display.say("There is nothing to report yet. Any report in the folder is of an earlier plan.")
        with suppress(*([RaysweepError] if missing else [])):  # there may be nothing to report
            summary = update_report(store)
            if not options.quiet:
                print_summary(summary)
        timing = Timing.of(began, stats)
        display.say(str(timing))
        if missing:
            raise RaysweepError(
                f"{missing:,} of {planned:,} trials failed. "
                f"`raysweep status {shlex.quote(str(store))}` lists the causes, "
                "and the same command tries them again."
            )
    return Outcome(str(store), planned, len(trained), timing, results, summary)


def _train(
    backlog: Backlog, token: str, options: Options, display: Display, signals: Signals
) -> list[dict[str, float]]:
    """Returns the statistics of all that trained."""
    # Only now does a run need Ray. It reads this as it is imported: the log should have every line, in order.
    with environment(RAY_DEDUP_LOGS="0"):
        from raysweep.tuning.driver import Driver

    def load_report_modules() -> None:
        """They take seconds, which the driver has to spare once the trials are training."""
        display.stepped.wait()
        for name in _REPORT_MODULES:
            if not over.is_set():
                import_module(name)

    over = threading.Event()
    loader = threading.Thread(target=load_report_modules, daemon=True)
    loader.start()
    driver = Driver(backlog, token, options, display, signals)
    try:
        driver.run()
    finally:
        over.set()
        display.stepped.set()
        loader.join()
    return driver.stats
