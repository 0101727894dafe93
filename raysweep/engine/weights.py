"""The weights and AdamW state of the slots of one cohort, and their conversion to and from `Network`'s."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysweep.engine.layout import Layout
from raysweep.model.network import Network

# PyTorch's AdamW defaults.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

_global_generator = threading.Lock()


def new_state(layout: Layout, slots: int, device: torch.device) -> Tensor:
    """[3, slots, layout.size]: the weights, and AdamW's running mean of the gradient and of its square."""
    return torch.zeros(3, slots, layout.size, device=device)


def schedule(
    lr: NDArray[np.floating], weight_decay: float, steps: NDArray[np.integer]
) -> NDArray[np.float32]:
    """[steps, 3]: AdamW's decay factor, step size and correction of the square's mean. Steps count from 1."""
    decay = 1 - lr * weight_decay
    return np.stack([decay, lr / (1 - BETA1**steps), 1 / (1 - BETA2**steps)], axis=1).astype(np.float32)


def initial(layout: Layout, seed: int) -> Tensor:
    """A flat vector of `Network`'s own random start."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = Network(layout.settings, layout.vocabulary)
    return flatten(layout, network.state_dict())


def views(layout: Layout, flat: Tensor) -> dict[str, Tensor]:
    """`Network`'s tensors as views of a flat vector, made by one split so that autograd joins them once."""
    parameters = layout.parameters
    ends = [*(parameter.offset for parameter in parameters.values()), layout.size][1:]
    sizes = [
        n for p, end in zip(parameters.values(), ends, strict=True) for n in (p.size, end - p.offset - p.size)
    ]
    return {
        name: piece.view(parameter.shape).T if parameter.transposed else piece.view(parameter.shape)
        for (name, parameter), piece in zip(parameters.items(), flat.split(sizes)[::2], strict=True)
    }


def flatten(layout: Layout, tensors: dict[str, Tensor]) -> Tensor:
    flat = torch.zeros(layout.size)
    for name, view in views(layout, flat).items():
        view.copy_(tensors[name])
    return flat


def state_dict(layout: Layout, flat: Tensor) -> dict[str, Tensor]:
    return {
        name: view.clone(memory_format=torch.contiguous_format) for name, view in views(layout, flat).items()
    }
