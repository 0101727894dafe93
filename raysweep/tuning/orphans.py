"""Ends a private Ray's processes. Left alone, its agents would outlive a killed driver by a minute."""

import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil


def with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process, *process.children(recursive=True)]
    return found


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def watch(processes: Iterable[psutil.Process]) -> "subprocess.Popen[bytes]":
    """Start a process that kills these once its standard input closes, as it does when this process ends."""
    pids = [str(process.pid) for process in with_descendants(processes)]
    return subprocess.Popen([sys.executable, "-P", __file__, *pids], stdin=subprocess.PIPE)


if __name__ == "__main__":
    watched = [process for process in psutil.process_iter() if str(process.pid) in sys.argv]
    sys.stdin.read()
    kill(watched)
