"""A real `ray up` of cluster-local.yaml over sshd, and a sweep into an S3 server that loses a worker.

    sudo .venv/bin/python -m tests.cluster.ray_up [--short] [--keep FOLDER] [--wheels FOLDER]

A laptop, a head and two workers are made on this machine, in a network with no way out. The laptop then
types what docs/clusters.md says.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from raysweep.data.loading import load_corpus
from raysweep.store import Store
from tests.cluster import hosts
from tests.cluster.hosts import Host, wait_for
from tests.store.s3 import AWS_ENVIRONMENT, s3_server
from tests.tuning.processes import counting

ROOT = Path(__file__).parents[2]
CONFIG = "cluster-local.yaml"
SWEEP = "raysweep run study/space.yaml --data corpus --checkpoint-seconds 0.5"
TRIALS = 7
AWAIT_NODES = """
import sys, time, ray
ray.init("auto")
while not {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]} >= set(sys.argv[1:]):
    time.sleep(1)
"""
_BEGAN = time.monotonic()


def say(text):
    print(f"{time.monotonic() - _BEGAN:4.0f} s  {text}", flush=True)


class Rehearsal:
    def __init__(self, folder, server, wheels):
        self.server = server
        self.output = f"{server.new_bucket()}/demo"
        key = folder / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        shared = AWS_ENVIRONMENT | {"AWS_ENDPOINT_URL": server.endpoint, "PIP_NO_INDEX": "1"}
        shared |= {"PIP_CONFIG_FILE": os.devnull}
        shared["RAY_health_check_timeout_ms"] = "3000"  # Ray would wait longer before it calls a node dead
        made = {}
        for name in hosts.ADDRESSES:
            bare = wheels and name != "laptop"
            # pip reads 0 here as "do not isolate the build".
            own = {"PIP_FIND_LINKS": f"{hosts.HOME}/wheels"} if bare else {"PIP_NO_BUILD_ISOLATION": "0"}
            if name != "laptop":  # as on AWS, the head takes no trials
                own["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": int(name != "head")})
            host = made[name] = Host(name, folder / name, key, shared | own)
            if bare:
                shutil.copytree(wheels, host.folder / "wheels")
            else:
                host.lend_packages()
            host.boot()
        self.laptop, self.head, *self.workers = made.values()
        self._furnish_laptop(key)

    def _furnish_laptop(self, key):
        """A checkout with the four values set, a corpus, and a search space with a trainer of its own."""
        home = self.laptop.folder
        config = yaml.safe_load((ROOT / CONFIG).read_text())
        for source in config["file_mounts"].values():
            subprocess.run(["cp", "-r", ROOT / source, home], check=True)
        config["provider"] |= {"head_ip": self.head.address, "worker_ips": [w.address for w in self.workers]}
        config["auth"] |= {"ssh_user": "root", "ssh_private_key": "~/key"}
        (home / CONFIG).write_text(yaml.safe_dump(config))
        shutil.copy(key, home)
        for code, language in load_corpus("demo").languages.items():
            (home / "corpus" / code).mkdir(parents=True)
            for name in ("train", "dev", "test"):
                split = getattr(language, name)
                lines = ["\t".join(split.pairs[token]) + "\n" for token in split.tokens]
                (home / "corpus" / code / f"{name}.norm").write_text("".join(lines))
        (home / "study").mkdir()
        shutil.copy(ROOT / "tests/tuning/counting.py", home / "study")
        mine = {**counting(50), "trainer": "counting.py:Counting", "k": [4], "seeds": [0, 1]}
        demo = yaml.safe_load((ROOT / "search_spaces/demo.yaml").read_text())
        space = demo | {"k": [1, 4], "arms": {"net": {}, "mine": mine}}
        (home / "study/space.yaml").write_text(yaml.safe_dump(space, sort_keys=False))

    def on_head(self, command, *flags):
        return self.laptop.run(shlex.join(["ray", "exec", CONFIG, *flags, command]))

    def requests(self, method, folder, host=None):
        """The trials whose files in a folder of the sweep were asked for so."""
        return [
            Path(path).stem
            for verb, path, client in list(self.server.requests)
            if verb == method and Path(path).parent.name == folder and (not host or client == host.address)
        ]

    def up(self):
        self.laptop.run(f"ray up -y --disable-usage-stats {CONFIG}", timeout=1800)
        for folder in ("corpus", "study"):
            self.laptop.run(f"ray rsync-up {CONFIG} {folder}/ '~/{folder}/'")
        say("the head is up, and it alone has the corpus and the trainer's file")
        self.await_workers()
        say("both workers have joined")

    def await_workers(self):
        arguments = [worker.address for worker in self.workers]
        self.head.run(shlex.join(["python", "-c", AWAIT_NODES, *arguments]), timeout=1800)

    def check_doors(self):
        assert ":8265 " not in self.head.run("ss -ltn"), "the dashboard listens"
        join = "RAY_AUTH_TOKEN=wrong ray health-check --address=head:6379"
        self.laptop.run(join.removeprefix("RAY_AUTH_TOKEN=wrong"))
        self.laptop.run(f"! {join}")
        say("there is no dashboard, and a wrong token is refused")

    def check_unshared_folder(self):
        said = self.on_head(f"! {SWEEP} --address auto --output unshared")
        assert "every node mounts" in said, said
        assert not Store(self.head.folder / "unshared").finished()
        say("a folder that the workers do not share is refused before training")

    def sweep_and_lose_a_worker(self):
        survivor, lost = self.workers
        status = self.head.folder / "status"
        self.on_head(
            f"{SWEEP} --address auto --output {self.output} > run.txt 2>&1; echo $? > status", "--tmux"
        )

        def at_risk():
            assert not status.exists(), (self.head.folder / "run.txt").read_text()
            return Store(self.output).ids_in("checkpoints") & set(self.requests("PUT", "checkpoints", lost))

        trial = wait_for("a checkpoint from the second worker", at_risk, 600).pop()
        lost.pull_the_plug()
        assert Store(self.output).read_checkpoint(trial) and not Store(self.output).read_result(trial)
        say(f"{lost.name} is gone, in the middle of trial {trial}")

        wait_for("the sweep", lambda: status.exists() and status.read_text(), 900)
        log = (self.head.folder / "run.txt").read_text()
        assert status.read_text() == "0\n", log
        assert trial in self.requests("GET", "checkpoints", survivor), "the trial began again"
        assert list(Counter(self.requests("PUT", "results")).values()) == [1] * TRIALS
        assert not self.requests("PUT", "results", self.head)
        say(f"{survivor.name} took it up from its checkpoint, and all {TRIALS} results were written once")
        assert "Traceback" not in log, log
        actors = ("ray::TrialActor", "ray::TrainerActor", "ray::EngineHost")
        wait_for(
            "the actors to end", lambda: not any(p.startswith(actors) for p in survivor.ray_processes()), 20
        )

    def bring_the_worker_back(self):
        self.workers[1].boot()
        self.await_workers()
        say(f"{self.workers[1].name} has rejoined after a reboot")

    def down(self):
        assert self.head.ray_processes() and self.workers[0].ray_processes()
        self.laptop.run(f"ray down -y {CONFIG}")
        assert not self.head.ray_processes()
        progress = json.loads(self.laptop.run(f"python -m raysweep status {self.output} --json"))
        assert (progress["planned"], progress["done"], progress["failed"]) == (TRIALS, TRIALS, 0)
        assert Store(self.output).read_file("report/report.html")
        say("the head is down, and the bucket has every result and the report")

    def check_nothing_is_left(self):
        nodes = (self.head, *self.workers)
        wait_for("Ray to end", lambda: time.sleep(2) or not any(node.ray_processes() for node in nodes), 180)
        say("the workers have followed it, and no host has a Ray process")

    def read_from_the_laptop(self):
        self.laptop.run(
            f"python -m raysweep analyze {self.output} --output report && test -s report/report.html"
        )
        self.laptop.run(f"python -m raysweep export {self.output} --language synth-a --to model")
        say("analyze and export read the bucket")

        self.laptop.run(f"python -m {SWEEP} --output alone")
        alone, cluster = Store(self.laptop.folder / "alone"), Store(self.output)
        assert list(alone.results()) == list(cluster.results())
        assert all(alone.read_weights(trial) == cluster.read_weights(trial) for trial in alone.finished())
        say("scores, curves and weights equal those of an undisturbed run on the laptop, bit for bit")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--short", action="store_true", help="only up, the sweep, status and down")
    parser.add_argument("--keep", type=Path, help="a new folder for the hosts' homes and logs")
    parser.add_argument("--wheels", type=Path, help="start the nodes bare, and install from these wheels")
    options = parser.parse_args()
    if os.getpid() != 1:
        if reason := hosts.missing():
            sys.exit(f"ray_up {reason}")
        os.execvp("unshare", [*hosts.ISOLATED, sys.executable, "-m", __spec__.name, *sys.argv[1:]])

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # process 1 would ignore it
    hosts.make_bridge()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        s3_server(hosts.BRIDGE) as server,
    ):
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        rehearsal = Rehearsal(folder, server, options.wheels)
        rehearsal.up()
        rehearsal.check_doors()
        rehearsal.sweep_and_lose_a_worker()
        if not options.short:
            rehearsal.bring_the_worker_back()
            rehearsal.check_unshared_folder()
        rehearsal.down()
        if not options.short:
            rehearsal.read_from_the_laptop()
            rehearsal.check_nothing_is_left()
    say("passed")


if __name__ == "__main__":
    main()
