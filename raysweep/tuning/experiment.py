"""Plugs a supervisor into Ray Tune."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.callback import CallbackList
from ray.tune.execution.class_cache import _ActorClassCache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.logger import TBXLoggerCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.tuning.logbook import LOG, log
from raysweep.tuning.options import Options
from raysweep.tuning.supervisor import Supervisor
from raysweep.tuning.trainable import TrialActor

LOG_FOLDER = "tune"
# Tune keeps every trial that it has run in memory, so a larger sweep is several experiments in a row.
TRIALS_PER_EXPERIMENT = 12_500
# Tune's own faults when actors die at a bad moment: the next experiment takes over the trials.
TUNE_FAULTS = 5

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # they are slow, and import torch
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The supervisor sets the limit. At Tune's, a freed actor goes to a trial whose own is still starting,
    # that one is thrown away, and the number of actors never grows.
    "TUNE_MAX_PENDING_TRIALS_PG": str(TRIALS_PER_EXPERIMENT),
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner at any verbosity
}


class _Trials(Searcher):
    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self._supervisor = supervisor

    def suggest(self, trial_id: str) -> Any:
        return Searcher.FINISHED if self._supervisor.finished else self._supervisor.next_config(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass


class _Share(tune.PlacementGroupFactory):
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # Tune compares a trial's copy with others a dozen times, and each is slow


def _set_actor(trial: TuneTrial, actor: Any) -> None:
    """Tune's own also asks the actor for its address, twice a trial, which every report holds anyway."""
    trial.temporary_state.ray_actor = actor


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials unasked. Choosing one starves slots for good after a failure."""


class _Listener(tune.Callback):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def _tell(self, method: Callable[..., None], *arguments: Any) -> None:
        # Raising through Tune would bury the message, and skip the checkpoints of an orderly stop.
        if self._supervisor.stopping:
            return
        try:
            method(*arguments)
        except RaysweepError as error:
            self._supervisor.error = error

    def setup(self, *arguments: Any, **info: Any) -> None:
        self._supervisor.signals.reclaim()
        log.info("Tune is starting trials.")

    def on_step_begin(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        self._tell(self._supervisor.tick)

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._tell(self._supervisor.start, trial.trial_id)

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: dict, **info: Any
    ) -> None:
        self._tell(self._supervisor.hear, trial.trial_id, result)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._tell(self._supervisor.lose, [trial.trial_id], Path(trial.error_file).read_text())


class _Guarded(CallbackList):
    """Users' callbacks. One that raises stops the run in order, rather than pass for a fault of Tune's."""

    def __init__(self, callbacks: list[tune.Callback], supervisor: Supervisor) -> None:
        super().__init__(callbacks)
        self._supervisor = supervisor
        for name in vars(CallbackList):
            if name == "setup" or name.startswith("on_"):
                setattr(self, name, partial(self._call, name))

    def _call(self, name: str, **info: Any) -> None:
        try:
            getattr(CallbackList, name)(self, **info)
        except Exception as error:
            if self._supervisor.error is None:
                log.info("A callback failed.", exc_info=True)
                message = f"A callback's {name} raised {error!r}. {LOG} has the traceback."
                self._supervisor.error = RaysweepError(message)


class _WhenStopping(tune.Stopper):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def __call__(self, trial_id: str, result: dict) -> bool:
        return False  # no pruning across trials: it would cut the high-k runs and invent a curse

    def stop_all(self) -> bool:
        if self._supervisor.stopping:
            self._supervisor.keeper.close()  # before Tune frees the slots, which takes seconds
        return self._supervisor.stopping


def run_experiments(supervisor: Supervisor, options: Options) -> None:
    """Until every trial has ended or the supervisor is stopping."""
    faults = 0
    while not (supervisor.finished or supervisor.stopping):
        done = supervisor.tally.done
        try:
            _run_experiment(supervisor, options)
        except (tune.TuneError, KeyError, AssertionError, RuntimeError) as error:
            log.info("Tune failed, and starts again.", exc_info=True)
            faults = faults + 1 if supervisor.tally.done == done else 1
            if faults == TUNE_FAULTS:
                raise RaysweepError(f"Ray Tune keeps failing. {LOG} has the details.") from None
            supervisor.lose_all(str(error))
        else:
            faults = 0


def _run_experiment(supervisor: Supervisor, options: Options) -> None:
    callbacks = [*options.callbacks, *([TBXLoggerCallback()] if options.tensorboard else [])]
    store = supervisor.store
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _ENVIRONMENT))
        stack.enter_context(patch.object(TuneTrial, "set_ray_actor", _set_actor))
        # Tune's own actor class has a runtime environment, which carries the driver's AWS keys to every node.
        actor_class = ray.remote(TrialActor)
        stack.enter_context(patch.object(_ActorClassCache, "get", lambda cache, trainable: actor_class))
        # The store is the record. Tune's own would never be read, takes seconds, and holds pickles.
        stack.enter_context(patch.object(TuneController, "save_to_dir", _nothing))
        stack.enter_context(patch("ray.tune.tune.ExperimentAnalysis", _nothing))
        # Tune's storage gets only what callbacks write. It would open a bucket anew for every trial.
        storage = store.folder if callbacks else None
        if storage is None:
            storage = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raysweep-")))
            stack.callback(_upload_logs, storage, store)
        if not callbacks:
            stack.enter_context(patch.object(TuneController, "checkpoint", _nothing))
        tune.run(
            TrialActor,
            name=LOG_FOLDER,
            storage_path=str(storage),
            search_alg=_Trials(supervisor),
            scheduler=_InOrder(),
            stop=_WhenStopping(supervisor),
            num_samples=TRIALS_PER_EXPERIMENT,
            resources_per_trial=_Share([supervisor.capacity.layout.trial_resources]),
            reuse_actors=True,
            callbacks=[_Listener(supervisor), _Guarded(callbacks, supervisor)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            trial_name_creator=_name,
            trial_dirname_creator=_name,
            raise_on_failed_trial=False,
            verbose=0,
        )


def _upload_logs(folder: Path, store: Store) -> None:
    names = [str(path.relative_to(folder)) for path in folder.glob(f"{LOG_FOLDER}/*/**/*") if path.is_file()]
    list(store.files.map(lambda name: store.write_file(name, (folder / name).read_bytes()), names))


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _name(trial: TuneTrial) -> str:
    return str(trial.config["id"])
