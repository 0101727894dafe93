"""The launches of a training step and of a scoring pass, in order."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton
from torch import Tensor

from raysweep.engine.fused import attention, embedding, feedforward, norm, output
from raysweep.engine.fused.workspace import Launch, Workspace
from raysweep.engine.layout import Block

_KERNELS = {
    "encoder": attention,
    "causal": attention,
    "cross": attention,
    "feedforward": feedforward,
    "adapter": feedforward,
    "norm": norm,
}


def _input(space: Workspace, block: Block) -> Tensor:
    layout = space.layout
    if block in (layout.encoder[0], layout.decoder[0]):
        return space.plane("source" if block in layout.encoder else "target")
    return space.plane("y", layout.blocks[block.index - 1])


def _forward(space: Workspace, train: bool) -> list[Launch]:
    launches = embedding.forward(space)
    for block in space.layout.blocks:
        launches += _KERNELS[block.kind].forward(space, block, _input(space, block), train)
    return launches


def scoring(space: Workspace) -> list[Launch]:
    return _forward(space, train=False) + output.score(space)


def training(space: Workspace) -> list[Launch]:
    """Each stack has one plane of gradients, which every block's backward kernel rewrites in place."""
    launches = _forward(space, train=True) + output.backward(space)
    for block in reversed(space.layout.blocks):
        gradient = space.plane("d_source" if block in space.layout.encoder else "d_target")
        launches += _KERNELS[block.kind].backward(space, block, _input(space, block), gradient)
    return launches + norm.update(space) + embedding.update(space)


def compile_all(launches: Iterable[Launch]) -> list[Any]:
    """Compile side by side what Triton's cache lacks, and return each launch's compiled kernel."""
    launches = list(launches)
    with ThreadPoolExecutor(os.cpu_count()) as pool, triton.AsyncCompileMode(pool):
        kernels = [launch.kernel.warmup(grid=launch.grid, **launch.arguments) for launch in launches]
    return [kernel.result() if hasattr(kernel, "result") else kernel for kernel in kernels]
