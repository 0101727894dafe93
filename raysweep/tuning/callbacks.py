"""Users' Tune callbacks: each is guarded, and what loggers write is copied into the sweep."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.logger import TBXLoggerCallback

from raysweep.store import Store
from raysweep.tuning.supervisor import Supervisor

LOG_FOLDER = "tune"
COPY_SECONDS = 15  # between copies of the running trials' files


def users_callbacks(supervisor: Supervisor) -> list[tune.Callback]:
    options = supervisor.options
    callbacks = [*options.callbacks, *([TBXLoggerCallback()] if options.tensorboard else [])]
    if callbacks:
        callbacks.append(_CopyFiles(supervisor.backlog.store))  # last, when the others have closed theirs
    return [_Guarded(callback, supervisor) for callback in callbacks]


class _Guarded(tune.Callback):
    def __init__(self, callback: tune.Callback, supervisor: Supervisor) -> None:
        def call(name: str, method: Callable[..., None], **info: Any) -> None:
            with supervisor.guard(f"A callback's {name}"):
                method(**info)

        for name in vars(tune.Callback):
            if name == "setup" or name.startswith("on_"):
                setattr(self, name, partial(call, name, getattr(callback, name)))


class _CopyFiles(tune.Callback):
    """Tune's own storage would also put its experiment state into the sweep, and that holds pickles."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._running: set[TuneTrial] = set()
        self._copied: dict[Path, tuple[int, int]] = {}  # each file's size and time
        self._copied_at = time.monotonic()

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._running.add(trial)

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        if time.monotonic() - self._copied_at > COPY_SECONDS:
            self._copy(self._running)
            self._running = {trial for trial in self._running if not trial.is_finished()}
            self._copied_at = time.monotonic()

    def on_experiment_end(self, trials: list[TuneTrial], **info: Any) -> None:
        self._copy(trials)

    def _copy(self, trials: Iterable[TuneTrial]) -> None:
        changed = {}
        for folder in (Path(trial.local_path) for trial in trials if trial.local_path):
            for path in folder.rglob("*"):
                if path.is_file() and path.name != "error.pkl":
                    state = path.stat().st_size, path.stat().st_mtime_ns
                    if self._copied.get(path) != state:
                        self._copied[path] = state
                        changed[f"{LOG_FOLDER}/{path.relative_to(folder.parent).as_posix()}"] = path
        list(
            self._store.files.map(
                lambda name: self._store.write_file(name, changed[name].read_bytes()), changed
            )
        )
