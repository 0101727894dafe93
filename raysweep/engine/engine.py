"""The engine of one device: takes trials, finds them lanes, and reports on them."""

import logging
import threading
import time
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal

import torch

from raysweep.data.corpus import Corpus
from raysweep.engine import sizing
from raysweep.engine.checkpoints import Saver
from raysweep.engine.cohort import Cohort
from raysweep.engine.errors import EngineBroken
from raysweep.engine.evaluation import Evaluator
from raysweep.engine.lane import Lane
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.run import Run
from raysweep.engine.selfcheck import StepMaker
from raysweep.engine.shape import Shape
from raysweep.store import Store
from raysweep.study.trial import Trial
from raysweep.trainers.progress import Progress

log = logging.getLogger(__name__)

_GPU_LINGER_SECONDS = 3.0  # an empty lane waits this long for more trials of its shape


class Engine:
    """Thread-safe. It runs all that is submitted at once, so its caller decides how much that is.

    On the CPU each trial has a lane to itself, and may use `cores` cores. Without `augment` it starts
    sooner, and no trial may set `train.augment`.
    """

    def __init__(
        self,
        corpus: Corpus,
        store: Store,
        device: Literal["cpu", "cuda"],
        *,
        cores: int = 1,
        augment: bool = True,
        checkpoint_seconds: float = 60,
    ) -> None:
        torch.set_num_threads(1)  # how torch splits work over threads would change a trial's rounding
        self._store, self._gpu = store, device == "cuda"
        self._lexicon = Lexicon(corpus, torch.device(device), augment)
        self._steps = StepMaker(self._lexicon, self._notify, cores)
        self._saver = Saver(store, self._notify)
        self._make_cohort = partial(
            Cohort,
            evaluator=Evaluator(self._lexicon),
            saver=self._saver,
            checkpoint_seconds=checkpoint_seconds,
        )

        self._changed = threading.Condition()  # guards all below
        self._runs: dict[str, Run] = {}
        self._lanes: list[Lane] = []
        # A sweep goes shape by shape. So only the last trial's lanes keep spare slots, for its successors.
        self._last_shape: Shape | None = None
        self._notices: dict[str, bool] = {}  # text -> told
        self._stats: dict[str, float] = {"model_steps": 0}
        self._broken: str | None = None
        self._closed = False

    def submit(self, trial: Trial, keep_weights: bool = True) -> None:
        """Start or resume a trial. Does nothing if it is under way or done; starts a failed one again."""
        known = self._runs.get(trial.id)
        if known and known.progress.state != "failed":
            return
        run = Run(trial, keep_weights)
        if result := self._store.read_result(trial.id):
            run.finish(result)
        with self._changed:
            if self._closed or self._runs.get(trial.id) is not known:
                return
            self._runs[trial.id] = run
            if not result and not self._broken:
                self._last_shape = Shape.of(trial)
                self._lane_for(trial).runs.append(run)
                self._changed.notify_all()

    def poll(self, trial_id: str, timeout: float) -> Progress:
        """Wait until the trial ends, for `timeout` seconds at most."""
        run = self._runs[trial_id]
        if not self._broken:
            run.ended.wait(timeout)
        if self._broken:
            raise EngineBroken(self._broken)
        return run.progress

    def drop(self, trial_id: str) -> None:
        """Forget a trial. If it is running, it is checkpointed first."""
        with self._changed:
            if run := self._runs.pop(trial_id, None):
                run.dropped = True

    def close(self) -> None:
        """Checkpoint every running trial, and wait until all is written."""
        with self._changed:
            self._closed = True
            for run in self._runs.values():
                run.dropped = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._lanes)
        self._saver.close()

    def notices(self) -> list[str]:
        """What the user should know and has not been told yet."""
        with self._changed:
            new = [text for text, told in self._notices.items() if not told]
            self._notices.update(dict.fromkeys(new, True))
            return new

    def stats(self) -> dict[str, float]:
        """`model_steps` taken and, once there are any, the wall-clock times `first_step` and `last_step`."""
        with self._changed:
            return dict(self._stats)

    def _notify(self, text: str) -> None:
        with self._changed:
            self._notices.setdefault(text, False)

    def _lane_for(self, trial: Trial) -> Lane:
        shape = Shape.of(trial)
        roomy = [lane for lane in self._lanes if lane.shape == shape and len(lane.runs) < lane.capacity]
        emptiest = min(roomy, key=lambda lane: len(lane.runs), default=None)
        alike = sum(lane.shape == shape and lane.capacity > 0 for lane in self._lanes)
        if emptiest and (not emptiest.runs or alike >= sizing.GPU_LANES):
            return emptiest
        make_step = partial(self._steps.make, shape.model, smoothed=shape.smoothed)
        lane = Lane(shape, self._capacity(trial), make_step, self._make_cohort)
        self._lanes.append(lane)
        threading.Thread(target=self._drive, args=(lane,), name="lane", daemon=True).start()
        return lane

    def _capacity(self, trial: Trial) -> int:
        if not self._gpu:
            return 1
        memory = torch.cuda.get_device_properties(self._lexicon.device).total_memory
        fitting = memory // sizing.slot_bytes(trial, self._lexicon.corpus.vocabulary)
        return max(1, min(sizing.GPU_SLOTS, fitting) // sizing.GPU_LANES)

    def _drive(self, lane: Lane) -> None:
        try:
            torch.set_num_threads(1)
            torch.set_flush_denormal(True)  # AdamW's means for unseen symbols decay into slow denormals
            with torch.cuda.stream(torch.cuda.Stream()) if self._gpu else nullcontext():
                self._train(lane)
        except Exception as error:
            self._fail(lane, error)
        with suppress(RuntimeError):  # a lost device refuses this too
            lane.release()
        with self._changed:
            self._lanes.remove(lane)
            self._changed.notify_all()

    def _train(self, lane: Lane) -> None:
        while runs := self._current_runs(lane):
            lane.admit(runs, keep_spare_slots=lane.shape == self._last_shape)
            started = time.time()
            if taken := lane.advance():
                with self._changed:
                    self._stats["model_steps"] += taken
                    self._stats["first_step"] = min(started, self._stats.get("first_step", started))
                    self._stats["last_step"] = time.time()

    def _current_runs(self, lane: Lane) -> list[Run]:
        """If there are none, the lane takes no more."""
        with self._changed:
            lane.forget_those_that_left()
            if self._gpu:
                self._changed.wait_for(
                    lambda: lane.runs or self._closed or lane.shape != self._last_shape, _GPU_LINGER_SECONDS
                )
            if not lane.runs:
                lane.capacity = 0
            return list(lane.runs)

    def _fail(self, lane: Lane, error: Exception) -> None:
        """Fail this lane's trials. The other lanes go on, unless the device itself is lost."""
        log.error("A lane crashed", exc_info=error)
        out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
        cause = f"{'out of memory' if out_of_memory else type(error).__name__}: {error}".splitlines()[0]
        broken = self._gpu and not _device_answers()
        with self._changed:
            lane.capacity = 0
            if broken:
                self._broken = self._broken or cause
            for run in list(self._runs.values()) if broken else lane.runs:
                if not run.ended.is_set():
                    run.fail(cause, retry=True)


def _device_answers() -> bool:
    """After an illegal access or a lost card, every CUDA call of the process fails."""
    try:
        torch.cuda.default_stream().query()
    except RuntimeError:
        return False
    return True
