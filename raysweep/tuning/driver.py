"""Brings up Ray and the engines, and runs a plan's missing trials on them."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import ray

from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.study.planning import Plan
from raysweep.study.trial import NUMERICS, Trial
from raysweep.tuning import launch
from raysweep.tuning.backlog import Backlog
from raysweep.tuning.cluster import Capacity, cluster_layout
from raysweep.tuning.display import Display, clock
from raysweep.tuning.host import Setup
from raysweep.tuning.keeper import Keeper
from raysweep.tuning.layout import (
    Layout,
    affordable_cores,
    estimate_seconds,
    running_order,
    trials_per_gpu,
)
from raysweep.tuning.logbook import log
from raysweep.tuning.machine import Machine, this_machine
from raysweep.tuning.options import Options
from raysweep.tuning.place import Place
from raysweep.tuning.signals import Signals
from raysweep.tuning.supervisor import Supervisor
from raysweep.tuning.tally import Tally


def run_trials(
    plan: Plan,
    trials: Sequence[Trial],
    store: Store,
    token: str,
    options: Options,
    display: Display,
    signals: Signals,
    on_first_step: Callable[[], None],
) -> Supervisor:
    """Returns once every trial has ended, or a signal or an error has stopped the run."""
    with ExitStack() as stack:
        stack.enter_context(launch.quiet())
        gpus: Sequence[str] | None = None
        if options.address is None and not ray.is_initialized():
            machine = this_machine(options.device)
            log.info(
                "This machine: %d cores, %.1f GB of memory free, GPUs: %s.",
                machine.cores,
                machine.memory / 1e9,
                ", ".join(machine.gpus) or "none",
            )
            capacity = _local_capacity(machine, plan, trials, options)
            gpus = machine.gpus[: capacity.units_up]
            stack.enter_context(launch.private_ray(replace(machine, gpus=tuple(gpus)), signals))
        else:
            if not ray.is_initialized():
                stack.enter_context(launch.joined_ray(options.address or "auto", signals))
            capacity = Capacity(cluster_layout(len(trials), options))
        log.info("Ray is up.")

        setup = Setup(options.engine_factory, plan.corpus, store, token, options.checkpoint_seconds, NUMERICS)
        keeper = Keeper(setup, capacity.layout, display.say)
        stack.callback(keeper.close)
        run = ray.get_runtime_context().get_job_id() + token[:8]
        if gpus is not None:
            for place in _local_places(run, gpus, capacity.units_up):
                keeper.want(place, ahead=True)

        seconds = estimate_seconds(trials, plan.corpus.vocabulary, capacity.layout.device)
        display.say(_forecast(capacity, seconds))
        backlog = Backlog(running_order(trials, seconds))
        tally = Tally(len(plan.trials), seconds)
        supervisor = Supervisor(
            run, plan, store, backlog, capacity, keeper, tally, display, signals, options.wait, on_first_step
        )

        # Imported late: this takes a second, in which the engines are loading torch.
        from raysweep.tuning.experiment import run_experiments

        with signals.deferred(), launch.quiet():  # the import has given Ray's logger new handlers
            run_experiments(supervisor, options)
            keeper.close()
        log.info("Tune and the engines have stopped.")
    return supervisor


def _local_capacity(machine: Machine, plan: Plan, trials: Sequence[Trial], options: Options) -> Capacity:
    if options.device == "cuda" and not machine.gpus:
        raise RaysweepError("This machine has no usable GPU. `raysweep doctor` says why.")
    if not machine.gpus:
        cores = min(
            machine.cores, len(trials), affordable_cores(trials, plan.corpus.vocabulary, machine.memory)
        )
        return Capacity(Layout("cpu", 1), cores, starts=machine.cores)
    gpus = min(len(machine.gpus), len(trials))
    slots = options.trials_per_gpu or trials_per_gpu(len(trials), gpus, machine.memory / gpus)
    gpus = min(gpus, math.ceil(len(trials) / slots))
    # More actors starting at once than cores would only delay the engines and the first trials.
    return Capacity(Layout("cuda", slots), gpus, starts=max(2, machine.cores - gpus - 1))


def _local_places(run: str, gpus: Sequence[str], units: int) -> list[Place]:
    """The engines that the first trials will ask for."""
    node = ray.get_runtime_context().get_node_id()
    if gpus:
        return [Place(run, node, gpu) for gpu in gpus]
    return [Place(run, node, None, index) for index in range(units)]


def _forecast(capacity: Capacity, seconds: dict[str, float]) -> str:
    layout, units = capacity.layout, capacity.units_up
    plural = "" if units == 1 else "s"
    if layout.device == "cuda":
        gpus = f"{units} GPU{plural}" if units else "GPUs as they come up"
        return f"Running on {gpus}, up to {layout.slots} trials to a GPU."
    if not units:
        return "Running on CPU cores as they come up: the cluster lists no GPU."
    longest = max(sum(seconds.values()) / units, *seconds.values())
    return f"Running on {units} CPU core{plural}, no GPU: about {clock(longest)}, less if trials stop early."
