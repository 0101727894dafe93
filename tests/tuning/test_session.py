"""Starting and ending Ray."""

import subprocess
import sys

# Tune leaves references to Ray's objects in cycles, and any thread may be the one that collects them.
COLLECTING = """
import gc, tempfile, threading, time
from pathlib import Path

import ray

from raysweep.tuning.machine import this_machine
from raysweep.tuning.ray_session import private_ray
from raysweep.tuning.signals import Signals


def leave_garbage(references):
    gc.set_threshold(1)
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        del cycle
        time.sleep(0.0001)


machine = this_machine("cpu", print)
with tempfile.TemporaryDirectory() as folder, private_ray(machine, Path(folder), Signals()):
    references = [ray.put(0)]
    references += [ray.ObjectRef(references[0].binary()) for _ in range(50_000)]
    threading.Thread(target=leave_garbage, args=(references,), daemon=True).start()
print("collecting again:", gc.isenabled())
"""


def test_garbage_that_another_thread_collects_as_ray_ends_does_not_end_the_process():
    ended = subprocess.run([sys.executable, "-c", COLLECTING], capture_output=True, text=True, timeout=200)
    assert (ended.returncode, ended.stdout) == (0, "collecting again: True\n"), ended.stderr
