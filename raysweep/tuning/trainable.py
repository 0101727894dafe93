"""The Tune trial: it holds a share of a GPU, or a core, and follows its training in the engine there.

Dozens of these run at once, so this module imports nothing but Ray.
"""

import time
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError

from raysweep.tuning.place import Place

ENDINGS = ("done", "failed", "crashed")
_LOOKUP_PAUSE = 0.1  # seconds


class TrialActor(tune.Trainable):
    """Each result has a `state`: `starting` or `waiting` for its engine, the engine's own, or `crashed`."""

    def setup(self, config: dict[str, Any]) -> None:
        context = ray.get_runtime_context()
        gpus = context.get_accelerator_ids()["GPU"]
        self._home = Place(config["tuning"]["run"], context.get_node_id(), gpus[0] if gpus else None)
        self._hosts: dict[Place, Any] = {}  # handles of `EngineHost` actors
        self.reset_config(config)

    def _setup_logdir(self) -> None:
        """Tune would make a folder for each trial on its node, and nothing writes there."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._tuning = new_config["tuning"]
        self._place = self._home._replace(solo=self._tuning["solo"])
        self._seated = False
        self._not_before = time.monotonic() + self._tuning["delay"]
        return True

    def step(self) -> dict[str, Any]:
        report = self._report()
        if "step" in report:
            report["timesteps_total"] = report["step"]  # TensorBoard's horizontal axis
        return {**report, "engine": tuple(self._place), "done": report["state"] in ENDINGS}

    def _report(self) -> dict[str, Any]:
        poll = self._tuning["poll"]
        if (delay := self._not_before - time.monotonic()) > 0:
            time.sleep(min(delay, poll))
            return {"state": "waiting"}
        try:
            if not self._seated and (refusal := self._find_seat()):
                return {"state": refusal}
            follow = self._hosts[self._place].follow
            report = ray.get(follow.remote(self.config["id"], self._tuning["keep_weights"], poll))
        except RayActorError:
            del self._hosts[self._place]
            if self._seated:
                return {"state": "crashed", "cause": "the engine's process died"}
            return {"state": "starting"}
        self._seated = report is not None
        return report or {"state": "waiting"}

    def _find_seat(self) -> str | None:
        """None once the trial is seated, or else its state. The driver starts an engine that is missing."""
        self._place = self._place._replace(index_on_node=0)
        while True:
            if self._place not in self._hosts:
                try:
                    self._hosts[self._place] = ray.get_actor(self._place.name)
                except ValueError:
                    time.sleep(_LOOKUP_PAUSE)
                    return "starting"
            admit = self._hosts[self._place].admit
            has_others = self._place.gpu is None  # a node's cores have as many engines as they need
            self._seated = ray.get(admit.remote(self.config["trial"], self._tuning["poll"], not has_others))
            if self._seated:
                return None
            if not has_others:
                return "waiting"
            self._place = self._place._replace(index_on_node=self._place.index_on_node + 1)
