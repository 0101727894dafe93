"""Dropout as a pure function of (trial, step, site, row, column): no generator state is shared or saved.

Each tile of each site hashes the step's key into a random odd seed. From there one multiplicative
congruential generator runs down the rows, and another across the columns. An element is kept if its number
clears a threshold, which costs one multiplication. The fused kernels draw the very same masks.
"""

import torch
from torch import Tensor

from raysweep.engine.layout import PIECE, Layout, round_up
from raysweep.engine.packing import TILE

SITE = 1 << 20  # keeps the hash inputs of two sites apart: no batch has this many tiles
MIXERS = (0x21F0AAAD, 0x735A2D97)
# Multipliers with good spectra, from Steele and Vigna (2022).
DOWN, ACROSS = 0x915F77F5, 0x93D765DD


def scramble(x: Tensor) -> Tensor:
    """An avalanching hash from int32 to odd int32."""
    for mixer in MIXERS:
        x = (x ^ ((x >> 15) & 0x1FFFF)) * mixer
    return (x ^ ((x >> 15) & 0x1FFFF)) | 1


def noise(layout: Layout, device: torch.device) -> Tensor:
    """A power of one multiplier for each row of a tile, then of the other for each column of any site."""
    settings = layout.settings
    columns = max(settings.width, round_up(settings.feedforward, PIECE), settings.heads * TILE)
    powers = [pow(base, n, 2**32) for base, count in ((DOWN, TILE), (ACROSS, columns)) for n in range(count)]
    return torch.tensor(powers).int().to(device)


def threshold(rate: float) -> int:
    """The smallest signed product that is kept."""
    return int(rate * 2**28) * 16 + 1 - 2**31


def row_seeds(layout: Layout, key: Tensor, tiles: int, noise: Tensor) -> Tensor:
    """[sites, tiles, TILE]. Each block has a site inside it, and then one on its output."""
    sites = torch.arange(2 * len(layout.blocks), dtype=torch.int32, device=noise.device) * SITE
    tile = torch.arange(tiles, dtype=torch.int32, device=noise.device)
    return scramble(key + sites[:, None] + tile)[..., None] * noise[:TILE]
