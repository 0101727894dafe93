"""Where a training step's time goes: by kernel on a GPU, by operator on one CPU core.

python -m benchmarks.steps [WIDTH]

"""

import sys
from collections import Counter
from itertools import cycle

import torch
from torch.profiler import ProfilerActivity, profile

from raysweep.bench.job import Job
from raysweep.bench.words import TWELVE, drawn_corpus
from raysweep.engine import weights
from raysweep.engine.feed import Feed, side_by_side
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.selfcheck import StepMaker
from raysweep.study.settings import ModelSettings


def main(width: int = 128) -> None:
    gpu = torch.cuda.is_available()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model, steps = ModelSettings(width=width, feedforward=4 * width), 10
    job = Job(drawn_corpus(*TWELVE), model, "cuda" if gpu else "cpu", 46 if gpu else 1, 0)
    lexicon = Lexicon(job.corpus, torch.device(job.device))
    step = StepMaker(lexicon, print).make(model, job.at_once)
    step.state[0] = weights.initial(step.layout, 0)
    batches = side_by_side(
        {slot: Feed(lexicon, job.trial(slot, steps)).ahead(0) for slot in range(job.at_once)}
    )
    step.train(batches).cpu()

    with profile(activities=[ProfilerActivity.CUDA if gpu else ProfilerActivity.CPU]) as recorded:
        step.train(batches).cpu()
    sides = {"stack_forward": cycle(["encoder", "decoder"]), "stack_backward": cycle(["decoder", "encoder"])}
    spent: Counter[str] = Counter()
    for event in sorted(recorded.events(), key=lambda event: event.time_range.start):
        name = f"{event.name}, {next(sides[event.name])}" if event.name in sides else event.name[:60]
        spent[name] += (event.self_device_time_total if gpu else event.self_cpu_time_total) / (
            steps * job.at_once
        )
    print(f"{step.name}, {job.at_once} at once: {spent.total():,.1f} microseconds a model-step")
    for name, microseconds in spent.most_common(10):
        print(f"{microseconds:12,.1f}  {name}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
