"""Where a training step's time goes, by kernel, on the first GPU or on one CPU core.

python -m benchmarks.steps [--width 64] [--models 69] [--portable] [--capability 8.0]

`--capability` takes the launch settings of another card. With TRITON_OVERRIDE_ARCH=sm80 beside 8.0, an H100
also runs an A100's instructions.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle
from typing import Any
from unittest.mock import patch

import torch
from torch.profiler import ProfilerActivity, profile

from raysweep.bench.job import Job
from raysweep.bench.words import TWELVE, drawn_corpus
from raysweep.engine import weights
from raysweep.engine.feed import Feed, side_by_side
from raysweep.engine.fused.settings import launch_settings
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.engine.selfcheck import StepMaker
from raysweep.engine.step import Step
from raysweep.study.settings import ModelSettings

STEPS = 10


def by_torchs_profiler(work: Callable[[], object], gpu: bool) -> Counter[str]:
    with profile(activities=[ProfilerActivity.CUDA if gpu else ProfilerActivity.CPU]) as recorded:
        work()
    sides = {"stack_forward": cycle(["encoder", "decoder"]), "stack_backward": cycle(["decoder", "encoder"])}
    spent: Counter[str] = Counter()
    for event in sorted(recorded.events(), key=lambda event: event.time_range.start):
        name = f"{event.name}, {next(sides[event.name])}" if event.name in sides else event.name[:60]
        spent[name] += event.self_device_time_total if gpu else event.self_cpu_time_total
    return spent


def by_the_clock(work: Callable[[], object], head: int) -> Counter[str]:
    """For the CPU's own step, whose kernels torch's profiler does not see."""
    from raysweep.engine.cpu import attention, passes, rowwise, update

    spent: Counter[str] = Counter()

    def timed(function: Callable[..., Any], label: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            started = time.thread_time_ns()
            result = function(*arguments, **keywords)
            spent[label] += (time.thread_time_ns() - started) // 1000
            return result

        return call

    with ExitStack() as patches:
        for label, module, names in (
            ("matrix products", passes, ["multiply"]),
            ("dropout, residual and LayerNorm", rowwise, ["norm", "norm_backward"]),
            ("bias, ReLU and dropout", rowwise, ["relu", "relu_backward"]),
            ("embeddings and loss", rowwise, ["embed", "embed_backward", "cross_entropy"]),
            ("AdamW", update, ["adamw"]),
        ):
            for name in names:
                patches.enter_context(patch.object(module, name, timed(getattr(module, name), label)))
        for name in ("forward", "backward"):
            kernels = {head: timed(getattr(attention, name)(head), "attention")}
            patches.enter_context(patch.object(attention, name, kernels.get))
        started = time.process_time_ns()
        work()
        spent["Python"] = (time.process_time_ns() - started) // 1000 - spent.total()
    return spent


def make_step(job: Job, portable: bool, capability: str | None) -> Step:
    layout, lexicon = Layout(job.model, job.corpus.vocabulary), Lexicon(job.corpus, torch.device(job.device))
    if portable:
        return PortableStep(layout, lexicon, job.at_once)
    if capability:
        from raysweep.engine.fused.step import FusedStep

        major, minor = map(int, capability.split("."))
        return FusedStep(layout, lexicon, job.at_once, launch_settings(job.model, (major, minor)))
    return StepMaker(lexicon, print).make(job.model, job.at_once)


def main(width: int, models: int, portable: bool, capability: str | None) -> None:
    gpu = torch.cuda.is_available()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model = ModelSettings(width=width, feedforward=4 * width)
    job = Job(drawn_corpus(*TWELVE), model, "cuda" if gpu else "cpu", models if gpu else 1, 0)
    step = make_step(job, portable, capability)
    step.state[0] = weights.initial(step.layout, 0)
    batches = side_by_side(
        {slot: Feed(step.lexicon, job.trial(slot, STEPS)).ahead(0) for slot in range(job.at_once)}
    )

    def work() -> None:
        step.train(batches).cpu()

    work()
    own = step.name.startswith("cpu")
    spent = by_the_clock(work, width // model.heads) if own else by_torchs_profiler(work, gpu)
    model_steps = STEPS * job.at_once
    print(f"{step.name}, {job.at_once} at once: {spent.total() / model_steps:,.1f} microseconds a model-step")
    for name, microseconds in spent.most_common(10):
        print(f"{microseconds / model_steps:12,.1f}  {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--models", type=int, default=46, help="at once, on a GPU")
    parser.add_argument("--portable", action="store_true")
    parser.add_argument("--capability")
    main(**vars(parser.parse_args()))
