"""Plugs a supervisor into Ray Tune."""

import re
import uuid
from pathlib import Path
from typing import Any, Self

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysweep.environment import environment
from raysweep.errors import RaysweepError
from raysweep.tuning import ray_internals
from raysweep.tuning.callbacks import users_callbacks
from raysweep.tuning.run_log import LOG, log
from raysweep.tuning.supervisor import Supervisor
from raysweep.tuning.temporary import check_room

# Tune keeps every trial that it has run in memory, so a larger sweep is several experiments in a row.
TRIALS_PER_EXPERIMENT = 12_500
# Tune's own faults when actors die at a bad moment: the next experiment takes over the trials.
TUNE_FAULTS = 5
_LONGEST_NAME_PART = 40

_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # they are slow, and import torch
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the store is the record
    # The supervisor sets the limit. At Tune's, a freed actor goes to a trial whose own is still starting,
    # that one is thrown away, and the number of actors never grows.
    "TUNE_MAX_PENDING_TRIALS_PG": str(TRIALS_PER_EXPERIMENT),
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner at any verbosity
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # a user's trainer may open files by relative paths
}


class _Trials(Searcher):
    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self._supervisor = supervisor

    def suggest(self, trial_id: str) -> Any:
        config = None
        if not self._supervisor.stopping:
            with self._supervisor.guard():
                config = self._supervisor.next_config(trial_id)
        return Searcher.FINISHED if self._supervisor.stopping else config

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        pass


class _Share(tune.PlacementGroupFactory):
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # Tune compares a trial's copy with others a dozen times, and each is slow


class _InOrder(FIFOScheduler):
    """It prunes nothing: that would cut the high-k runs and invent a curse."""

    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self._supervisor = supervisor

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune starts pending trials unasked. Choosing one starves slots for good after a failure."""

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict) -> str:
        return self.NOOP if self._supervisor.stopping else self.CONTINUE


class _Listener(tune.Callback):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def setup(self, *arguments: Any, **info: Any) -> None:
        self._supervisor.signals.reclaim()
        log.info("Tune is starting trials.")

    def on_step_begin(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        with self._supervisor.guard():
            self._supervisor.tick()

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        with self._supervisor.guard():
            self._supervisor.start(trial.trial_id)

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: dict, **info: Any
    ) -> None:
        with self._supervisor.guard():
            self._supervisor.hear(trial.trial_id, result)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        with self._supervisor.guard():
            self._supervisor.lose(trial.trial_id, Path(trial.error_file).read_text())


class _Over(Exception):
    """Ends an experiment. Tune cleans up as ever, but spends no seconds on a record that nobody reads."""


class _Ending(tune.Callback):
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        supervisor = self._supervisor
        full = len(trials) == TRIALS_PER_EXPERIMENT and supervisor.idle
        if supervisor.wound_down() if supervisor.stopping else supervisor.finished or full:
            raise _Over


def run_experiments(trainable: type[tune.Trainable], supervisor: Supervisor, storage: Path) -> None:
    """Until the trainer's every trial has ended, or the supervisor is stopping."""
    faults = 0
    while not (supervisor.finished or supervisor.stopping):
        done = len(supervisor.backlog.done)
        try:
            _run_experiment(trainable, supervisor, storage)
        except _Over:
            faults = 0
        except (tune.TuneError, KeyError, AssertionError, RuntimeError, OSError) as error:
            log.info("Tune failed.", exc_info=True)
            check_room(storage.parent)
            supervisor.capacity.refresh()
            faults = faults + 1 if len(supervisor.backlog.done) == done else 1
            if faults == TUNE_FAULTS:
                raise RaysweepError(f"Ray Tune keeps failing. {LOG} has the details.") from None
            supervisor.lose_all(str(error))


def _run_experiment(trainable: type[tune.Trainable], supervisor: Supervisor, storage: Path) -> None:
    with environment(**_ENVIRONMENT), ray_internals.aws_keys_kept_here():
        tune.run(
            trainable,
            name=f"raysweep-{uuid.uuid4().hex[:8]}",
            storage_path=str(storage),
            search_alg=_Trials(supervisor),
            scheduler=_InOrder(supervisor),
            num_samples=TRIALS_PER_EXPERIMENT,
            resources_per_trial=_Share([supervisor.capacity.placement.trial_resources]),
            reuse_actors=True,
            callbacks=[_Listener(supervisor), *users_callbacks(supervisor), _Ending(supervisor)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            trial_name_creator=_name,
            trial_dirname_creator=_name,
            verbose=0,
        )


def _name(trial: TuneTrial) -> str:
    """Such as `fixed_da+nl_seed0_85ddafc4d876c756`. It names a folder too."""
    config = trial.config
    subset = config["subset"] if len(config["subset"]) <= _LONGEST_NAME_PART else f"k{config['k']}"
    name = f"{config['arm'][:_LONGEST_NAME_PART]}_{subset}_seed{config['seed']}_{config['id']}"
    return re.sub(r"[^\w+=,.-]+", "-", name).lstrip(".-")
