"""Runs a sweep under Ray's own autoscaler, with its fake node provider, and prints the GPU counts seen.

Ray's helper runs `ray stop`, so this starts only as the first process of a PID namespace.
"""

import json
import os
import sys
from pathlib import Path

import ray
from ray import tune
from ray.cluster_utils import AutoscalingCluster

import raysweep
from tests.tuning.processes import until
from tests.tuning.sleeping import Sleep

WORKERS, SLOTS = 2, 2


def gpus():
    return int(ray.cluster_resources().get("GPU", 0))


def main(folder):
    assert os.getpid() == 1
    worker = {"resources": {"CPU": 1, "GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": WORKERS}
    AutoscalingCluster(
        {"CPU": 0}, {"gpu": worker}, autoscaler_v2=True, max_workers=WORKERS, idle_timeout_minutes=0.1
    ).start()
    ray.init("auto")
    until(ray._private.state.state.get_cluster_config)
    seen = {"before": gpus()}
    ray.shutdown()

    engine = Sleep(folder / "diary", 0.2, gate=folder / "gate")

    class OpenWhenFull(tune.Callback):
        def on_step_end(self, **info):
            if engine.most_at_once() == WORKERS * SLOTS and not engine.gate.exists():
                seen["during"] = gpus()
                engine.gate.touch()

    outcome = raysweep.run(
        {"data": "demo", "k": [1], "seeds": [0, 1]},
        output=folder / "sweep",
        address="auto",
        trials_per_gpu=SLOTS,
        engine_factory=engine,
        callbacks=[OpenWhenFull()],
    )
    ray.init("auto")
    until(lambda: not gpus(), 120)
    seen |= {"after": gpus(), "trials": outcome.trained}
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
