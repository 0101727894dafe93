"""The progress display: one live bar on a terminal, plain lines anywhere else."""

import threading
import time
from datetime import timedelta
from types import TracebackType
from typing import Self

import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from raysweep.notices import printable
from raysweep.study.trial import Trial
from raysweep.tuning.backlog import Backlog
from raysweep.tuning.eta import Eta
from raysweep.tuning.run_log import log

LINE_SECONDS = 10  # between plain lines, at first
MAX_LINE_SECONDS = 300


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Display:
    """Writes to standard error. What it is given stays text: no markup is read."""

    _backlog: Backlog
    _eta: Eta

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False)
        self.live = self._console.is_interactive or self._console.is_jupyter
        self._bar = Progress(
            TimeElapsedColumn(),
            BarColumn(bar_width=24),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=2,
            transient=True,
        )
        self._task = self._bar.add_task("starting", total=1)
        self.stepped = threading.Event()  # set once a trial has reported steps
        self._running: dict[str, float] = {}  # each trial's share of its step cap
        self._latest = ""  # where the trial that reported last stands
        self._said: set[str] = set()
        self._began = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self.live:
            self._bar.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self.live:
            self._bar.stop()

    def say(self, text: str) -> None:
        """Each message is shown once, however many engines send it."""
        if text not in self._said:
            self._said.add(text)
            log.info("%s", text)
            self._console.print("\n".join(map(printable, text.split("\n"))), soft_wrap=True)

    def follow(self, backlog: Backlog, eta: Eta) -> None:
        """A trainer's turn begins."""
        self._backlog, self._eta = backlog, eta

    def advance(self, trial: Trial, step: int, dev_score: float | None = None) -> None:
        self._running[trial.id] = step / trial.step_cap
        self._latest = f"step {step:,} of {trial.step_cap:,}" if step else ""
        if dev_score is not None:
            self._latest += f", best dev {trial.metric.label} {dev_score:.3f}"
        if step:
            self._eta.advance(trial, step)
            if not self.stepped.is_set():
                log.info("The first trial has reported steps.")
                self.stepped.set()

    def pause(self, trial: Trial) -> None:
        self._running.pop(trial.id, None)
        self._latest = ""

    def settle(self, trial: Trial) -> None:
        """Tune has given the trial back."""
        self.pause(trial)
        if trial.id in self._backlog.done or trial.id in self._backlog.failed:
            self._eta.end(trial, failed=trial.id in self._backlog.failed)

    def show(self) -> None:
        now, backlog = time.monotonic(), self._backlog
        if self.live:
            ended = len(backlog.done) + len(backlog.failed) + sum(self._running.values())
            self._bar.update(self._task, completed=ended / backlog.planned, description=self._describe())
        if now - self._last_line >= min(MAX_LINE_SECONDS, max(LINE_SECONDS, (now - self._began) / 20)):
            self._last_line = now
            text, memory = self._describe(), psutil.virtual_memory()
            log.info("%s; %.1f GB of memory in use here", text, (memory.total - memory.available) / 1e9)
            if not self.live:
                self._console.print(f"[{clock(now - self._began)}] {text}", soft_wrap=True)

    def _describe(self) -> str:
        backlog = self._backlog
        parts = [f"{len(backlog.done):,}/{backlog.planned:,} trials", f"{len(self._running):,} running"]
        if len(self._running) == 1 and self._latest:
            parts[-1] += f" ({self._latest})"
        if backlog.failed:
            parts.append(f"{len(backlog.failed):,} failed")
        if (left := self._eta.seconds_left()) is not None:
            parts.append(f"ETA {clock(left)}")
        return ", ".join(parts)
