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
from raysweep.tuning.host import NEWS_SECONDS, EngineHost, Setup
from raysweep.tuning.layout import Layout
from raysweep.tuning.logbook import LOG, log
from raysweep.tuning.place import Place

IDLE_SECONDS = 20  # the autoscaler does not release a node while an actor lives on it
SILENCE_SECONDS = 600  # an engine that takes longer to start or to answer has hung
CLOSE_SECONDS = 60  # to write the last checkpoints
FAILED_STARTS = 5  # in a row, at one place


@dataclass
class _Kept:
    host: Any  # the handle of an `EngineHost` actor
    answer: ray.ObjectRef | None  # of the one call in flight
    stats: dict[str, float]
    started: bool = False
    closing: bool = False
    asked: float = field(default_factory=time.monotonic)
    used: float = field(default_factory=time.monotonic)


class Keeper:
    def __init__(self, setup: Setup, layout: Layout, say: Callable[[str], None]) -> None:
        self._setup = setup
        self._trials_each = layout.slots * layout.units_per_engine
        self._say = say
        self._engines: dict[Place, _Kept] = {}
        self._failed_starts: Counter[Place] = Counter()
        self.stats: list[dict[str, float]] = []  # of every engine that has run, lost ones included

    @cached_property
    def _shared_setup(self) -> ray.ObjectRef:
        """Pickled once, while the first engine's process starts."""
        return ray.put(self._setup)

    def used(self, place: Place) -> None:
        if place in self._engines:
            self._engines[place].used = time.monotonic()

    def want(self, place: Place, ahead: bool = False) -> None:
        """Keep the engine at this place, starting it if need be. `ahead` of its trials, it waits for them."""
        if place in self._engines:
            self.used(place)
            return
        try:
            host: Any = (
                ray.remote(EngineHost)
                .options(
                    name=place.name,
                    num_cpus=0,
                    max_concurrency=2 * self._trials_each + 4,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
                )
                .remote(place.gpu, 1 if place.solo else self._trials_each)
            )
        except ray.exceptions.ActorAlreadyExistsError:
            return  # Ray has not buried the last one yet, and the trial will ask again
        self.stats.append({})
        self._engines[place] = _Kept(host, host.start.remote(self._shared_setup), self.stats[-1])
        if ahead:
            self._engines[place].used = math.inf

    def tend(self) -> None:
        """Never blocks. Raises `RaysweepError` if an engine cannot start."""
        now = time.monotonic()
        for place, engine in list(self._engines.items()):
            if engine.answer is not None:
                if ray.wait([engine.answer], timeout=0)[0]:
                    self._hear(place, engine)
                elif now - engine.asked > SILENCE_SECONDS:
                    ray.kill(engine.host)  # which fails the call
            elif now - engine.used > IDLE_SECONDS:
                log.info("The engine on %s is idle: closing it.", _describe(place))
                engine.answer, engine.asked, engine.closing = engine.host.close.remote(), now, True
            elif now - engine.asked > NEWS_SECONDS:
                engine.answer, engine.asked = engine.host.news.remote(), now

    def _hear(self, place: Place, engine: _Kept) -> None:
        assert engine.answer is not None
        try:
            news = ray.get(engine.answer)
        except RayError as error:
            log.info("The engine on %s is lost: %s", _describe(place), error)
            self._remove(place)
            if engine.started:
                return
            self._failed_starts[place] += 1
            if isinstance(error, RayTaskError) or self._failed_starts[place] >= FAILED_STARTS:
                raise RaysweepError(f"The engine on {_describe(place)} cannot start. {_why(error)}") from None
            return
        engine.answer, engine.started = None, True
        self._failed_starts.pop(place, None)
        if news:
            notices, stats = news
            engine.stats.update(stats)
            for notice in notices:
                self._say(notice)
        if engine.closing:
            self._remove(place)

    def _remove(self, place: Place) -> None:
        ray.kill(self._engines.pop(place).host)

    def close(self) -> None:
        """Have every engine checkpoint its trials, then end it."""
        engines = list(self._engines.items())
        for _, engine in engines:
            if not engine.started:  # it has no trial, and may be busy loading torch
                ray.kill(engine.host)
        for _, engine in engines:
            engine.answer, engine.started, engine.closing = engine.host.close.remote(), True, True
        deadline = time.monotonic() + CLOSE_SECONDS
        for place, engine in engines:
            if ray.wait([engine.answer], timeout=max(0, deadline - time.monotonic()))[0]:
                self._hear(place, engine)
            else:
                self._remove(place)


def _describe(place: Place) -> str:
    names = {node["NodeID"]: node["NodeManagerHostname"] for node in ray.nodes()}
    device = "the CPU" if place.gpu is None else f"GPU {place.gpu}"
    return f"{device} of {names[place.node]}"


def _why(error: RayError) -> str:
    if isinstance(error, RayTaskError) and isinstance(error.cause, RaysweepError | OSError):
        return str(error.cause)
    cause = repr(error.cause) if isinstance(error, RayTaskError) else "Its process dies."
    return f"{cause} {LOG} has the details."
