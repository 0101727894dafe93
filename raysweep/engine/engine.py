"""The engine of one device: takes trials, finds them slots, and reports on them."""

import logging
import threading
import time
from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Literal

import torch

from raysweep.data.corpus import Corpus
from raysweep.engine import sizing
from raysweep.engine.checkpoints import Saver
from raysweep.engine.cohort import Cohort
from raysweep.engine.evaluation import Evaluator
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.progress import EngineBroken
from raysweep.engine.run import Run
from raysweep.engine.selfcheck import StepMaker
from raysweep.store import Store
from raysweep.study.settings import ModelSettings
from raysweep.study.trial import Trial
from raysweep.trainers.progress import Progress

log = logging.getLogger(__name__)

_GPU_LINGER_SECONDS = 3.0  # an empty lane keeps its buffers and graphs this long


@dataclass(eq=False)
class Lane:
    """A thread, and on a GPU a stream, that drives one cohort."""

    shape: tuple[ModelSettings, int]  # the model and the batch size
    slots: int
    runs: list[Run] = field(default_factory=list)  # in the cohort or about to join it


class Engine:
    """Thread-safe. A GPU runs all that is submitted at once; the CPU runs `threads` trials, one a core."""

    def __init__(
        self,
        corpus: Corpus,
        store: Store,
        device: Literal["cpu", "cuda"],
        *,
        threads: int = 1,
        checkpoint_seconds: float = 60,
    ) -> None:
        torch.set_num_threads(1)  # how work is split over threads would change a trial's rounding
        self._store, self._threads, self._checkpoint_seconds = store, threads, checkpoint_seconds
        self._gpu = device == "cuda"
        self._lexicon = Lexicon(corpus, torch.device(device))
        self._evaluator = Evaluator(self._lexicon)
        self._steps = StepMaker(self._lexicon, self._notify)
        self._saver = Saver(store, self._notify)

        self._changed = threading.Condition()  # guards all below
        self._runs: dict[str, Run] = {}
        self._waiting: deque[Run] = deque()
        self._lanes: list[Lane] = []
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
            if not result:
                self._waiting.append(run)
                self._dispatch()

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

    def _dispatch(self) -> None:
        while self._waiting and not self._broken:
            run = self._waiting[0]
            if not run.dropped:
                lane = self._lane_for(run.trial)
                if lane is None:
                    break
                lane.runs.append(run)
            self._waiting.popleft()
        self._changed.notify_all()

    def _lane_for(self, trial: Trial) -> Lane | None:
        shape = trial.model, trial.train.batch_size
        alike = [lane for lane in self._lanes if lane.shape == shape]
        roomy = [lane for lane in alike if len(lane.runs) < lane.slots]
        emptiest = min(roomy, key=lambda lane: len(lane.runs), default=None)
        if emptiest and (not emptiest.runs or len(alike) >= sizing.GPU_LANES):
            return emptiest
        if not self._gpu and len(self._lanes) >= self._threads:
            return None
        lane = Lane(shape, self._lane_slots(trial))
        self._lanes.append(lane)
        threading.Thread(target=self._drive, args=(lane,), name="lane", daemon=True).start()
        return lane

    def _lane_slots(self, trial: Trial) -> int:
        if not self._gpu:
            return 1
        share = torch.cuda.get_device_properties(self._lexicon.device).total_memory // sizing.GPU_LANES
        return max(
            1,
            min(
                sizing.GPU_SLOTS // sizing.GPU_LANES,
                share // sizing.slot_bytes(trial, self._lexicon.corpus.vocabulary),
            ),
        )

    def _drive(self, lane: Lane) -> None:
        try:
            torch.set_num_threads(1)
            torch.set_flush_denormal(True)  # AdamW's means for unseen characters decay into slow denormals
            with torch.cuda.stream(torch.cuda.Stream()) if self._gpu else nullcontext():
                self._train(lane)
        except Exception as error:
            self._crashed(lane, error)

    def _train(self, lane: Lane) -> None:
        step = self._steps.make(lane.shape[0], lane.slots)
        cohort = Cohort(step, self._evaluator, self._saver, self._checkpoint_seconds)
        admitted: list[Run] = []
        while joining := self._roll_call(lane, cohort, admitted):
            for run in joining:
                if run not in admitted and not run.dropped:
                    cohort.admit(run)
            admitted = joining
            if cohort.members:
                started = time.time()
                taken = cohort.advance()
                with self._changed:
                    self._stats["model_steps"] += taken
                    self._stats["first_step"] = min(started, self._stats.get("first_step", started))
                    self._stats["last_step"] = time.time()

    def _roll_call(self, lane: Lane, cohort: Cohort, admitted: list[Run]) -> list[Run]:
        """Free the slots of those that left, and list the lane's runs. With none to list, the lane ends."""
        present = [member.run for member in cohort.members.values()]
        with self._changed:
            lane.runs = [run for run in lane.runs if run in present or run not in admitted]
            self._dispatch()
            if self._gpu:
                self._changed.wait_for(lambda: lane.runs or self._closed, _GPU_LINGER_SECONDS)
            if not lane.runs:
                self._end(lane)
            return list(lane.runs)

    def _crashed(self, lane: Lane, error: Exception) -> None:
        """Fail this lane's trials. The other lanes go on, unless the device itself is lost."""
        log.error("A lane crashed", exc_info=error)
        kind = (
            "out of memory"
            if isinstance(error, MemoryError | torch.OutOfMemoryError)
            else type(error).__name__
        )
        cause = f"{kind}: {error}".splitlines()[0]
        broken = self._gpu and not _device_answers()
        with self._changed:
            if broken:
                self._broken = cause
            for run in list(self._runs.values()) if broken else lane.runs:
                if not run.ended.is_set():
                    run.fail(cause, retry=True)
            self._end(lane)

    def _end(self, lane: Lane) -> None:
        self._lanes.remove(lane)
        self._dispatch()


def _device_answers() -> bool:
    """After an illegal access or a lost card, every CUDA call of the process fails."""
    try:
        torch.cuda.default_stream().query()
    except RuntimeError:
        return False
    return True
