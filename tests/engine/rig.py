"""A corpus with words of every length, and the steps under test."""

import random
from functools import cache

import pytest
import torch

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.engine import weights
from raysweep.engine.cpu.step import CpuStep
from raysweep.engine.feed import Feed
from raysweep.engine.fused.settings import launch_settings
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial

GPU = torch.cuda.is_available()
# With no GPU, "fused" runs the kernels in Triton's interpreter, in fp32.
STEPS = ["portable", "cpu", "fused", pytest.param("portable on a GPU", marks=pytest.mark.gpu)]
SMALL = ModelSettings(width=64, layers=1, heads=2, feedforward=72)
_LETTERS = [chr(0x3B1 + i) for i in range(150)]  # more than a kernel takes at a time


@cache
def corpus():
    rng = random.Random(0)

    def word():
        return "".join(rng.choices(_LETTERS, k=rng.choice([1, 2, 2, 3, 3, 4, 5, 6, 9, 17, 32])))

    def split(tokens):
        raws = [word() for _ in range(tokens)]
        return Split.of((raw, rng.choice([raw, raw, word(), ""])) for raw in raws)

    return Corpus(
        {code: Language(split(300), split(12), split(12), "official") for code in ("aa", "bb", "cc")}
    )


@cache
def lexicon(device="cpu"):
    return Lexicon(corpus(), torch.device(device))


def make_step(name, model, slots=1, capability=None, words_on=lexicon):
    words = words_on("cuda" if GPU and name not in ("portable", "cpu") else "cpu")
    layout = Layout(model, words.corpus.vocabulary)
    if name != "fused":
        return (CpuStep if name == "cpu" else PortableStep)(layout, words, slots, torch.float32)
    from raysweep.engine.fused.step import FusedStep

    capability = capability or (torch.cuda.get_device_capability() if GPU else (9, 0))
    return FusedStep(layout, words, slots, launch_settings(model, capability))


def trial(seed=0, steps=1, words=24, **train):
    settings = TrainSettings(max_steps=steps, batch_size=words, **train)
    return Trial(subset=("aa", "bb", "cc"), seed=seed, train=settings, data="")


def batches(*arguments, **train):
    return Feed(lexicon(), trial(*arguments, **train)).ahead(0)


def stirred(layout, seed=0):
    """Initial weights with noise on top, so that no bias, gain or adapter hides behind a 0 or a 1."""
    flat, generator = weights.initial(layout, seed), torch.Generator().manual_seed(seed)
    for view in weights.views(layout, flat).values():
        view += 0.03 * torch.randn(view.shape, generator=generator)
    return flat
