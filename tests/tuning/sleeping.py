"""An engine that only sleeps, for tests and benchmarks of everything around the real one."""

import json
import math
import os
import sys
import threading
import time
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import raysweep
from raysweep.engine import sizing
from raysweep.engine.errors import EngineBroken
from raysweep.scoring import Counts
from raysweep.store import StoreError
from raysweep.store.records import Result
from raysweep.sweep import run_plan
from raysweep.trainers.progress import Progress
from raysweep.tuning.options import Options


def run_with(engine, space, output, **options):
    """`raysweep.run`, with this in place of the real engine."""
    return run_plan(raysweep.plan(space), output, Options(engine_factory=engine, **options), time.time())


@dataclass(frozen=True)
class Sleep:
    """An engine factory. Each trial's start and end is a line in the file `diary`."""

    diary: Path
    seconds: float = 0.0
    room: dict[str, int] = field(default_factory=dict)  # by GPU: how many trials its memory holds
    like: object = None  # a trial of the size that `room` counts
    faults: dict[int, str] = field(default_factory=dict)  # by seed: nan, memory, flaky, crash or broken
    starts: bool = True
    gate: Path | None = None  # no trial ends until this file exists

    def __call__(self, corpus, store, device, **settings):
        gpu = os.environ["CUDA_VISIBLE_DEVICES"]
        print("a library's warning", file=sys.stderr)
        if not self.starts:
            raise ImportError("no kernel image")
        memory = math.inf
        if gpu in self.room:
            memory = self.room[gpu] * sizing.slot_bytes(self.like, corpus.vocabulary)
        return SleepingEngine(self, store, gpu), memory

    def note(self, event, trial, gpu):
        line = {"event": event, "time": time.time(), "id": trial.id, "seed": trial.seed}
        with self.diary.open("a") as file:
            file.write(json.dumps({**line, "gpu": gpu, "pid": os.getpid(), "node": os.getppid()}) + "\n")

    def events(self, kind=None):
        lines = self.diary.read_text().splitlines() if self.diary.exists() else []
        return [event for event in map(json.loads, lines) if kind in (None, event["event"])]

    def most_at_once(self, **where):
        """Of the trials whose events have these fields."""
        events = [event for event in self.events() if where.items() <= event.items()]
        return max(accumulate(1 if event["event"] == "start" else -1 for event in events), default=0)


class SleepingEngine:
    def __init__(self, script, store, gpu):
        self._script, self._store, self._gpu = script, store, gpu
        self._runs = {}
        self._stats = {"model_steps": 0}
        self._broken = False

    def submit(self, trial, keep_weights=True):
        run = self._runs.get(trial.id)
        if run is None or (run.ended.is_set() and run.progress.state != "done"):
            self._script.note("start", trial, os.environ["CUDA_VISIBLE_DEVICES"])
            self._stats.setdefault("first_step", time.time())
            self._stats["last_step"] = time.time()
            run = self._runs[trial.id] = _Run(trial)
            threading.Thread(target=self._train, args=(run,), daemon=True).start()

    def _train(self, run):
        trial = run.trial
        fault = self._script.faults.get(trial.seed)
        while self._script.gate and not self._script.gate.exists() and not run.ended.wait(0.05):
            pass
        if run.ended.wait(self._script.seconds / (2 if fault else 1)):
            return
        if fault == "crash":
            os._exit(1)
        if fault == "flaky" and sum(event["id"] == trial.id for event in self._script.events("start")) > 1:
            fault = None
        if fault == "broken":
            self._broken = True
        elif fault == "nan":
            run.progress = Progress("failed", cause="the loss is NaN")
        elif fault:
            run.progress = Progress("failed", cause="out of memory", retry=True)
        else:
            run.progress = self._finish(trial)
        self._script.note("end", trial, self._gpu)
        run.ended.set()

    def _finish(self, trial):
        steps = trial.step_cap
        counts = dict.fromkeys(trial.subset, Counts(100, 20, 85 + trial.stream % 10))
        tokens = dict.fromkeys(trial.subset, 100)
        scores = {"dev": counts, "test": counts, "trained_tokens": tokens}
        result = Result(trial=trial, steps=steps, best_step=steps, curve=[], provenance={}, **scores)
        try:
            self._store.write_result(result, None)
        except StoreError as error:
            return Progress("failed", cause=str(error), retry=True)
        self._stats["model_steps"] += steps
        self._stats["last_step"] = time.time()
        return Progress.done(result)

    def poll(self, trial_id, timeout):
        run = self._runs[trial_id]
        run.ended.wait(timeout)
        if self._broken:
            raise EngineBroken("an illegal memory access")
        if run.progress:
            return run.progress
        share = min(1, (time.time() - run.began) / max(self._script.seconds, 0.001))
        return Progress("running", int(share * run.trial.step_cap), 0.25)

    def drop(self, trial_id):
        run = self._runs.pop(trial_id, None)
        if run and not run.ended.is_set():
            self._script.note("drop", run.trial, self._gpu)
            run.ended.set()

    def close(self):
        for trial_id in list(self._runs):
            self.drop(trial_id)

    def notices(self):
        return []

    def stats(self):
        return dict(self._stats)


class _Run:
    def __init__(self, trial):
        self.trial = trial
        self.began = time.time()
        self.ended = threading.Event()
        self.progress = None
