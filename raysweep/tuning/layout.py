"""How many trials run at once, and in what order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from raysweep.data.vocabulary import Vocabulary
from raysweep.engine import sizing
from raysweep.study.trial import Trial
from raysweep.tuning.options import Device

TRIAL_ACTOR_BYTES = 200 * 2**20
ENGINE_BYTES = {"cpu": 2**29, "cuda": 4 * 2**30}  # of host memory


@dataclass(frozen=True)
class Layout:
    device: Device
    slots: int  # trials to a unit, which is a GPU or a core
    units_per_engine: int = 1  # more than one only for cores, whose threads then share an interpreter lock

    @property
    def resource(self) -> str:
        return "GPU" if self.device == "cuda" else "CPU"

    @property
    def trial_resources(self) -> dict[str, float]:
        # The exact fraction: Ray rounds it down itself, and one rounded up would lose a slot.
        return {"GPU": 1 / self.slots} if self.device == "cuda" else {"CPU": 1}


def trials_per_gpu(trials: int, gpus: int, host_bytes_per_gpu: float) -> int:
    """The fewest slots that need no more waves of trials than the most would.

    So the last wave is as full as the first, and a small sweep covers every GPU, although Ray fills one
    before the next. Device memory is left to each engine, which alone knows its own.
    """
    affordable = (host_bytes_per_gpu - ENGINE_BYTES["cuda"]) / TRIAL_ACTOR_BYTES
    most = int(max(1, min(sizing.GPU_SLOTS, affordable)))
    waves = math.ceil(trials / (gpus * most))
    return math.ceil(trials / (gpus * waves))


def affordable_cores(trials: Sequence[Trial], vocabulary: Vocabulary, host_bytes: float) -> int:
    """How many trials the host's memory can hold at once when they train on its cores."""
    shapes = {(trial.model, trial.train): trial for trial in trials}
    largest = max(sizing.slot_bytes(trial, vocabulary) for trial in shapes.values())
    each = largest + TRIAL_ACTOR_BYTES + ENGINE_BYTES["cpu"]
    return max(1, int(host_bytes / each))


def estimate_seconds(trials: Sequence[Trial], vocabulary: Vocabulary, device: Device) -> dict[str, float]:
    """What each trial takes of one core or one H100 if it runs to its step cap."""
    shapes = {(trial.model, trial.train): trial for trial in trials}
    step = {shape: sizing.step_seconds(trial, vocabulary, device) for shape, trial in shapes.items()}
    return {trial.id: step[trial.model, trial.train] * trial.step_cap for trial in trials}


def running_order(trials: Sequence[Trial], seconds: dict[str, float]) -> list[Trial]:
    """Like shapes together, as an engine steps them in one launch; long trials first, for a short tail.

    Equal caps go seed by seed, so that a sweep cut short has whole seeds, and the largest k first: it is the
    last to stop early.
    """
    by_shape: dict[object, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: (-seconds[trial.id], trial.seed, -trial.k)):
        by_shape.setdefault((trial.model, trial.train.batch_size), []).append(trial)
    return [trial for group in by_shape.values() for trial in group]
