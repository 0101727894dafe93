"""What a Ray cluster has now, and what its autoscaler may add."""

import math
from collections.abc import Sequence
from pathlib import Path

import ray
import yaml

from raysweep.engine import sizing
from raysweep.study.trial import Trial
from raysweep.tuning.options import Options
from raysweep.tuning.placement import Capacity, Placement, can_use_gpu, in_engine, trials_per_gpu

TRIALS_PER_CPU_ENGINE = 4  # a node's engines start one after another, as trials find the earlier ones full


class ClusterCapacity(Capacity):
    """Trials beyond the slots that are up make the autoscaler add nodes."""

    def __init__(self, trials: Sequence[Trial], options: Options) -> None:
        placement = _placement(trials, options)
        super().__init__(placement, _units_up(placement.resource))
        self._most_slots = placement.slots(_units_at_most(placement.resource))
        self._missing_gpus = options.device == "auto" and can_use_gpu(trials[0]) and placement.device == "cpu"

    @property
    def trials_at_once(self) -> int:
        # Where its limit is not known, one trial too many still asks an autoscaler for a further node.
        return max(self._most_slots, self.slots + 1)

    def refresh(self) -> str | None:
        self.check()
        self.units = _units_up(self.placement.resource)
        if self._missing_gpus and _units_up("GPU"):
            return "The cluster has GPUs now. To move there, press Ctrl-C and run this again."
        return None


def _placement(trials: Sequence[Trial], options: Options) -> Placement:
    device = options.device
    if device == "auto":
        device = "cuda" if _units_up("GPU") or _units_at_most("GPU") else "cpu"
    if device == "cuda" and can_use_gpu(trials[0]):
        # Spread over the GPUs that are up, but start no more of them than the trials can fill.
        sizes = [node["memory"] / node["GPU"] for node in _nodes() if node.get("GPU") and node.get("memory")]
        share = trials_per_gpu(trials, max(1, _units_up("GPU")), min(sizes, default=math.inf))
        return Placement("cuda", per_gpu=options.trials_per_gpu or share)
    spare = int(ray.available_resources().get("CPU", 0)) // len(trials) if in_engine(trials[0]) else 0
    cores = min([spare, sizing.MAX_SHARDS, *(int(node["CPU"]) for node in _nodes() if node.get("CPU"))])
    return Placement("cpu", cores=cores) if cores > 1 else Placement("cpu", per_engine=TRIALS_PER_CPU_ENGINE)


def _units_up(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _units_at_most(resource: str) -> int:
    """The autoscaler's limit, or 0 if none is known."""
    return int(sum(resources.get(resource, 0) * count for resources, count in _node_types()))


def _nodes() -> list[dict[str, float]]:
    """The resources of every node that is up, and of every kind that may be started."""
    up = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return up + [resources for resources, count in _node_types() if count]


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
