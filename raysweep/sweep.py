"""`raysweep.run`: train what a plan is missing, then write the results table and the report."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.study.planning import Plan, plan
from raysweep.study.reading import Overrides, Source
from raysweep.tuning.display import Display
from raysweep.tuning.options import Options
from raysweep.tuning.signals import Interrupted, Signals

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Timing:
    """In seconds from the start of the call or command. The first two are None if nothing was trained."""

    first_step: float | None
    training: float | None  # from the first step to the last
    total: float
    model_steps: int

    def __str__(self) -> str:
        total = f"total {self.total:.1f} s"
        if self.first_step is None:
            return f"Time: {total}."
        return (
            f"Time: first training step after {self.first_step:.1f} s, "
            f"{self.model_steps:,} model-steps in {self.training:.1f} s, {total}."
        )


@dataclass(frozen=True)
class Outcome:
    """A sweep in which every planned trial has a result."""

    output: str
    planned: int
    trained: int  # by this run; the rest were in the store
    timing: Timing
    results: "pd.DataFrame" = field(repr=False)
    summary: Any = field(repr=False)  # what `raysweep.analyze` returns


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
    store = Store(Path("outputs", sweep_plan.name) if output is None else output)
    signals = Signals()
    with signals.caught(), store.lock() as token:
        with Display(quiet) as display:
            trained, failed, stats = _train(sweep_plan, store, token, settings, display, signals)
        try:
            results, summary = _report(store, any_results=failed < len(sweep_plan.trials), quiet=quiet)
        finally:
            timing = _timing(began, stats)
            display.say(str(timing))
    if failed:
        raise RaysweepError(
            f"{failed:,} of {len(sweep_plan.trials):,} trials failed. "
            f"`raysweep status {store}` lists the causes, and the same command tries them again."
        )
    return Outcome(str(store), len(sweep_plan.trials), trained, timing, results, summary)


def _train(
    sweep_plan: Plan, store: Store, token: str, options: Options, display: Display, signals: Signals
) -> tuple[int, int, list[dict[str, float]]]:
    """Returns how many trials were trained, how many failed, and each engine's statistics."""
    store.write_plan(sweep_plan)
    finished = store.finished(trial.id for trial in sweep_plan.trials)
    missing = [trial for trial in sweep_plan.trials if trial.id not in finished]
    display.say(
        f"{store}: {len(sweep_plan.trials):,} trials, {len(finished):,} done, {len(missing):,} to run."
    )
    if not missing:
        return 0, 0, []

    from raysweep.tuning.driver import run_trials  # only now does a run need Ray

    supervisor = run_trials(sweep_plan, missing, store, token, options, display, signals)
    if signals.received is not None:
        raise Interrupted(signals.received)
    if supervisor.error is not None:
        raise supervisor.error
    failed = supervisor.tally.failed
    return len(missing) - failed, failed, supervisor.keeper.stats


def _report(store: Store, any_results: bool, quiet: bool) -> tuple["pd.DataFrame", Any]:
    from raysweep.store.table import write_results

    results = write_results(store)
    if not any_results:
        return results, None

    from raysweep.analysis import analyze
    from raysweep.analysis.terminal import print_summary

    summary = analyze(store.location)
    if not quiet:
        print_summary(summary)
    return results, summary


def _timing(began: float, stats: list[dict[str, float]]) -> Timing:
    total = time.time() - began
    stepped = [engine for engine in stats if engine.get("first_step")]
    if not stepped:
        return Timing(None, None, total, 0)
    first = min(engine["first_step"] for engine in stepped)
    last = max(engine["last_step"] for engine in stepped)
    return Timing(first - began, last - first, total, int(sum(engine["model_steps"] for engine in stepped)))
