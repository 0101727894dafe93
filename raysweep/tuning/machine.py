"""What this process may use of the machine that it runs on."""

import math
import os
from dataclasses import dataclass
from importlib.metadata import version
from itertools import takewhile

import psutil
from ray._common.utils import get_system_memory
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.utils import get_num_cpus

from raysweep.tuning.options import Device

MEGABYTE = 2**20


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int  # bytes
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them


def this_machine(device: Device | None = None) -> Machine:
    cores = _cores()
    return Machine(cores, _memory(cores), _gpus(device))


def _slurm(name: str) -> int:
    """A figure of the SLURM allocation, or 0, which is also SLURM's own word for no limit."""
    return int(os.environ.get(f"SLURM_{name}") or 0)


def _cores() -> int:
    # Ray knows a container's quota, but neither affinity nor SLURM.
    limits = [
        int(get_num_cpus(override_docker_cpu_warning=True)),
        _slurm("CPUS_PER_TASK"),
        _slurm("CPUS_ON_NODE"),
    ]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    return min(filter(None, limits), default=1)


def _memory(cores: int) -> int:
    allocated = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * cores
    return min(filter(None, [psutil.virtual_memory().available, get_system_memory(), allocated * MEGABYTE]))


def _gpus(device: Device | None) -> tuple[str, ...]:
    if device == "cpu":
        return ()
    count = NvidiaGPUAcceleratorManager.get_current_node_num_accelerators()
    if device is None and (not count or version("torch").endswith("+cpu")):
        return ()
    visible = NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids()
    if visible is None:
        # SLURM names the GPUs that it grants, so a job with none named was granted none.
        return () if "SLURM_JOB_ID" in os.environ and device is None else tuple(map(str, range(count)))

    def valid(gpu: str) -> bool:
        return int(gpu) < (count or math.inf) if gpu.strip().isdecimal() else gpu.startswith(("GPU-", "MIG-"))

    # CUDA ends the list at the first invalid entry; -1 is the usual way to hide every GPU.
    return tuple(takewhile(valid, visible))
