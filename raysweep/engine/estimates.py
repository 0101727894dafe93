"""How long trials will take, by the step that will train them. Importing this does not import torch.

The rates are those of docs/performance.md: a core of its EPYC, and its H100. Other hardware gets the step
and the precision that it will use, at those rates.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from llvmlite import binding

from raysweep.data.corpus import Corpus
from raysweep.data.sampling import shares
from raysweep.engine import recipe, sizing
from raysweep.engine.fused.settings import HEAD_WIDTHS, WIDTHS, Capability, unfit
from raysweep.engine.gpus import listed_cards
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import TRANSFORMER, Trial


class Work(NamedTuple):
    """One model's steps, or its evaluations, in all."""

    times: float
    rows: float  # that a block sees, if sources and targets are laid end to end
    packed_rows: float  # if each word takes the rows of its longer side


@dataclass(frozen=True)
class Processor:
    bf16: bool
    cores: int = 1  # for each trial

    def seconds(self, model: ModelSettings, weights: int, steps: Work, scoring: Work, alike: int) -> float:
        blocks = (7 if model.adapter else 5) * model.layers + 2
        if sizing.worth_compiling(model):
            rows, scored, each_block, each_row = steps.rows, scoring.rows, 0.15e-3, 0.5e-6
            busy = min(self.cores, sizing.training_shards(round(rows / steps.times)))
        else:
            rows, scored, each_block, each_row = steps.packed_rows, scoring.packed_rows, 0.5e-3, 0.9e-6
            busy = 1
        training_rate, scoring_rate = (420e9, 200e9) if self.bf16 else (120e9, 120e9)
        products = 2 * weights * (3 * rows / training_rate + scored / scoring_rate)
        rest = steps.times * (blocks * each_block + weights * 1e-9) + blocks * each_row * (rows + scored / 3)
        return (products + rest) / (1 + 0.75 * (busy - 1))


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Capability

    def seconds(self, model: ModelSettings, weights: int, steps: Work, scoring: Work, alike: int) -> float:
        """A trial's share of the card, which runs the trials that are `alike` together."""
        paper_steps = weights * (steps.packed_rows + scoring.packed_rows / 3) / _PAPER_STEP
        if unfit(model, self.capability):
            # However little there is to do, the host must launch it, as for plain PyTorch.
            launching = steps.times * 17.3e-3 * model.layers / 3 / min(alike, sizing.GPU_SLOTS)
            return max(paper_steps * 2.5e-3, launching)
        # The line through the times of 8 and of 64 trials at once.
        each = 0.067e-3 + 0.256e-3 / min(alike, sizing.GPU_SLOTS)
        return paper_steps * each * _TIME_A_FLOP[model.width]

    def nearest_fast(self, model: ModelSettings) -> ModelSettings | None:
        """The closest width and heads that get the fused step here, if any do."""
        shapes = [
            model.model_copy(update={"width": width, "heads": width // head})
            for width in WIDTHS
            for head in HEAD_WIDTHS
        ]
        return min(
            (shape for shape in shapes if not unfit(shape, self.capability)),
            key=lambda shape: (abs(math.log(shape.width / model.width)), abs(shape.heads - model.heads)),
            default=None,
        )


Hardware = Processor | Gpu
H100 = Gpu("H100", (9, 0))
_PAPER_STEP = 1.44e6 * 1470  # the weights that multiply and the packed rows of the step that was timed
_TIME_A_FLOP = {64: 1.85, 128: 1, 256: 1.08}


def this_processor(cores: int = 1) -> Processor:
    """Foretells `portable.fastest_precision` on x86, without the second that torch takes to load."""
    features = binding.get_host_cpu_features()
    allowed = os.environ.get("ATEN_CPU_CAPABILITY", "avx512") == "avx512"
    return Processor(allowed and bool(features.get("avx512bf16") or features.get("amx-bf16")), cores)


def this_gpu() -> Gpu | None:
    """The first that the driver lists."""
    for card in listed_cards():
        return Gpu(card.name, divmod(round(10 * card.capability), 10))
    return None


def at_hand(device: Literal["cpu", "cuda"], cores: int = 1) -> Hardware:
    """A cluster's head node may have no card of its own. Its workers' are then taken for H100s."""
    return this_processor(cores) if device == "cpu" else this_gpu() or H100


class Estimator:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._lengths = cache(self._pair_lengths)
        self._language_word = cache(self._mean_word_of_language)
        self._word = cache(self._mean_word)
        self._split_rows = cache(lambda code, split: self._lengths(code, split).sum(1))

    def timer(self, trials: Iterable[Trial], hardware: Hardware) -> Callable[[Trial], float | None]:
        """The seconds that a trial takes among these, if it runs to its cap. Only the engine's are known."""
        alike = Counter((t.model, t.train.batch_size) for t in trials if t.trainer == TRANSFORMER)

        @cache
        def by_settings(model: ModelSettings, batch_size: int, steps: Work, scoring: Work) -> float:
            weights = sizing.multiplied_weights(model, self._corpus.vocabulary)
            return hardware.seconds(model, weights, steps, scoring, alike[model, batch_size] or 1)

        def seconds(trial: Trial) -> float | None:
            if trial.trainer != TRANSFORMER:
                return None
            return by_settings(trial.model, trial.train.batch_size, self._steps(trial), self._scoring(trial))

        return seconds

    def step_flops(self, trial: Trial) -> float:
        """Two operations a weight and packed row forward, and four backward."""
        steps = self._steps(trial)
        return (
            6
            * sizing.multiplied_weights(trial.model, self._corpus.vocabulary)
            * steps.packed_rows
            / steps.times
        )

    def _steps(self, trial: Trial) -> Work:
        train, words = trial.train, trial.step_cap * trial.train.batch_size
        rows, packed = self._word(trial.subset, trial.budget, train.language_temperature, train.word_power)
        return Work(trial.step_cap, words * rows, words * packed)

    def _scoring(self, trial: Trial) -> Work:
        count = math.ceil(trial.step_cap / trial.train.eval_every)
        dev = sum(self._split_rows(code, "dev") for code in trial.subset)
        test = sum(self._split_rows(code, "test") for code in (*trial.subset, *trial.zero_shot))
        return Work(count, *np.add(count * dev, test).tolist())

    def _mean_word(
        self, subset: tuple[str, ...], budget: int | None, temperature: float, power: float
    ) -> list[float]:
        sizes = {code: len(self._corpus.languages[code].train) for code in subset}
        sizes = sizes if budget is None else shares(sizes, budget)
        most = max(1, *sizes.values())
        odds = [(sizes[code] / most) ** (1 / temperature) for code in subset]
        words = [self._language_word(code, power) for code in subset]
        return list((np.dot(odds, words) / (sum(odds) or 1)).tolist())

    def _mean_word_of_language(self, code: str, power: float) -> recipe.Floats:
        lengths = self._lengths(code, "train")
        counts = self._corpus.languages[code].train.counts * (lengths[0] > 0)
        if not counts.any():
            return np.zeros(2)
        return (lengths * recipe.odds(TrainSettings(word_power=power), [counts])[0]).sum(1)

    def _pair_lengths(self, code: str, split: str) -> recipe.Floats:
        """[2, pairs]: the rows of each, as `Work` counts them. One that is too long has none."""
        task, pairs = self._corpus.task, getattr(self._corpus.languages[code], split).pairs
        source = np.array([len(task.source_symbols(raw)) for raw, _ in pairs])
        target = np.array([len(task.target_symbols(gold)) for _, gold in pairs])
        longer = np.maximum(source, target)
        return (np.array([(source + target) / 2, longer]) + 1) * (longer <= task.max_symbols)
