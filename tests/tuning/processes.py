"""Runs the real command, and finds the processes that it starts."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from raysweep.store import Store

CHECKOUT = Path(__file__).parents[2]
_MARK = "RAYSWEEP_TEST_MARK"

# Dropout is on, so that a resumed trial must also find its place in that stream.
TINY = {
    "data": "demo",
    "k": [1],
    "seeds": [0],
    "model": {"width": 16, "layers": 1, "heads": 2, "feedforward": 32, "dropout": 0.1},
    "train": {"max_steps": 900, "batch_size": 16, "lr": 5e-3, "eval_every": 150},
}


def counting(steps, **settings):
    """The keys of an arm that a user's trainer trains."""
    train = {"max_steps": steps, "eval_every": 10, "patience": steps, **settings}
    return {"trainer": f"{CHECKOUT}/tests/tuning/counting.py:Counting", "train": train}


def write_space(folder, space):
    path = folder / "space.yaml"
    path.write_text(json.dumps(space))
    return path


def until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def marked(mark):
    """Every live process that inherited this mark, even if its parent is gone."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                found.append(process)
    return found


def titled(processes, title):
    """Ray names a worker's process after its actor."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if title in " ".join(process.cmdline()[:1]):
                found.append(process)
    return found


def stored_bytes(output):
    """All that a sweep has computed: scores, curves and weights."""
    store = Store(output)
    return {result.trial.id: (result, store.read_weights(result.trial.id)) for result in store.results()}


class Command:
    """`raysweep run`, in a process group of its own."""

    def __init__(self, space, output, *arguments, prefix=(), **settings):
        self.output, self.mark = Path(output), uuid.uuid4().hex
        # Without SPT_NOENV, a process that sets its title hides its environment.
        environment = {**os.environ, _MARK: self.mark, "SPT_NOENV": "1", **settings.pop("env", {})}
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "raysweep", "run", space, "--output", output, *arguments],
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **settings},
            env=environment,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in marked(self.mark):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def log(self):
        return (Store(self.output).read_file("run.log") or b"").decode()

    def await_(self, condition):
        def met():
            assert self.process.poll() is None, self.process.communicate()
            return condition()

        return until(met)

    def finish(self):
        """The exit status, once the command and all that it started have ended."""
        self.stdout, self.stderr = self.process.communicate(timeout=400)
        until(lambda: not marked(self.mark), 30)
        return self.process.returncode
