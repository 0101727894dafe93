"""What the Ray cluster has now, and what its autoscaler may add."""

import math
import time

import ray
from ray._private.state import state

from raysweep.errors import RaysweepError
from raysweep.tuning.layout import Layout, trials_per_gpu
from raysweep.tuning.options import Options

REFRESH_SECONDS = 2


def _check_private_ray() -> None:
    node = ray._private.worker._global_node
    for name, _ in node.dead_processes() if node else ():
        if name in ("raylet", "gcs_server"):
            raise RaysweepError(
                f"Ray's {name} has died, perhaps for lack of memory. The same command goes on from here."
            )


def _units_up(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _units_at_most(resource: str) -> int:
    """The autoscaler's limit, or 0 if it states none."""
    return (state.get_max_resources_from_cluster_config() or {}).get(resource, 0)


def _host_bytes_per_gpu() -> float:
    """On the tightest GPU node that is up or may be started."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if config := state.get_cluster_config():
        nodes += [dict(group.resources) for group in config.node_group_configs if group.max_count]
    sizes = [node["memory"] / node["GPU"] for node in nodes if node.get("GPU") and node.get("memory")]
    return min(sizes, default=math.inf)


def cluster_layout(trials: int, options: Options) -> Layout:
    device = options.device or ("cuda" if _units_up("GPU") or _units_at_most("GPU") else "cpu")
    if device == "cpu":
        return Layout("cpu", 1)
    # Spread over the GPUs that are up, but start no more of them than the trials can fill.
    gpus = max(1, _units_up("GPU"))
    return Layout("cuda", options.trials_per_gpu or trials_per_gpu(trials, gpus, _host_bytes_per_gpu()))


class Capacity:
    """How many trials Tune should hold. Those beyond the slots that are up make the autoscaler add nodes."""

    def __init__(self, layout: Layout, fixed_units: int | None = None, starts: int = 1000) -> None:
        self.layout = layout
        self.starts = starts  # trial actors that may be starting, or waiting for a node, at once
        self._fixed = fixed_units is not None
        self.units_up = self._units_wanted = fixed_units or 0
        self.idle_gpus = False  # some have joined since the run settled on the CPU
        self._had_gpus = self._fixed or _units_up("GPU") > 0
        self._refreshed = -math.inf
        self.refresh()

    @property
    def slots_up(self) -> int:
        return self.units_up * self.layout.slots

    def trials_at_once(self) -> int:
        # With no limit stated, one trial too many still asks any autoscaler for a further node.
        return self._units_wanted * self.layout.slots or self.slots_up + 1

    def refresh(self) -> None:
        if time.monotonic() - self._refreshed < REFRESH_SECONDS:
            return
        self._refreshed = time.monotonic()
        if self._fixed:
            _check_private_ray()
            return
        self.units_up = _units_up(self.layout.resource)
        self.idle_gpus = self.layout.device == "cpu" and not self._had_gpus and _units_up("GPU") > 0
        limit = _units_at_most(self.layout.resource)
        self._units_wanted = max(limit, self.units_up) if limit else 0
