"""How long planning takes, and reading a finished sweep. The results are made up; nothing is trained.

    python -m benchmarks.store DATA [--trials 10000] [--bucket]

Run it from the checkout. DATA is a copy of MultiLexNorm. Each row is the best of three new processes.
With --bucket the sweep lies in moto's S3 server, so the count of requests says more than the time.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import raysweep
from raysweep.store import Store
from raysweep.store.table import write_results
from tests.store.s3 import s3_server
from tests.store.sweeps import fill

RESUME = """
import sys, raysweep, raysweep.store
store = raysweep.store.Store(sys.argv[1])
plan = raysweep.plan("paper", data=sys.argv[2], overrides=sys.argv[3:])
with store.lock():
    store.write_plan(plan)
    assert len(store.finished(trial.id for trial in plan.trials)) == len(plan.trials)
"""
LOAD = "import sys, raysweep; raysweep.load_results(sys.argv[1])"


def report(label, arguments, requests=(), status=0):
    runs = []
    for _ in range(3):
        began, asked = time.perf_counter(), len(requests)
        process = subprocess.Popen(
            [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        complaint = process.stderr.read()
        _, code, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(code) == status, complaint.decode()
        runs.append((time.perf_counter() - began, usage.ru_utime + usage.ru_stime, len(requests) - asked))
    wall, cpu, count = min(runs)
    print(f"{label:<56}{wall:7.2f} s {cpu:7.2f} s CPU{f'{count:8,} requests' if count else ''}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--trials", type=int, default=10_000, help="at least this many in the large sweep")
    parser.add_argument("--bucket", action="store_true")
    options = parser.parse_args()

    def seeds(trials):
        return f"seeds={list(range(math.ceil(trials / 272)))}"

    def plan(space, *overrides):
        return [
            "-m",
            "raysweep",
            "plan",
            space,
            "--data",
            options.data,
            *(f"--set={text}" for text in overrides),
        ]

    if not options.bucket:
        for space in ("paper", "controls", "exhaustive"):
            report(f"plan {space}", plan(space))
        report("plan paper, ten times the seeds", plan("paper", seeds(8160)))
        report("plan past a million trials, refused", plan("paper", seeds(1_000_001)), status=1)

    with ExitStack() as stack:
        server = stack.enter_context(s3_server()) if options.bucket else None
        root = server.new_bucket() if server else stack.enter_context(tempfile.TemporaryDirectory())
        requests = server.requests if server else ()
        for trials in (816, options.trials):
            planned = raysweep.plan("paper", data=options.data, overrides=[seeds(trials)])
            out, size = f"{root}/{trials}", f"{len(planned.trials):,} finished trials"
            fill(Store(out), planned)
            report(f"status, {size}", ["-m", "raysweep", "status", out], requests)
            report(
                f"finding what to resume, {size}", ["-c", RESUME, out, options.data, seeds(trials)], requests
            )
            report(f"load_results during a run, {size}", ["-c", LOAD, out], requests)
            write_results(Store(out))
            report(f"load_results after it, {size}", ["-c", LOAD, out], requests)


if __name__ == "__main__":
    main()
