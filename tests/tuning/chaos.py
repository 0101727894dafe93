"""Kills drivers, engines, trials, a user's trainers and nodes under a sweep, and compares it with a calm one.

    python -m tests.tuning.chaos [--kills 28] [--seed 0]

The seed fixes the order of the victims and the pauses; where in its work a kill finds each one varies.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
import psutil

from raysweep.store import Store
from tests.tuning.nodes import cluster_with_idle_head, processes_of, unplug
from tests.tuning.processes import TINY, Command, counting, stored_bytes, titled, until, write_space

ARMS = {
    "net": {"k": [1, 2], "train": {"max_steps": 200, "eval_every": 50}},
    "mine": {"k": [1], **counting(200, pause=0.02)},
}
# The arms take turns, and each kind of process exists only in its own.
VICTIMS = {"net": ("engine", "trial", "driver", "node"), "mine": ("trainer", "node", "driver")}
TITLES = {"engine": "ray::EngineHost", "trial": "ray::TrialActor", "trainer": "ray::TrainerActor"}


class Storm:
    def __init__(self, folder, cluster, stack, rng, seeds):
        self.folder, self.cluster, self.stack, self.rng = folder, cluster, stack, rng
        self.store = Store(folder / "stormy")
        self.nodes = [cluster.add_node(num_cpus=cores) for cores in (2, 1)]
        self.seeds = {arm: list(range(seeds)) for arm in ARMS}
        self.turn = "net"
        self.start_driver()

    def start_driver(self):
        arms = {arm: keys | {"seeds": self.seeds[arm]} for arm, keys in ARMS.items()}
        self.space = write_space(self.folder, {**TINY, "arms": arms})
        options = ("--address", self.cluster.address, "--checkpoint-seconds", "0.2")
        self.driver = self.stack.enter_context(Command(self.space, self.store.folder, *options))

    def end_driver(self, status):
        assert self.driver.finish() == status, self.driver.stderr + self.driver.log()
        assert "Traceback" not in self.driver.stderr, self.driver.stderr

    def keep_busy(self):
        """However fast the machine is, the sweep must outlast the kills."""
        if self.driver.process.poll() is not None:
            self.end_driver(0)
            self.seeds[self.turn].append(len(self.seeds[self.turn]))
            self.start_driver()

    def await_training(self):
        def checkpoints():
            self.keep_busy()
            return {self.store.read_checkpoint(trial) for trial in self.store.ids_in("checkpoints")} - {None}

        before = checkpoints()
        until(lambda: checkpoints() - before)

    def actors(self, victim):
        return titled([process for node in self.nodes for process in processes_of(node)], TITLES[victim])

    def kill(self, victim):
        """Whether there was one to kill."""
        self.keep_busy()
        if victim == "driver":
            self.driver.process.kill()
            self.end_driver(self.driver.process.wait())
            self.start_driver()
        elif victim == "node":
            node = self.nodes.pop(0)
            cores = int(node.get_resource_and_label_spec().num_cpus)
            unplug(self.cluster, node)
            self.nodes.append(self.cluster.add_node(num_cpus=cores))
        else:
            with suppress(IndexError, psutil.NoSuchProcess):
                self.rng.choice(self.actors(victim)).kill()
                return True
            return False
        return True


def run_chaos(folder, kills, seed):
    """Returns how many of each were killed, and how many trials were compared."""
    rng = random.Random(seed)
    kinds = [(arm, victim) for arm in ARMS for victim in VICTIMS[arm]]
    victims = list(islice(cycle(kinds), kills))
    victims.sort(key=lambda kind: (kind[0] == "mine", rng.random()))
    # One kill in four comes hard on the heels of the last, while the run is still recovering.
    schedule = [(*kind, rng.random() > 0.25, rng.uniform(0, 1.5)) for kind in victims]
    seen = {}
    with cluster_with_idle_head() as cluster, ExitStack() as stack:
        storm = Storm(folder, cluster, stack, rng, seeds=1 + kills // 16)
        for arm, victim, after_recovery, pause in schedule:
            if arm != storm.turn:
                storm.turn = arm
                until(lambda: storm.keep_busy() or storm.actors("trainer"), 500)
            if after_recovery:
                storm.await_training()
            time.sleep(pause)
            until(lambda victim=victim: storm.kill(victim))
            seen = stored_bytes(storm.store.folder) | seen
        storm.end_driver(0)
        until(lambda: not any(map(storm.actors, TITLES)), 60)

    with Command(storm.space, folder / "calm", "--device", "cpu") as calm:
        assert calm.finish() == 0, calm.stderr
    expected = stored_bytes(calm.output)
    assert stored_bytes(storm.store.folder) == expected
    assert all(expected[trial] == stored for trial, stored in seen.items())
    tables = [pd.read_parquet(folder / name / "results.parquet") for name in ("stormy", "calm")]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    return {**Counter(victim for _, victim in victims), "trials": len(expected)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=28)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(
            "Bit for bit the same after:",
            json.dumps(run_chaos(Path(scratch), arguments.kills, arguments.seed)),
        )
