"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# SLURM can send USR1 ahead of a job's time limit.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1")


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. The same call goes on from where it was."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Signals:
    """A signal raises `Interrupted`, except for the first one while `deferring`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.deferring = False
        self._numbers: list[signal.Signals] = []

    @contextmanager
    def caught(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                numbers = [signal.Signals[name] for name in _NAMES if hasattr(signal, name)]
                for number in numbers:
                    stack.callback(signal.signal, number, signal.getsignal(number) or signal.SIG_DFL)
                # Under nohup, a closed terminal is meant to change nothing.
                self._numbers = [
                    number
                    for number in numbers
                    if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
                ]
            self.reclaim()
            yield

    def reclaim(self) -> None:
        """Ray and Tune put in handlers of their own as they start."""
        for number in self._numbers:
            signal.signal(number, self._receive)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        first, self.received = self.received is None, number
        if not (first and self.deferring):
            raise Interrupted(number)
