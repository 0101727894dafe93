"""Brings up Ray, and gives each trainer in the backlog its turn on it."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import ray

from raysweep.engine.estimates import Estimator, at_hand
from raysweep.study.trial import Trial
from raysweep.tuning.backlog import Backlog
from raysweep.tuning.cluster import ClusterCapacity
from raysweep.tuning.display import Display, clock
from raysweep.tuning.engine_address import EngineAddress
from raysweep.tuning.engine_pool import EnginePool
from raysweep.tuning.eta import Eta
from raysweep.tuning.machine import Machine, this_machine
from raysweep.tuning.node_setup import NodeSetup
from raysweep.tuning.options import Options
from raysweep.tuning.placement import Capacity, Placement, in_engine, local_capacity
from raysweep.tuning.ray_session import joined_ray, private_ray, ray_output_to_log
from raysweep.tuning.run_log import log
from raysweep.tuning.signals import Signals
from raysweep.tuning.supervisor import Supervisor
from raysweep.tuning.temporary import check_room, temporary_folder


class Driver:
    def __init__(
        self, backlog: Backlog, token: str, options: Options, display: Display, signals: Signals
    ) -> None:
        self._backlog, self._options, self._display, self._signals = backlog, options, display, signals
        plan = backlog.planner.plan
        augment = bool(plan.searches) or any(trial.train.augment for trial in plan.trials)
        self._setup = NodeSetup(
            plan.corpus, backlog.store, token, options.checkpoint_seconds, options.engine_factory, augment
        )
        self._machine: Machine | None = None  # unless Ray is a cluster's or the caller's
        self.stats: list[dict[str, float]] = []  # of all that has trained

    def run(self) -> None:
        """Returns once every trial has ended, or a signal has stopped the run."""
        with temporary_folder(Path(tempfile.gettempdir())) as folder, self._ray(folder) as check:
            log.info("Ray is up.")
            while self._backlog and self._signals.received is None:
                self._take_turn(folder, check)
            log.info("Tune and the engines have stopped.")

    @contextmanager
    def _ray(self, folder: Path) -> Iterator[Callable[[], None]]:
        """Yields a check that raises once Ray cannot go on."""
        with ray_output_to_log(), ExitStack() as stack:
            if self._options.address is None and not ray.is_initialized():
                machine = self._machine = this_machine(self._options.device, self._display.say)
                gpus = ", ".join(machine.gpus) or "none"
                log.info(
                    "This machine: %d cores, %.1f GB free, GPUs: %s.",
                    machine.cores,
                    machine.memory / 1e9,
                    gpus,
                )
                yield stack.enter_context(private_ray(machine, folder, self._signals))
            else:
                if not ray.is_initialized():
                    stack.enter_context(joined_ray(self._options.address or "auto", self._signals))
                elif self._options.address:
                    head = ray.get_runtime_context().gcs_address
                    self._display.say(
                        f"`address` is not used: the run is in your own Ray session, at {head}."
                    )
                yield partial(check_room, folder.parent)

    def _take_turn(self, folder: Path, check: Callable[[], None]) -> None:
        trials, vocabulary = self._backlog.next_turn(), self._setup.corpus.vocabulary
        if self._machine:
            capacity = local_capacity(trials, vocabulary, self._machine, self._options)
        else:
            capacity = ClusterCapacity(trials, self._options)
        capacity.check = check
        engines = EnginePool(uuid.uuid4().hex, self._setup, capacity.placement, self._display.say)
        supervisor = Supervisor(self._backlog, capacity, engines, self._display, self._signals, self._options)
        try:
            if self._machine and in_engine(trials[0]):
                for address in _first_engines(engines.run, self._machine, capacity):
                    engines.want(address, ahead=True)
            cost = self._cost(trials, capacity.placement)
            self._display.follow(self._backlog, Eta(trials, cost))
            self._display.say(_forecast(trials, capacity, cost))
            self._run_tune(trials[0], supervisor, folder)
        finally:
            engines.close()
        self.stats += [*engines.stats, supervisor.trainer_stats]
        if supervisor.error:
            raise supervisor.error

    def _cost(self, trials: Sequence[Trial], placement: Placement) -> Callable[[Trial], float]:
        """What a trial takes if it runs to its cap: seconds in the engine, and steps anywhere else."""
        seconds = Estimator(self._setup.corpus).timer(trials, at_hand(placement.device, placement.cores))
        return lambda trial: seconds(trial) or trial.step_cap

    def _run_tune(self, first: Trial, supervisor: Supervisor, folder: Path) -> None:
        # Imported late: this takes a second, in which the engines are loading torch.
        from ray import tune

        from raysweep.tuning.experiment import run_experiments
        from raysweep.tuning.trainable import TrialActor
        from raysweep.tuning.trainer_actor import TrainerActor

        trainable = TrialActor
        if not in_engine(first):
            source = self._backlog.planner.plan.trainers.get(first.trainer_digest)
            trainable = tune.with_parameters(TrainerActor, node=self._setup, source=source)
        with self._signals.deferred(), ray_output_to_log():  # the import has given Ray's logger new handlers
            run_experiments(trainable, supervisor, folder)


def _first_engines(run: str, machine: Machine, capacity: Capacity) -> list[EngineAddress]:
    """Those that this machine's first trials will ask for."""
    node = ray.get_runtime_context().get_node_id()
    if machine.gpus:
        return [EngineAddress(run, node, gpu) for gpu in machine.gpus[: capacity.units]]
    return [EngineAddress(run, node, None, index) for index in range(capacity.slots)]


def _forecast(trials: Sequence[Trial], capacity: Capacity, cost: Callable[[Trial], float]) -> str:
    placement, units = capacity.placement, capacity.units
    running = "Running" if in_engine(trials[0]) else f"Running {trials[0].trainer}"
    plural = "" if units == 1 else "s"
    if placement.device == "cuda":
        gpus = f"{units} GPU{plural}" if units else "GPUs as they come up"
        return f"{running} on {gpus}, up to {placement.per_gpu} trials to a GPU."
    if not capacity.slots:
        return f"{running} on CPU cores as they come up."
    if not in_engine(trials[0]):
        return f"{running} on {units} CPU core{plural}."
    seconds = list(map(cost, trials))
    longest = max(sum(seconds) / capacity.slots, *seconds)
    return (
        f"{running} on {units} CPU core{plural}, no GPU: about {clock(longest)}, less if trials stop early."
    )
