"""Chooses the step for a shape, and trusts the fused one only after it has passed a check on this device."""

import logging
import threading
from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor

from raysweep.data.loading import load_corpus
from raysweep.engine import packing, weights
from raysweep.engine.cpu.choice import cpu_step
from raysweep.engine.feed import Batches, Feed, side_by_side
from raysweep.engine.fused.settings import launch_settings, unfit
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.engine.step import Step
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial

log = logging.getLogger(__name__)

# How far any one tensor of a bf16 gradient may lie from the fp32 one, relative to its length.
TOLERANCE = 0.1


class StepMaker:
    """Thread-safe."""

    def __init__(self, lexicon: Lexicon, notify: Callable[[str], None], cores: int = 1) -> None:
        self._lexicon, self._notify, self._cores = lexicon, notify, cores
        self._faults: dict[tuple[ModelSettings, bool], str | None] = {}
        self._checking = threading.Lock()

    def make(self, model: ModelSettings, slots: int, smoothed: bool = False) -> Step:
        """A step for trials that all have label smoothing, or all lack it."""
        layout = Layout(model, self._lexicon.corpus.vocabulary)
        if self._lexicon.device.type == "cpu":
            return cpu_step(layout, self._lexicon, slots, cores=self._cores)
        with self._checking:
            if (model, smoothed) not in self._faults:
                self._faults[model, smoothed] = fault(layout, self._lexicon, smoothed)
        if self._faults[model, smoothed] is None:
            return fused_step(layout, self._lexicon, slots)
        self._notify(f"Using the portable step, which is slower: {self._faults[model, smoothed]}.")
        return PortableStep(layout, self._lexicon, slots)


def check_device() -> str | None:
    """Why the paper's model cannot use the fused step on the current GPU, or None if it can."""
    corpus = load_corpus("demo")
    layout, lexicon = Layout(ModelSettings(), corpus.vocabulary), Lexicon(corpus, torch.device("cuda"))
    return fault(layout, lexicon, smoothed=False) or fault(layout, lexicon, smoothed=True)


def fused_step(layout: Layout, lexicon: Lexicon, slots: int) -> Step:
    from raysweep.engine.fused.step import FusedStep

    settings = launch_settings(layout.settings, torch.cuda.get_device_capability(lexicon.device))
    return FusedStep(layout, lexicon, slots, settings)


def fault(layout: Layout, lexicon: Lexicon, smoothed: bool) -> str | None:
    """Why the fused step cannot serve this shape on this GPU, or None if it can."""
    if reason := unfit(layout.settings, torch.cuda.get_device_capability(lexicon.device)):
        return reason
    if not find_spec("triton"):
        return "Triton is not installed"
    try:
        found = disagreement(fused_step(layout, lexicon, 3), smoothed)
    except torch.OutOfMemoryError:
        raise  # this may pass, and must not decide a trial's numbers
    except Exception as error:
        log.exception("The fused step did not start")
        last_line = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
        return f"the fused step did not start ({last_line})"
    log.info("Self-check of the fused step: %s", found or "passed")
    return found


def disagreement(step: Step, smoothed: bool = False) -> str | None:
    """Hold a step of three slots against the portable step in fp32, and against itself."""
    layout, lexicon = step.layout, step.lexicon
    expected = first_gradients(PortableStep(layout, lexicon, 1, torch.float32), [0], smoothed)[0]
    found, again = (first_gradients(step, seeds, smoothed) for seeds in ([0, 1, 0], [1, 0, 0]))
    if not (found[0].equal(found[2]) and found[[1, 0, 2]].equal(again)):
        return "the fused step did not repeat its own numbers"
    wanted, errors = weights.views(layout, expected), weights.views(layout, found[0] - expected)
    for name, error in errors.items():
        if not error.norm() <= TOLERANCE * wanted[name].norm():
            return f"the fused step's gradient of {name} is off by {error.norm() / wanted[name].norm():.1%}"
    return None


def first_gradients(step: Step, seeds: list[int], smoothed: bool) -> Tensor:
    """[slots, size]: each seed's gradient at its first step, which AdamW's running mean gives away."""
    layout, lexicon = step.layout, step.lexicon
    step.state.zero_()
    # Adapters start as the identity, which would hide their errors.
    start = weights.initial(layout, 0)
    for name, view in weights.views(layout, start).items():
        if name.endswith("up.weight"):
            view.normal_(std=0.05, generator=torch.Generator().manual_seed(0))
    step.state[0, : len(seeds)] = start.to(lexicon.device)
    step.train(side_by_side({slot: _first_batch(lexicon, seed, smoothed) for slot, seed in enumerate(seeds)}))
    return step.state[1, : len(seeds)].cpu() / (1 - weights.BETA1)


def _first_batch(lexicon: Lexicon, seed: int, smoothed: bool) -> Batches:
    """It holds the corpus's longest word. Any smoothing is too strong to hide within the tolerance."""
    train = TrainSettings(max_steps=1, label_smoothing=smoothed / (2 + seed))
    trial = Trial(subset=lexicon.corpus.vocabulary.languages, seed=seed, train=train, data="")
    batch = Feed(lexicon, trial).ahead(0)
    words = batch.marks[batch.marks > 0][None]
    words[0, 0] = lexicon.sizes.argmax()
    marks, tiles = packing.mark(words, lexicon.sizes[words])
    return batch._replace(marks=marks, tiles=tiles)
