"""Matrices that both torch and the kernels can use, their products, and memory for them."""

import math
from collections.abc import Hashable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from raysweep.engine.cpu.jit import Array

ROW_MULTIPLE = 16  # of a shard. oneDNN compiles a product for each shape that it meets
AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


def as_array(tensor: Tensor) -> Array:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


class Matrix:
    """One piece of memory as a tensor and as an array. Making views takes as long as a small kernel does."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.array = tensor, as_array(tensor)
        self.rows, self.columns = tensor.shape

    @cached_property
    def T(self) -> "Matrix":
        return Matrix(self.tensor.T)


def multiply(left: Matrix, right: Matrix, out: Matrix, *, add: bool = False) -> Matrix:
    """bf16 goes to torch's oneDNN. fp32 goes to NumPy's BLAS, as torch's MKL is slow on AMD's processors."""
    if not out.array.flags.c_contiguous:
        multiply(right.T, left.T, out.T, add=add)
    elif out.array.dtype != np.float32:
        out.tensor.addmm_(left.tensor, right.tensor, beta=int(add))
    elif add:
        out.array += left.array @ right.array
    else:
        np.matmul(left.array, right.array, out=out.array)
    return out


def convolve(x: Matrix, weight: Matrix) -> Matrix:
    """x @ weight.T by oneDNN, whose fp32 product uses AVX-512 on any make of processor.

    torch has no plainer way to it than a 1x1 convolution of at least 16 images.
    """
    images = x.tensor.view(ROW_MULTIPLE, -1, 1, x.columns).permute(0, 3, 1, 2)
    out = F.conv2d(images, weight.tensor[:, :, None, None])
    return Matrix(out.permute(0, 2, 3, 1).reshape(x.rows, weight.rows).contiguous())


class Buffers:
    """Named memory that one thread uses again and again, so that it stays mapped and in the caches."""

    def __init__(self, precision: torch.dtype) -> None:
        self._precision = precision
        self._memory: dict[Hashable, Tensor] = {}
        self._views: dict[Hashable, dict[tuple[int, int], Matrix]] = {}

    def take(self, name: Hashable, rows: int, columns: int, precision: torch.dtype | None = None) -> Matrix:
        """It holds whatever was last written under this name."""
        views = self._views.setdefault(name, {})
        if (rows, columns) not in views:
            size = rows * columns
            if not views or len(self._memory[name]) < size:
                views.clear()
                self._memory[name] = torch.empty(math.ceil(1.25 * size), dtype=precision or self._precision)
            views[rows, columns] = Matrix(self._memory[name][:size].view(rows, columns))
        return views[rows, columns]

    def floats(self, name: Hashable, count: int) -> Array:
        """At least so many fp32 numbers."""
        return self.take(name, 1, 1 << count.bit_length(), torch.float32).array[0]
