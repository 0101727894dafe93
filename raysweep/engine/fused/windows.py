"""Pieces of a fixed size, read from any place in an array of lines.

From Hopper on, the copy engine moves them. On earlier cards Triton would stand in for it one element at a
time, so those get plain pointers.
"""

from typing import Any, NamedTuple, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

Window: TypeAlias = tl.tensor_descriptor  # in a kernel; `Pointers` has the same `block_shape` and `dtype`


class Pointers(NamedTuple):
    lines: Any
    width: tl.constexpr
    block_shape: tuple[tl.constexpr, ...]
    dtype: tl.constexpr


def window(copy_engine: bool, lines: Tensor, rows: int, columns: int = 0) -> TensorDescriptor | Pointers:
    shape = [rows, columns or lines.shape[1]]
    if copy_engine:
        return TensorDescriptor.from_tensor(lines, shape)
    dtype = tl.bfloat16 if lines.dtype == torch.bfloat16 else tl.float32
    return Pointers(lines, tl.constexpr(lines.shape[1]), tuple(map(tl.constexpr, shape)), tl.constexpr(dtype))


@triton.jit
def pointers(
    lines: tl.tensor,
    line: tl.tensor,
    column: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    rows = lines + tl.cast(line, tl.int64) * WIDTH + column + tl.arange(0, ROWS)[:, None] * WIDTH
    return rows + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def read(window: Window, line: tl.tensor, column: tl.tensor = 0) -> tl.tensor:
    if isinstance(window, tl.tensor_descriptor):
        return window.load([line, column])
    else:
        return tl.load(pointers(window.lines, line, column, *window.block_shape, window.width))
