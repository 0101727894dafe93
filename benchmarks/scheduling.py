"""How fast a sweep goes when training costs nothing: the engine here only sleeps.

    python -m benchmarks.scheduling [--trials 10000] [--slots 48] [--seconds 1.25]

Run it from the checkout. The GPU is a logical one, so none is needed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import raysweep
from tests.tuning.sleeping import Sleep

GB = 1e9


class Watch(threading.Thread):
    """Peak memory: the driver's resident set, and the proportional sets of the whole process tree."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.driver = self.tree = 0

    def run(self) -> None:
        me = psutil.Process()
        while True:
            self.driver = max(self.driver, me.memory_info().rss)
            with suppress(psutil.Error):
                processes = [me, *me.children(recursive=True)]
                self.tree = max(self.tree, sum(process.memory_full_info().pss for process in processes))
            time.sleep(5)


def steady_state(engine: Sleep, slots: int) -> dict[str, float]:
    """Over the middle 80% of the trials, which leaves out the start of the actors and the tail."""
    starts = np.sort([event["time"] for event in engine.events("start")])
    ends = np.sort([event["time"] for event in engine.events("end")])
    first, last = np.quantile(starts, [0.1, 0.9])
    busy = (ends.clip(first, last) - starts.clip(first, last)).sum() / (last - first)
    return {"trials_per_second": 0.8 * len(starts) / (last - first), "slots_busy": busy / slots}


def command_seconds(*arguments: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "raysweep", *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--slots", type=int, default=48)
    parser.add_argument("--seconds", type=float, default=1.25, help="that each trial sleeps")
    arguments = parser.parse_args()

    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    watch = Watch()
    watch.start()
    with tempfile.TemporaryDirectory() as folder:
        space, output = Path(folder, "space.yaml"), Path(folder, "sweep")
        seeds = list(range(arguments.trials // 8))  # of 4 subsets at each k
        space.write_text(json.dumps({"data": "demo", "k": [1, 3], "seeds": seeds}))
        engine = Sleep(Path(folder, "diary"), arguments.seconds)
        outcome = raysweep.run(
            space, output=output, device="cuda", trials_per_gpu=arguments.slots, engine_factory=engine
        )
        assert len(engine.events("start")) == outcome.trained == outcome.planned
        figures = {
            "trials": outcome.trained,
            "seconds": outcome.timing.total,
            "first_trial_seconds": outcome.timing.first_step,
            "after_last_trial_seconds": outcome.timing.total
            - outcome.timing.first_step
            - outcome.timing.training,
            **steady_state(engine, arguments.slots),
            "driver_cpu_seconds": time.process_time(),
            "driver_gb": watch.driver / GB,
            "all_processes_gb": watch.tree / GB,
            "resume_seconds": command_seconds("run", space, "--output", output),
            "status_seconds": command_seconds("status", output),
        }
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    main()
