"""How the kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]  # one of uint16 holds bf16, which NumPy lacks

# Sums may be reordered, once and for all when they are compiled. NaN keeps its meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "nogil": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))

helper = njit(forceinline=True, **_OPTIONS)


def kernel(function: Any) -> Callable[..., None]:
    """Compile a function on first use, for the precision of its first argument, and cache it on disk.

    Numba names a cache file after the function. It does not see a change to a helper in another file, and two
    processes that cache two variants of one name at once can mix them up. So each variant gets its own name.
    """

    @cache
    def variant(precision: np.dtype[Any]) -> Any:
        constants = [cell.cell_contents for cell in function.__closure__ or ()]
        digest = hashlib.sha256(_SOURCES + repr((precision, constants)).encode()).hexdigest()[:16]
        copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        copy.__qualname__ = f"{function.__name__}_{digest}"
        try:
            return njit(copy, cache=True, **_OPTIONS)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return njit(copy, **_OPTIONS)

    return lambda *arguments: variant(arguments[0].dtype)(*arguments)
