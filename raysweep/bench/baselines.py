"""The ways to train `Network` on padded batches with PyTorch alone. Each returns seconds a model-step."""

import copy
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from threading import Barrier

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from raysweep.bench.job import Job
from raysweep.data.vocabulary import PAD, START
from raysweep.model.network import Network

# A graph needs one shape. Cutting the rare longer word short makes the stock recipe look a little better.
_STOCK_LENGTH = 24


def _batches(job: Job, count: int) -> list[tuple[Tensor, Tensor]]:
    """Sources and targets, each padded to the longest of its batch."""
    vocabulary, size = job.corpus.vocabulary, job.trial().train.batch_size
    tokens = [
        language.train.pairs[i] for language in job.corpus.languages.values() for i in language.train.tokens
    ]
    shuffled = (tokens[i] for i in cycle(np.random.default_rng(0).permutation(len(tokens))))
    drawn = ((vocabulary.encode_source(raw), vocabulary.encode_target(gold)) for raw, gold in shuffled)
    pairs = ((source, target) for source, target in drawn if source and target)
    batches = []
    for _ in range(count):
        sides = zip(*(next(pairs) for _ in range(size)), strict=True)
        source, target = (
            pad_sequence(list(map(torch.tensor, side)), True, PAD).to(job.device) for side in sides
        )
        batches.append((source, target))
    return batches


def _loss(network: Callable[..., Tensor], source: Tensor, target: Tensor) -> Tensor:
    logits = network(source, F.pad(target[:, :-1], (1, 0), value=START), torch.zeros_like(source[:, 0]))
    return F.cross_entropy(logits.flatten(0, 1).float(), target.flatten(), ignore_index=PAD)


def _clock(job: Job, step: Callable[[], object], together: Barrier | None = None) -> float:
    def run(steps: int) -> int:
        for _ in range(steps):
            step()
        if job.device == "cuda":
            torch.cuda.synchronize()
        return steps

    # A GPU warms up on every batch's shape. A CPU is too slow for that, and has no need.
    warm_up, at_a_time = (20, 10) if job.device == "cuda" else (1, 5)
    run(warm_up)
    if together:
        together.wait(timeout=600)
    started, taken = time.perf_counter(), 0
    while time.perf_counter() - started < job.seconds:
        taken += run(at_a_time)
    return (time.perf_counter() - started) / taken


def plain(job: Job, together: Barrier | None = None) -> float:
    torch.set_num_threads(1)
    network = Network(job.model, job.corpus.vocabulary).to(job.device)
    optimizer = torch.optim.AdamW(network.parameters(), job.trial().train.lr)
    batches = cycle(_batches(job, 20))

    def step() -> None:
        optimizer.zero_grad()
        _loss(network, *next(batches)).backward()
        optimizer.step()

    return _clock(job, step, together)


def plain_shared(job: Job) -> float:
    """As plain Tune trials would run, each in a process of its own on a fraction of the GPU."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(job.at_once, context) as pool:
        together = manager.Barrier(job.at_once)
        timings = [pool.submit(plain, job, together) for _ in range(job.at_once)]
        return 1 / sum(1 / timing.result() for timing in timings)


def ensemble_step(job: Job, backend: str = "inductor") -> Callable[[], Tensor]:
    """A compiled bf16 step of `at_once` stacked models, which returns their losses."""
    networks = [Network(job.model, job.corpus.vocabulary).to(job.device) for _ in range(job.at_once)]
    weights, _ = torch.func.stack_module_state(list(networks))
    shell = copy.deepcopy(networks[0]).to("meta")
    optimizer = torch.optim.AdamW(
        weights.values(), job.trial().train.lr, fused=True, capturable=job.device == "cuda"
    )
    sources, targets = (
        torch.stack([F.pad(words, (0, _STOCK_LENGTH - words.shape[1])) for words in side])
        for side in zip(*_batches(job, job.at_once), strict=True)
    )

    def loss(own: dict[str, Tensor], source: Tensor, target: Tensor) -> Tensor:
        short = {name: tensor.bfloat16() for name, tensor in own.items()}
        return _loss(lambda *inputs: torch.func.functional_call(shell, short, inputs), source, target)

    losses = torch.compile(torch.vmap(loss, randomness="different"), backend=backend, fullgraph=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        with sdpa_kernel(SDPBackend.MATH):  # the fused attention kernels cannot be mapped over models
            found = losses(weights, sources, targets)
        found.sum().backward()
        optimizer.step()
        return found.detach()

    return step


def stock(job: Job) -> float:
    # The plain attention of this recipe would otherwise run in fp32.
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    step, graph, stream = ensemble_step(job), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return _clock(job, graph.replay) / job.at_once
