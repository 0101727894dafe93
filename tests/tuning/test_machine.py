"""What a run takes of its machine."""

import subprocess
import sys

import pytest

from raysweep import RaysweepError
from raysweep.engine.gpus import Obstacle
from raysweep.tuning import machine, temporary


@pytest.fixture(autouse=True)
def four_gpus(monkeypatch):
    monkeypatch.setattr(machine, "listed_cards", lambda: range(4))
    monkeypatch.setattr(machine, "why_unusable", lambda: None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")


@pytest.mark.parametrize(
    ("environment", "device", "gpus"),
    [
        ({}, "auto", "0,1,2,3"),
        ({}, "cpu", ""),
        ({"CUDA_VISIBLE_DEVICES": "3,1"}, "auto", "3,1"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "auto", ""),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "auto", ""),
        ({"CUDA_VISIBLE_DEVICES": "0,9,1"}, "auto", "0"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-8932f937,MIG-1b2c"}, "auto", "GPU-8932f937,MIG-1b2c"),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "2"}, "auto", "2"),
        ({"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "NoDevFiles"}, "auto", ""),
        ({"SLURM_JOB_ID": "7"}, "auto", ""),
    ],
)
def test_a_run_takes_the_gpus_that_it_is_given(monkeypatch, environment, device, gpus):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert ",".join(machine.this_machine(device, print).gpus) == gpus


def test_a_gpu_that_torch_cannot_use_is_explained_and_left(monkeypatch):
    monkeypatch.setattr(machine, "why_unusable", lambda: Obstacle("its driver is old", "pip install it"))
    said = []
    assert machine.this_machine("auto", said.append).gpus == ()
    assert said == ["There is a GPU, but its driver is old. pip install it\nThis run takes the CPU."]
    with pytest.raises(RaysweepError, match="driver is old"):
        machine.this_machine("cuda", said.append)


@pytest.mark.parametrize(("memory", "megabytes"), [("NODE", 100), ("CPU", 100), ("GPU", 200)])
def test_a_slurm_allocation_bounds_cores_and_memory(monkeypatch, memory, megabytes):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setenv(f"SLURM_MEM_PER_{memory}", "100")
    assert machine.this_machine("auto", print) == machine.Machine(1, megabytes * 2**20, ("0", "1"))
    monkeypatch.setenv(f"SLURM_MEM_PER_{memory}", "8G")
    with pytest.raises(RaysweepError, match=f"SLURM_MEM_PER_{memory} is '8G'"):
        machine.this_machine("auto", print)


VERSION_2 = {
    "own": "0::/job/step/task",
    "job/memory.max": "1000000",
    "job/step/memory.max": "max",
    "job/step/task/memory.max": "3000000",
    "job/cpu.max": "max 100000",
    "job/step/cpu.max": "50000 100000",
}
VERSION_1 = {
    "own": "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n1:name=systemd:/",
    "memory/job/memory.limit_in_bytes": "1000000",
    "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
    "cpu,cpuacct/job/step/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/job/step/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/cpu.cfs_quota_us": "50000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_limits_of_every_cgroup_above_hold_and_half_a_core_is_one(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    assert machine.this_machine("cpu", print) == machine.Machine(1, 1_000_000, ())


KILLED = """
import os, pathlib, sys
from raysweep.tuning.temporary import temporary_folder
with temporary_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "litter").touch()
    os._exit(0)
"""


def test_a_killed_runs_folder_is_removed_and_a_live_one_is_not(tmp_path):
    (tmp_path / "raysweep-notes").mkdir()
    with temporary.temporary_folder(tmp_path) as live:
        subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True)
        assert len(list(tmp_path.glob("*/litter"))) == 1
        with temporary.temporary_folder(tmp_path) as new:
            assert set(tmp_path.iterdir()) == {tmp_path / "raysweep-notes", live, new}
    assert list(tmp_path.iterdir()) == [tmp_path / "raysweep-notes"]
