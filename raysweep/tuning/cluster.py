"""What the Ray cluster has now, and what its autoscaler may add."""

import math
import time
from pathlib import Path

import ray
import yaml

from raysweep.errors import RaysweepError
from raysweep.tuning.layout import Layout, trials_per_gpu
from raysweep.tuning.options import Options

REFRESH_SECONDS = 2
CORES_PER_ENGINE = 4  # a node's engines start one after another, as trials find the earlier ones full


def _check_private_ray() -> None:
    node = ray._private.worker._global_node
    dead: dict[str, object] = dict(node.dead_processes() if node else [])
    for name in ("raylet", "gcs_server"):
        if name in dead:
            raise RaysweepError(
                f"Ray's {name} has died, perhaps for lack of memory. The same command goes on from here."
            )


def _units_up(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _node_types() -> list[tuple[dict[str, float], int]]:
    """The resources of each kind of node that the autoscaler runs, and how many it may have.

    Ray's API does not tell, but `ray up` leaves its settings on the head, with each instance type looked up.
    """
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = yaml.safe_load(path.read_bytes()) if path.exists() else {}
    most = config.get("max_workers", 0)
    return [
        (
            kind.get("resources") or {},
            min(most, kind.get("max_workers", most)) + (name == config["head_node_type"]),
        )
        for name, kind in config.get("available_node_types", {}).items()
    ]


def _units_at_most(resource: str) -> int:
    """The autoscaler's limit, or 0 if none is known."""
    return int(sum(resources.get(resource, 0) * count for resources, count in _node_types()))


def _host_bytes_per_gpu() -> float:
    """On the tightest GPU node that is up or may be started."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes += [resources for resources, count in _node_types() if count]
    sizes = [node["memory"] / node["GPU"] for node in nodes if node.get("GPU") and node.get("memory")]
    return min(sizes, default=math.inf)


def cluster_layout(trials: int, options: Options) -> Layout:
    device = options.device or ("cuda" if _units_up("GPU") or _units_at_most("GPU") else "cpu")
    if device == "cpu":
        return Layout("cpu", 1, CORES_PER_ENGINE)
    # Spread over the GPUs that are up, but start no more of them than the trials can fill.
    gpus = max(1, _units_up("GPU"))
    return Layout("cuda", options.trials_per_gpu or trials_per_gpu(trials, gpus, _host_bytes_per_gpu()))


class Capacity:
    """How many trials Tune should hold. Those beyond the slots that are up make the autoscaler add nodes."""

    def __init__(self, layout: Layout, fixed_units: int | None = None, starts: int = 1000) -> None:
        self.layout = layout
        self.starts = starts  # trial actors that may be starting, or waiting for a node, at once
        self._fixed = fixed_units is not None
        self.units_up = fixed_units or 0
        self._limit = 0 if self._fixed else _units_at_most(layout.resource)
        self.idle_gpus = False  # some have joined since the run settled on the CPU
        self._had_gpus = self._fixed or _units_up("GPU") > 0
        self._refreshed = -math.inf
        self.refresh()

    @property
    def slots_up(self) -> int:
        return self.units_up * self.layout.slots

    def trials_at_once(self) -> int:
        if self._fixed:
            return self.slots_up
        # Where its limit is not known, one trial too many still asks an autoscaler for a further node.
        return max(self._limit * self.layout.slots, self.slots_up + 1)

    def refresh(self) -> None:
        if time.monotonic() - self._refreshed < REFRESH_SECONDS:
            return
        self._refreshed = time.monotonic()
        if self._fixed:
            _check_private_ray()
            return
        self.units_up = _units_up(self.layout.resource)
        self.idle_gpus = self.layout.device == "cpu" and not self._had_gpus and _units_up("GPU") > 0
