"""The progress display: one live bar on a terminal, plain lines anywhere else."""

import time
from datetime import timedelta
from types import TracebackType
from typing import Self

import psutil
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from raysweep.tuning.logbook import log
from raysweep.tuning.tally import Tally

LINE_SECONDS = 10  # between plain lines, at first
MAX_LINE_SECONDS = 300


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Display:
    """Writes to standard error. What it is given stays text: no markup is read."""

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
            self._console.print(text, soft_wrap=True)

    def show(self, tally: Tally) -> None:
        now = time.monotonic()
        if self.live:
            self._bar.update(self._task, completed=tally.share(), description=_describe(tally))
        if now - self._last_line >= min(MAX_LINE_SECONDS, max(LINE_SECONDS, (now - self._began) / 20)):
            self._last_line = now
            memory = psutil.virtual_memory()
            log.info(
                "%s; %.1f GB of memory in use here", _describe(tally), (memory.total - memory.available) / 1e9
            )
            if not self.live:
                self._console.print(f"[{clock(now - self._began)}] {_describe(tally)}", soft_wrap=True)


def _describe(tally: Tally) -> str:
    parts = [f"{tally.done:,}/{tally.planned:,} trials", f"{tally.running:,} running"]
    if tally.failed:
        parts.append(f"{tally.failed:,} failed")
    if (left := tally.seconds_left()) is not None:
        parts.append(f"ETA {clock(left)}")
    return ", ".join(parts)
