"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# SLURM can send USR1 ahead of a job's time limit.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")
_NUMBERS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]  # Windows has the first two
_ECHO_SECONDS = 1.0  # `timeout` and job managers send one signal by several routes


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. The same call goes on from where it was."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Signals:
    """A signal raises `Interrupted`, except for the first one while `deferred`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._deferring = False
        self._numbers: list[signal.Signals] = []

    @contextmanager
    def caught(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in _NUMBERS:
                    stack.callback(signal.signal, number, signal.getsignal(number) or signal.SIG_DFL)
                # Under nohup, a closed terminal is meant to change nothing.
                self._numbers = [
                    number
                    for number in _NUMBERS
                    if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
                ]
            self.reclaim()
            yield

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """The caller watches `received`, and winds down by itself."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False

    @contextmanager
    def blocked(self) -> Iterator[None]:
        """Processes started in here never hear these signals, and nor do their children.

        One that comes meanwhile is raised at the end, so that nothing is left half started.
        """
        with self.deferred(), ExitStack() as stack:
            if hasattr(signal, "pthread_sigmask"):
                before = signal.pthread_sigmask(signal.SIG_BLOCK, _NUMBERS)
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
            stack.callback(self.reclaim)
            yield
        if self.received is not None:
            raise Interrupted(self.received)

    def reclaim(self) -> None:
        """Ray and Tune put in handlers of their own as they start."""
        for number in self._numbers:
            signal.signal(number, self._receive)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
            if not self._deferring:
                raise Interrupted(number)
        elif time.monotonic() - self._received_at > _ECHO_SECONDS:
            raise Interrupted(number)
