"""Runs with `--address`, on clusters that grow, shrink and lose things."""

import json
import os
import secrets
import shlex
import socket
import subprocess
import sys

import pytest
import ray
from ray import tune
from ray._private import services

import raysweep
from raysweep import RaysweepError
from raysweep.store import Store, lock
from tests.store.s3 import s3_server
from tests.tuning.chaos import run_chaos
from tests.tuning.nodes import cluster_with_idle_head, processes_of, unplug
from tests.tuning.processes import CHECKOUT, TINY, Command, titled, until, write_space
from tests.tuning.sleeping import Sleep, run_with

SPACE = {"data": "demo", "k": [1], "seeds": [0, 1]}
ISOLATED = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.fixture
def cluster():
    with cluster_with_idle_head() as cluster:
        yield cluster


@pytest.fixture
def namespaces():
    if subprocess.run(f"{shlex.join(ISOLATED)} ip link", shell=True, capture_output=True).returncode:
        pytest.skip("needs unshare, ip and the right to make namespaces")


def test_a_node_that_joins_is_used_and_one_that_is_lost_costs_no_result(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 0)
    engine = Sleep(tmp_path / "diary", 0.2, gate=tmp_path / "gate")

    class Weather(tune.Callback):
        def on_step_end(self, **info):
            started = len(engine.events("start"))
            if started == 2 and len(nodes) == 1:
                nodes.append(cluster.add_node(num_gpus=1))
            if started == 4 and not engine.gate.exists():
                unplug(cluster, nodes[0])
                s3.faults += [(503, "SlowDown")] * 3
                engine.gate.touch()

    with s3_server() as s3, cluster_with_idle_head() as cluster:
        nodes, output = [cluster.add_node(num_gpus=1)], f"{s3.new_bucket()}/sweep"
        options = {
            "trials_per_gpu": 2,
            "callbacks": [Weather()],
            "tensorboard": True,
        }
        outcome = run_with(engine, SPACE, output, address=cluster.address, **options)
        survivor = processes_of(nodes[1])[0].pid
        until(lambda: not any(titled(processes_of(nodes[1]), f"ray::{kind}") for kind in ("Engine", "Trial")))
        assert any("tfevents" in path for _, path, _ in s3.requests)
        assert b"lost its process" in Store(output).read_file("run.log")

    assert len(outcome.results) == outcome.results.trial.nunique() == 8
    assert [event["node"] for event in engine.events("end")] == [survivor] * 8
    shown = capfd.readouterr().err
    assert "was lost" in shown and "Traceback" not in shown and "ActorDiedError" not in shown


def test_a_run_in_the_callers_session_leaves_it_open_and_empty(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the driver's own")

    class ReadEnvironments(tune.Callback):
        def on_trial_start(self, **info):
            environments.extend(process.environ() for process in titled(processes_of(node), "ray::Trial"))

    with monkeypatch.context() as on_worker:
        on_worker.setenv("AWS_SECRET_ACCESS_KEY", "the worker's own")
        on_worker.setenv("SPT_NOENV", "1")
        node, environments = cluster.add_node(num_cpus=1), []
    with ray.init(cluster.address):
        engine = Sleep(tmp_path / "diary")
        assert run_with(engine, SPACE, tmp_path / "sweep", callbacks=[ReadEnvironments()]).trained == 8
        until(lambda: ray.available_resources().get("CPU") == 1 and not ray.util.list_named_actors(), 30)
    assert {environment["AWS_SECRET_ACCESS_KEY"] for environment in environments} == {"the worker's own"}


def test_a_folder_that_a_worker_cannot_see_is_found_before_training(
    cluster, namespaces, tmp_path, monkeypatch
):
    private = tmp_path / "private"
    private.mkdir()
    raylet = tmp_path / "raylet"
    hide = f'mount -t tmpfs none {private} && exec {services.RAYLET_EXECUTABLE} "$@"'
    raylet.write_text(f'#!/bin/sh\nexec unshare --mount sh -c {shlex.quote(hide)} sh "$@"\n')
    raylet.chmod(0o755)
    monkeypatch.setattr(services, "RAYLET_EXECUTABLE", str(raylet))
    cluster.add_node(num_cpus=1)

    engine = Sleep(tmp_path / "diary")
    with pytest.raises(RaysweepError, match="--output must be a bucket"):
        run_with(engine, SPACE, private / "sweep", address=cluster.address)
    assert not engine.events()
    with pytest.raises(RaysweepError, match="--output must be a bucket"):
        raysweep.run({**SPACE, "trainer": "lookup"}, output=private / "table", address=cluster.address)


def test_no_node_that_fits_or_a_wrong_token_ends_in_a_message(cluster, tmp_path):
    space, address = write_space(tmp_path, TINY), ("--address", cluster.address)
    with Command(space, tmp_path / "sweep", *address, "--device", "cuda", "--wait", "3") as command:
        assert command.finish() == 1
    assert "No node has had a free GPU for 0:00:03" in command.stderr.splitlines()[-1]

    with Command(space, tmp_path / "sweep", *address, env={"RAY_AUTH_TOKEN": "wrong"}) as command:
        assert command.finish() == 1
    assert "Cannot join the Ray cluster" in command.stderr and "Traceback" not in command.stderr


def test_a_dead_address_is_refused_at_once(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        settings = {"env": {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}}
        with Command(
            write_space(tmp_path, TINY), tmp_path / "sweep", "--address", address, **settings
        ) as command:
            assert command.finish() == 1
    assert f"Cannot join the Ray cluster at {address}" in command.stderr.splitlines()[-1]


def test_the_autoscaler_grows_from_zero_and_shrinks_back(namespaces, tmp_path):
    environment = {
        **os.environ,
        "HOME": str(tmp_path),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_TMPDIR": "/dev/shm",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    del environment["CUDA_VISIBLE_DEVICES"]
    prepare = 'ip link set lo up && mount -t tmpfs -o size=16g none /dev/shm && exec "$@"'
    script = [sys.executable, "-m", "tests.tuning.autoscaling", tmp_path]
    subprocess.run(
        [*ISOLATED, "sh", "-c", prepare, "sh", *script],
        env=environment,
        cwd=CHECKOUT,
        check=True,
        timeout=400,
    )
    assert json.loads((tmp_path / "seen.json").read_text()) == {
        "before": 0,
        "during": 2,
        "after": 0,
        "trials": 8,
    }


def test_kills_of_every_kind_change_no_bit(tmp_path):
    counts = run_chaos(tmp_path, kills=5, seed=1)
    assert counts.pop("trials") >= 12
    assert counts == {"driver": 1, "engine": 1, "trial": 1, "trainer": 1, "node": 1}
