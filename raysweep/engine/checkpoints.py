"""Moves checkpoints and results between the engine and the store, off the training threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from raysweep.engine import weights
from raysweep.engine.layout import Layout
from raysweep.engine.run import Run
from raysweep.store import Store
from raysweep.store.records import Result
from raysweep.trainers.history import History


class Checkpoint(NamedTuple):
    history: History
    state: Tensor  # [3, layout.size]
    best: Tensor  # the weights of the best evaluation so far


class Saver:
    def __init__(self, store: Store, notify: Callable[[str], None]) -> None:
        self._store, self._notify = store, notify
        self._pool = ThreadPoolExecutor(4, thread_name_prefix="saver")
        self._pending: dict[str, Future[None]] = {}
        self._lock = threading.Lock()

    def busy(self, run: Run) -> bool:
        """Whether something of this trial is still being written."""
        pending = self._pending.get(run.trial.id)
        return pending is not None and not pending.done()

    def load(self, run: Run, layout: Layout) -> Checkpoint | None:
        """None if there is no usable checkpoint. Starting again gives the same result, only later."""
        if pending := self._pending.get(run.trial.id):
            wait([pending])
        data = self._store.read_checkpoint(run.trial.id)
        if data is None:
            return None
        try:
            tensors = safetensors.torch.load(data)
            history = History.model_validate_json(tensors["history"].numpy().tobytes())
            checkpoint = Checkpoint(history, tensors["state"], tensors["best"])
        except (SafetensorError, KeyError, ValueError):
            return None
        if history.precision is None:  # format 1 took bf16 on no CPU but one with AMX
            history.precision = "bfloat16" if torch.cpu.get_capabilities().get("amx_tile") else "float32"
        return checkpoint if checkpoint.state.shape == (3, layout.size) else None

    def save(self, run: Run, checkpoint: Checkpoint) -> None:
        history = torch.frombuffer(
            bytearray(checkpoint.history.model_dump_json(), "utf-8"), dtype=torch.uint8
        )
        tensors = {
            "history": history,
            "state": checkpoint.state.to("cpu", copy=True).contiguous(),
            "best": checkpoint.best.to("cpu", copy=True),
        }

        def write() -> None:
            try:
                self._store.write_checkpoint(run.trial.id, safetensors.torch.save(tensors))
            except Exception as error:  # training can go on without it
                self._notify(f"A checkpoint could not be written: {error}")

        self._queue(run, write)

    def finish(self, run: Run, result: Result, layout: Layout, best: Tensor) -> None:
        flat = best.cpu() if run.keep_weights else None

        def write() -> None:
            try:
                data = None if flat is None else safetensors.torch.save(weights.state_dict(layout, flat))
                self._store.write_result(result, data)
            except Exception as error:
                run.fail(f"its result could not be written: {error}", retry=True)
            else:
                run.finish(result)

        self._queue(run, write)

    def close(self) -> None:
        self._pool.shutdown()

    def _queue(self, run: Run, write: Callable[[], None]) -> None:
        """One trial's writes keep their order, so no late checkpoint outlives its result."""

        def after(earlier: Future[None] | None) -> None:
            if earlier:
                wait([earlier])
            write()

        with self._lock:
            self._pending = {trial: future for trial, future in self._pending.items() if not future.done()}
            self._pending[run.trial.id] = self._pool.submit(after, self._pending.get(run.trial.id))
