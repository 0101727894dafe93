"""Starts, watches and stops the engines.

The driver owns them: an engine started by a trial would die with that trial, and a detached one would
outlive a killed driver.
"""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysweep.errors import RaysweepError
from raysweep.tuning.engine_address import EngineAddress
from raysweep.tuning.engine_host import NEWS_SECONDS, EngineHost
from raysweep.tuning.node_setup import NodeSetup
from raysweep.tuning.placement import Placement
from raysweep.tuning.run_log import LOG, log

IDLE_SECONDS = 20  # the autoscaler does not release a node while an actor lives on it
SILENCE_SECONDS = 600  # an engine that takes longer to start or to answer has hung
CLOSE_SECONDS = 60  # to write the last checkpoints
FAILED_STARTS = 5  # in a row, at one address


@dataclass
class _Handle:
    host: Any  # the handle of an `EngineHost` actor
    answer: ray.ObjectRef | None  # of the one call in flight
    stats: dict[str, float]
    started: bool = False
    closing: bool = False
    asked: float = field(default_factory=time.monotonic)
    used: float = field(default_factory=time.monotonic)


class EnginePool:
    def __init__(self, run: str, setup: NodeSetup, placement: Placement, say: Callable[[str], None]) -> None:
        self.run = run
        self._setup = setup
        self._cores = placement.cores
        self._trials_each = placement.trials_per_engine
        self._say = say
        self._engines: dict[EngineAddress, _Handle] = {}
        self._failed_starts: Counter[EngineAddress] = Counter()
        self.stats: list[dict[str, float]] = []  # of every engine that has run, lost ones included

    @cached_property
    def _shared_setup(self) -> ray.ObjectRef:
        """Pickled once, while the first engine's process starts."""
        return ray.put(self._setup)

    def used(self, address: EngineAddress) -> None:
        if address in self._engines:
            self._engines[address].used = time.monotonic()

    def want(self, address: EngineAddress, ahead: bool = False) -> None:
        """Keep this engine, starting it if need be. `ahead` of its trials, it waits for them."""
        if address in self._engines:
            self.used(address)
            return
        try:
            host: Any = (
                ray.remote(EngineHost)
                .options(
                    name=address.name,
                    num_cpus=0,
                    max_concurrency=2 * self._trials_each + 4,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(address.node, soft=False),
                )
                .remote(address.gpu, 1 if address.solo else self._trials_each, self._cores)
            )
        except ray.exceptions.ActorAlreadyExistsError:
            return  # Ray has not buried the last one yet, and the trial will ask again
        self.stats.append({})
        self._engines[address] = _Handle(host, host.start.remote(self._shared_setup), self.stats[-1])
        if ahead:
            self._engines[address].used = math.inf

    def tend(self) -> None:
        """Never blocks. Raises `RaysweepError` if an engine cannot start."""
        now = time.monotonic()
        for address, engine in list(self._engines.items()):
            if engine.answer is not None:
                if ray.wait([engine.answer], timeout=0)[0]:
                    self._hear(address, engine)
                elif now - engine.asked > SILENCE_SECONDS:
                    ray.kill(engine.host)  # which fails the call
            elif now - engine.used > IDLE_SECONDS:
                log.info("The engine on %s is idle: closing it.", _describe(address))
                engine.answer, engine.asked, engine.closing = engine.host.close.remote(), now, True
            elif now - engine.asked > NEWS_SECONDS:
                engine.answer, engine.asked = engine.host.news.remote(), now

    def _hear(self, address: EngineAddress, engine: _Handle) -> None:
        assert engine.answer is not None
        try:
            news = ray.get(engine.answer)
        except RayError as error:
            log.info("The engine on %s is lost: %s", _describe(address), error)
            self._remove(address)
            if engine.started:
                return
            self._failed_starts[address] += 1
            if isinstance(error, RayTaskError) or self._failed_starts[address] >= FAILED_STARTS:
                raise RaysweepError(
                    f"The engine on {_describe(address)} cannot start. {_why(error)}"
                ) from None
            return
        if not engine.started:  # the time that it took to start was not idle
            engine.used = max(engine.used, time.monotonic())
        engine.answer, engine.started = None, True
        self._failed_starts.pop(address, None)
        if news:
            notices, stats = news
            engine.stats.update(stats)
            for notice in notices:
                self._say(notice)
        if engine.closing:
            self._remove(address)

    def _remove(self, address: EngineAddress) -> None:
        ray.kill(self._engines.pop(address).host)

    def close(self) -> None:
        """Have every engine checkpoint its trials, then end it."""
        engines = list(self._engines.items())
        for _, engine in engines:
            if not engine.started:  # it has no trial, and may be busy loading torch
                ray.kill(engine.host)
        for _, engine in engines:
            engine.answer, engine.started, engine.closing = engine.host.close.remote(), True, True
        deadline = time.monotonic() + CLOSE_SECONDS
        for address, engine in engines:
            if ray.wait([engine.answer], timeout=max(0, deadline - time.monotonic()))[0]:
                self._hear(address, engine)
            else:
                self._remove(address)


def _describe(address: EngineAddress) -> str:
    names = {node["NodeID"]: node["NodeManagerHostname"] for node in ray.nodes()}
    device = "the CPU" if address.gpu is None else f"GPU {address.gpu}"
    return f"{device} of {names[address.node]}"


def _why(error: RayError) -> str:
    if isinstance(error, RayTaskError) and isinstance(error.cause, RaysweepError | OSError):
        return str(error.cause)
    cause = repr(error.cause) if isinstance(error, RayTaskError) else "Its process dies."
    return f"{cause} {LOG} has the details."
