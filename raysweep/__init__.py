"""raysweep: how many languages, and which, should one small normalization model be trained on?"""

from importlib import import_module
from typing import Any

from raysweep.errors import RaysweepError

__version__ = "0.1.0"

# Loaded on first use, so that `raysweep --help` and `analyze` never import torch or Ray.
_HOMES = {
    "run": "raysweep.sweep",
    "plan": "raysweep.study.planning",
    "analyze": "raysweep.analysis",
    "load_results": "raysweep.store.table",
    "score": "raysweep.data.comparison",
    "export": "raysweep.model.export",
    "normalize": "raysweep.model.streaming",
    "Normalizer": "raysweep.model.normalizer",
}
__all__ = ["RaysweepError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'raysweep' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
