"""Runs a sweep under Ray's own autoscaler, with its fake node provider, and prints the GPU counts seen.

It starts only as the first process of a PID namespace, whose end is the cluster's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import ray
from ray import tune
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from tests.tuning.processes import until
from tests.tuning.sleeping import Sleep, run_with

WORKERS, SLOTS = 2, 2
_COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")


def gpus():
    return int(ray.cluster_resources().get("GPU", 0))


def start_head():
    head = {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}
    worker = {"resources": {"CPU": 1, "GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": WORKERS}
    provider = {
        "type": "external",  # as "fake_multinode" it would need a file that is not in Ray's wheel
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_NODE_ID,
    }
    config = {
        "cluster_name": "test",
        "provider": provider,
        "auth": {},
        "max_workers": WORKERS,
        "idle_timeout_minutes": 0.1,
        "head_node_type": "ray.head.default",
        "available_node_types": {"ray.head.default": head, "gpu": worker},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{kind}_commands": [] for kind in _COMMANDS},
    }
    # `ray up` puts it here. With this file in HOME, Ray also does not ask which cloud it is on.
    path = Path.home() / "ray_bootstrap_config.yaml"
    path.write_text(json.dumps(config))
    environment = {
        **os.environ,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",  # as `ray up` sets it
        "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
    }
    options = [
        "--head",
        "--num-cpus=0",
        "--include-dashboard=false",
        f"--autoscaling-config={path}",
    ]
    subprocess.run(
        [sys.executable, "-m", "ray.scripts.scripts", "start", *options], env=environment, check=True
    )


def main(folder):
    assert os.getpid() == 1 and Path.home() == folder
    start_head()
    ray.init("auto")
    seen = {"before": gpus()}
    ray.shutdown()

    engine = Sleep(folder / "diary", 0.2, gate=folder / "gate")

    class OpenWhenFull(tune.Callback):
        def on_step_end(self, **info):
            if engine.most_at_once() == WORKERS * SLOTS and not engine.gate.exists():
                seen["during"] = gpus()
                engine.gate.touch()

    outcome = run_with(
        engine,
        {"data": "demo", "k": [1], "seeds": [0, 1]},
        folder / "sweep",
        address="auto",
        trials_per_gpu=SLOTS,
        callbacks=[OpenWhenFull()],
    )
    ray.init("auto")
    until(lambda: not gpus(), 120)
    seen |= {"after": gpus(), "trials": outcome.trained}
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
