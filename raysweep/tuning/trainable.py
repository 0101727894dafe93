"""The Transformer's Tune trial: it holds a share of a GPU, or cores, and follows its training in an engine.

Dozens of these run at once, so this module imports nothing but Ray.
"""

import time
from collections import deque
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError

from raysweep.tuning.engine_address import EngineAddress

ENDINGS = ("done", "failed", "crashed", "refused")
_LOOKUP_PAUSE = 0.1  # seconds


class Reporter(tune.Trainable):
    """Hands Tune a trial's reports one at a time. Each has a `state`."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.orders = new_config["run"]
        self.after_step = 0 if self.orders["every_evaluation"] else None
        self._unsent: deque[dict[str, Any]] = deque()
        self._not_before = time.monotonic() + self.orders["delay"]
        return True

    def next_reports(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def step(self) -> dict[str, Any]:
        if (delay := self._not_before - time.monotonic()) > 0:
            time.sleep(min(delay, self.orders["poll"]))
            return {"state": "waiting"}
        if not self._unsent:
            self._unsent += self.next_reports()
        report = self._unsent.popleft()
        if "step" in report:
            report["timesteps_total"] = report["step"]  # TensorBoard's horizontal axis
        if "dev" in report and self.after_step is not None:
            self.after_step = report["step"]
        return report | {"done": report["state"] in ENDINGS}


class TrialActor(Reporter):
    """Its state is `starting` or `waiting` for its engine, the engine's own, or `crashed`."""

    def setup(self, config: dict[str, Any]) -> None:
        context = ray.get_runtime_context()
        gpus = context.get_accelerator_ids()["GPU"]
        self._address = EngineAddress(config["run"]["name"], context.get_node_id(), gpus[0] if gpus else None)
        self._hosts: dict[EngineAddress, Any] = {}  # handles of `EngineHost` actors
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._address = self._address._replace(solo=new_config["run"]["solo"])
        self._admitted = False
        return super().reset_config(new_config)

    def next_reports(self) -> list[dict[str, Any]]:
        return [report | {"engine": tuple(self._address)} for report in self._follow()]

    def _follow(self) -> list[dict[str, Any]]:
        try:
            if not self._admitted and (state := self._seek_admission()):
                return [{"state": state}]
            arguments = self.config["id"], self.orders["keep_weights"], self.orders["poll"], self.after_step
            reports = ray.get(self._hosts[self._address].follow.remote(*arguments))
        except RayActorError:
            del self._hosts[self._address]
            if self._admitted:
                return [{"state": "crashed", "cause": "the engine's process died"}]
            return [{"state": "starting"}]
        self._admitted = reports is not None
        return reports or [{"state": "waiting"}]

    def _seek_admission(self) -> str | None:
        """None once an engine has let the trial in, or else its state. The driver starts a missing engine."""
        self._address = self._address._replace(index_on_node=0)
        while True:
            if self._address not in self._hosts:
                try:
                    self._hosts[self._address] = ray.get_actor(self._address.name)
                except ValueError:
                    time.sleep(_LOOKUP_PAUSE)
                    return "starting"
            admit = self._hosts[self._address].admit
            has_others = self._address.gpu is None  # a node's cores have as many engines as they need
            self._admitted = ray.get(admit.remote(self.config["trial"], self.orders["poll"], not has_others))
            if self._admitted:
                return None
            if not has_others:
                return "waiting"
            self._address = self._address._replace(index_on_node=self._address.index_on_node + 1)
