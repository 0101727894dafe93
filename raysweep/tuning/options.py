"""How a sweep is run. Nothing here changes a given trial's numbers or its id."""

import math
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

from raysweep.data.corpus import Corpus
from raysweep.engine.gpus import why_unusable
from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.tuning.run_log import log
from raysweep.tuning.searchers import SearchAlg

if TYPE_CHECKING:
    from raysweep.engine.engine import Engine

Device = Literal["cpu", "cuda"]
DeviceChoice = Literal["auto", "cpu", "cuda"]  # auto takes GPUs if torch can use any
# Takes the arguments of `Engine`; returns an engine and the bytes of device memory that its trials may fill.
EngineFactory = Callable[..., tuple["Engine", float]]

MAX_TRIALS_PER_GPU = 1000
GPU_MEMORY_SHARE = 0.85  # the rest is for scoring and fragmentation


def start_engine(corpus: Corpus, store: Store, device: Device, **settings: Any) -> tuple["Engine", float]:
    """Runs in an engine's own process, so that the driver never imports torch."""
    import torch

    from raysweep.engine.engine import Engine

    log.info("imported torch %s", torch.__version__)
    if device == "cpu":
        return Engine(corpus, store, device, **settings), math.inf
    if not torch.cuda.is_available():
        why = why_unusable(thorough=True) or f"torch {torch.__version__} finds no GPU. Run `raysweep doctor`."
        raise RaysweepError(f"{why}\nOr pass --device cpu.")
    engine = Engine(corpus, store, device, **settings)
    free, total = torch.cuda.mem_get_info()
    log.info("%s, %.1f of %.1f GB free", torch.cuda.get_device_name(), free / 1e9, total / 1e9)
    return engine, GPU_MEMORY_SHARE * free


def load_callback(name: str) -> Any:
    """Make an instance of `MODULE:NAME`."""
    try:
        return pkgutil.resolve_name(name)()
    except (Exception, SystemExit) as error:  # it runs the user's code
        raise RaysweepError(
            f"Cannot make the callback {name}: {error!r}. Give MODULE:NAME of a ray.tune.Callback that takes "
            "no arguments, in a module that is installed or on PYTHONPATH."
        ) from error


@dataclass(frozen=True)
class Options:
    """The keywords of `raysweep.run` beyond the search space."""

    address: str | None = None  # of a Ray cluster; None starts a private one on this machine
    device: DeviceChoice = "auto"
    trials_per_gpu: int | None = None
    checkpoint_seconds: float = 60
    wait: float = 600  # seconds to go without a node that can run a trial
    tensorboard: bool = False
    callbacks: Sequence[Any] = ()  # instances of ray.tune.Callback
    search_alg: SearchAlg | None = None
    quiet: bool = False
    engine_factory: EngineFactory = start_engine

    @property
    def watched(self) -> bool:
        return self.tensorboard or bool(self.callbacks)

    def __post_init__(self) -> None:
        if self.device not in get_args(DeviceChoice):
            raise RaysweepError(f"The device must be auto, cpu or cuda, not {self.device!r}.")
        if self.trials_per_gpu is not None and not 1 <= self.trials_per_gpu <= MAX_TRIALS_PER_GPU:
            raise RaysweepError(
                f"Trials per GPU must be 1 to {MAX_TRIALS_PER_GPU}, not {self.trials_per_gpu}."
            )
        for callback in self.callbacks:
            from ray.tune import Callback

            if not isinstance(callback, Callback):
                raise RaysweepError(f"The callback {callback!r} is not a ray.tune.Callback instance.")
        if not (self.checkpoint_seconds > 0 and self.wait > 0):
            raise RaysweepError("The checkpoint interval and the wait for a node must be above 0 seconds.")
        if self.address is not None and not re.fullmatch(r"auto|[^/]+:\d+", self.address):
            raise RaysweepError(
                f"The address must be auto or HOST:PORT of the head, not {self.address!r}. "
                "Run this on a node of the cluster: Ray Client and the jobs API are not used."
            )
