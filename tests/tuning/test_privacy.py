"""A local run contacts nobody, whichever Ray is installed."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from raysweep import RaysweepError
from raysweep.tuning import ray_internals
from tests.tuning.processes import TINY, write_space

# The namespace leads nowhere. Its one outside address is what Ray would listen on, left to itself.
NETWORK = (
    "ip link set lo up && ip address add 192.0.2.1/24 dev lo && ip route add default dev lo src 192.0.2.1"
)
ISOLATED = ["unshare", "--net", "sh", "-c", f'{NETWORK} && exec "$@"', "sh"]
WATCHED = [
    "strace",
    "-f",
    "--seccomp-bpf",
    "-qq",
    "-e",
    "trace=connect,bind,sendto,sendmsg,sendmmsg",
    "-s",
    "0",
]
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def addresses(trace):
    return set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))


@pytest.fixture
def can_watch():
    if not shutil.which("strace") or subprocess.run([*ISOLATED, *WATCHED, "true"]).returncode:
        pytest.skip("needs strace, ip and the right to make a network namespace")


def test_the_watch_sees_the_namespaces_outside_address(can_watch):
    script = "import socket; socket.socket().bind(('192.0.2.1', 0))"
    watched = subprocess.run(
        [*ISOLATED, *WATCHED, sys.executable, "-c", script], capture_output=True, text=True
    )
    assert addresses(watched.stderr) == {"192.0.2.1"}


def test_a_local_run_reaches_for_nothing_but_loopback(can_watch, tmp_path):
    arms = {"net": {"train": {"max_steps": 5}}, "table": {"trainer": "lookup"}}
    space = write_space(tmp_path, {**TINY, "languages": ["synth-a"], "arms": arms})
    # As a user has it: none of Ray's settings, no cluster's file at home, and Ray imported beforehand.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    script = f"import ray, raysweep; raysweep.run({str(space)!r}, output='sweep')"
    subprocess.run(
        [*ISOLATED, *WATCHED, "-o", "trace", sys.executable, "-c", script],
        env=environment | {"HOME": str(tmp_path)},
        cwd=tmp_path,
        check=True,
    )
    trace = (tmp_path / "trace").read_text()
    assert "127.0.0.1" in trace
    assert addresses(trace) <= LOOPBACK, [line for line in trace.splitlines() if addresses(line) - LOOPBACK]


@pytest.mark.parametrize("name", [name for name in vars(ray_internals) if name.isupper()])
def test_this_ray_has_each_internal(name):
    assert ray_internals.find(getattr(ray_internals, name)) is not None


def test_a_ray_that_cannot_be_kept_private_is_refused(monkeypatch):
    before = ray_internals.find(ray_internals.OPEN_TO_NETWORK)
    monkeypatch.setattr(ray_internals, "START_API_SERVER", "ray._private.node:Node.moved")
    with pytest.raises(RaysweepError, match="off the network"), ray_internals.off_the_network():
        pass
    assert ray_internals.find(ray_internals.OPEN_TO_NETWORK) == before
