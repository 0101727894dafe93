"""Where one trainer's trials run, how many at once, and in what order."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from raysweep.data.vocabulary import Vocabulary
from raysweep.engine import sizing
from raysweep.engine.shape import Shape
from raysweep.study.trial import LOOKUP, TRANSFORMER, Trial
from raysweep.tuning.machine import Machine
from raysweep.tuning.options import Device, Options

TRIAL_ACTOR_BYTES = 200 * 2**20
TORCH_BYTES = {"cpu": 2**29, "cuda": 4 * 2**30}  # of host memory, for each process that trains
OWN_TRAINERS_PER_GPU = 4  # nothing tells us what one needs of a card


@dataclass(frozen=True)
class Placement:
    device: Device
    per_gpu: int = 1  # trials
    cores: int = 1  # of each trial on the CPU
    per_engine: int = 1  # trials on the CPU, whose threads then share an interpreter lock

    @property
    def resource(self) -> str:
        return "GPU" if self.device == "cuda" else "CPU"

    @property
    def trial_resources(self) -> dict[str, float]:
        # The exact fraction: Ray rounds it down itself, and one rounded up would lose a slot.
        return {"GPU": 1 / self.per_gpu} if self.device == "cuda" else {"CPU": self.cores}

    @property
    def trials_per_engine(self) -> int:
        return self.per_gpu if self.device == "cuda" else self.per_engine

    def slots(self, units: int) -> int:
        """How many trials this many GPUs or cores hold."""
        return units * self.per_gpu if self.device == "cuda" else units // self.cores


@dataclass
class Capacity:
    """How many trials Tune should hold."""

    placement: Placement
    units: int  # GPUs or cores
    starts: int = 1000  # trial actors that may be starting, or waiting for a node, at once
    check: Callable[[], None] = lambda: None  # raises once Ray cannot go on

    @property
    def slots(self) -> int:
        return self.placement.slots(self.units)

    @property
    def trials_at_once(self) -> int:
        return self.slots

    def refresh(self) -> str | None:
        """Returns any news for the user."""
        self.check()
        return None


def in_engine(trial: Trial) -> bool:
    """Any other trainer runs inside its Tune trial."""
    return trial.trainer == TRANSFORMER


def can_use_gpu(trial: Trial) -> bool:
    return trial.trainer != LOOKUP


def local_capacity(
    trials: Sequence[Trial], vocabulary: Vocabulary, machine: Machine, options: Options
) -> Capacity:
    if machine.gpus and can_use_gpu(trials[0]):
        gpus = min(len(machine.gpus), len(trials))
        per_gpu = options.trials_per_gpu or trials_per_gpu(trials, gpus, machine.memory / gpus)
        gpus = min(gpus, math.ceil(len(trials) / per_gpu))
        # More actors starting at once than cores would only delay the engines and the first trials.
        return Capacity(Placement("cuda", per_gpu=per_gpu), gpus, starts=max(2, machine.cores - gpus - 1))
    shapes = {Shape.of(trial): trial for trial in trials if in_engine(trial)}
    largest = max((sizing.slot_bytes(trial, vocabulary) for trial in shapes.values()), default=0)
    affordable = max(1, machine.memory // (largest + TRIAL_ACTOR_BYTES + TORCH_BYTES["cpu"]))
    slots = min(machine.cores, len(trials), affordable)
    # The engine gives the same bits on any number of cores. A user's trainer might not.
    cores = min(machine.cores // slots, sizing.MAX_SHARDS) if shapes else 1
    return Capacity(Placement("cpu", cores=cores), slots * cores, starts=slots)


def trials_per_gpu(trials: Sequence[Trial], gpus: int, host_bytes_per_gpu: float) -> int:
    """The fewest slots that need no more waves of trials than the most would.

    So the last wave is as full as the first, and a small sweep covers every GPU, although Ray fills one
    before the next. Device memory is left to each engine, which alone knows its own.
    """
    if in_engine(trials[0]):
        limit = min(sizing.GPU_SLOTS, (host_bytes_per_gpu - TORCH_BYTES["cuda"]) / TRIAL_ACTOR_BYTES)
    else:
        limit = min(OWN_TRAINERS_PER_GPU, host_bytes_per_gpu / TORCH_BYTES["cuda"])
    waves = math.ceil(len(trials) / (gpus * max(1, int(limit))))
    return math.ceil(len(trials) / (gpus * waves))


def running_order(trials: Iterable[Trial], vocabulary: Vocabulary) -> list[Trial]:
    """Like shapes together, as an engine steps them in one launch; long trials first, for a short tail.

    Equal caps go seed by seed, so that a sweep cut short has whole seeds, and the largest k first: it is the
    last to stop early.
    """

    def work(trial: Trial) -> int:
        weights = sizing.parameters(trial.model, vocabulary) if in_engine(trial) else 1
        return trial.step_cap * trial.train.batch_size * weights

    by_shape: dict[Shape, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: (-work(trial), trial.seed, -trial.k)):
        by_shape.setdefault(Shape.of(trial), []).append(trial)
    return [trial for group in by_shape.values() for trial in group]
