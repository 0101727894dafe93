"""What this process may use of the machine that it runs on."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import psutil

from raysweep.engine.gpus import listed_cards, why_unusable
from raysweep.errors import RaysweepError
from raysweep.tuning.options import DeviceChoice

MEGABYTE = 2**20
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int  # bytes
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them


def this_machine(device: DeviceChoice, say: Callable[[str], None]) -> Machine:
    cores, granted = _cores(), _granted_gpus(device)
    gpus = () if device == "cpu" else granted
    if gpus and (obstacle := why_unusable()):
        if device == "cuda":
            raise RaysweepError(str(obstacle))
        say(f"{obstacle}\nThis run takes the CPU.")
        gpus = ()
    if device == "cuda" and not gpus:
        raise RaysweepError("This machine has no usable GPU. `raysweep doctor` says why.")
    return Machine(cores, _memory(cores, _slurm("GPUS_ON_NODE") or len(granted)), gpus)


def _slurm(name: str) -> int:
    """A figure of the SLURM allocation, or 0, which is also SLURM's own word for no limit."""
    figure = os.environ.get(f"SLURM_{name}") or "0"
    if not figure.isdecimal():
        raise RaysweepError(f"SLURM_{name} is {figure!r}, but SLURM writes a whole number there. Unset it.")
    return int(figure)


def _cgroup_numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for our cgroup and each one above it that sets them: every limit holds."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 names none
            continue
        own = Path(path.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # not set there, or "max"
                texts = [(CGROUP_ROOT / controllers / folder / name).read_text() for name in files]
                yield [int(word) for text in texts for word in text.split()]


def _cores() -> int:
    quotas = [
        *_cgroup_numbers("cpu", "cpu.max"),
        *_cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits = [max(1, quota // period) for quota, period in quotas if quota > 0]
    limits += [os.cpu_count() or 1, _slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE")]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    return min(filter(None, limits))


def _memory(cores: int, gpus: int) -> int:
    allocated = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * cores or _slurm("MEM_PER_GPU") * gpus
    limits = [psutil.virtual_memory().available, allocated * MEGABYTE]
    for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
        limits += [limit for (limit,) in _cgroup_numbers("memory", name)]
    return min(filter(None, limits))


def _granted_gpus(device: DeviceChoice) -> tuple[str, ...]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = len(listed_cards()) if device != "cpu" and visible != "" else 0
    if device == "auto" and not count:
        return ()
    if visible is None:
        # SLURM names the GPUs that it grants, so a job with none named was granted none.
        return () if "SLURM_JOB_ID" in os.environ and device == "auto" else tuple(map(str, range(count)))

    def valid(gpu: str) -> bool:
        return int(gpu) < (count or math.inf) if gpu.strip().isdecimal() else gpu.startswith(("GPU-", "MIG-"))

    # CUDA ends the list at the first invalid entry; -1 is the usual way to hide every GPU.
    return tuple(takewhile(valid, visible.split(",")))
