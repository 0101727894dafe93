"""Dropout as a pure function of (trial, step, site, row, column), so that no generator state is shared or saved.

Each tile of each site hashes the step's key into a random odd seed. An element is kept if the seed times
its row's and its column's fixed random odd numbers, modulo 2**32, clears a threshold. That product is
uniform, and costs one multiplication an element. The fused kernels draw the very same masks.
"""

import torch
from torch import Tensor

from raysweep.engine.layout import PIECE, Block, Layout, round_up
from raysweep.engine.packing import TILE

SITE = 1 << 20  # keeps the hash inputs of two sites apart: no batch has this many tiles
MIXERS = (0x21F0AAAD, 0x735A2D97)


def scramble(x: Tensor) -> Tensor:
    """An avalanching hash from int32 to odd int32."""
    for mixer in MIXERS:
        x = (x ^ ((x >> 15) & 0x1FFFF)) * mixer
    return (x ^ ((x >> 15) & 0x1FFFF)) | 1


def noise(layout: Layout, device: torch.device) -> Tensor:
    """The fixed odd numbers: one for each row of a tile, then one for each column of the widest site."""
    settings = layout.settings
    columns = max(settings.width, round_up(settings.feedforward, PIECE), settings.heads * TILE)
    return scramble(torch.arange(1, 1 + TILE + columns, dtype=torch.int32, device=device))


def salt(block: Block) -> int:
    """Marks the dropout inside a block. The one on its output is marked by this plus SITE."""
    return 2 * block.index * SITE


def threshold(rate: float) -> int:
    """The smallest signed product that is kept."""
    return int(rate * 2**28) * 16 - 2**31
