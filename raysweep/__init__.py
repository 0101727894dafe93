"""raysweep: how many languages, and which, should one small model be trained on?"""

from importlib import import_module
from typing import TYPE_CHECKING

from raysweep.errors import RaysweepError

__version__ = "0.2.0"

# Loaded on first use, so that `raysweep --help` and `analyze` never import torch or Ray.
_HOMES = {
    "Normalizer": "model.normalizer",
    "Outcome": "sweep",
    "Plan": "study.planning",
    "Predictor": "model.predictor",
    "Summary": "analysis",
    "Trainer": "trainers.protocol",
    "analyze": "analysis",
    "export": "model.export",
    "load_curves": "store.curves",
    "load_results": "store.table",
    "normalize": "model.streaming",
    "plan": "study.planning",
    "predict": "model.prediction",
    "run": "sweep",
    "score": "data.comparison",
}
__all__ = ["RaysweepError", *_HOMES]

if TYPE_CHECKING:
    from raysweep.analysis import Summary as Summary
    from raysweep.analysis import analyze as analyze
    from raysweep.data.comparison import score as score
    from raysweep.model.export import export as export
    from raysweep.model.normalizer import Normalizer as Normalizer
    from raysweep.model.prediction import predict as predict
    from raysweep.model.predictor import Predictor as Predictor
    from raysweep.model.streaming import normalize as normalize
    from raysweep.store.curves import load_curves as load_curves
    from raysweep.store.table import load_results as load_results
    from raysweep.study.planning import Plan as Plan
    from raysweep.study.planning import plan as plan
    from raysweep.sweep import Outcome as Outcome
    from raysweep.sweep import run as run
    from raysweep.trainers.protocol import Trainer as Trainer
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'raysweep' has no attribute {name!r}")
        return getattr(import_module(f"raysweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
