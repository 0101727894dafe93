"""What a process that trains needs from the driver. It is sent once, not with each trial."""

import logging
from dataclasses import dataclass

from raysweep.data.corpus import Corpus
from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.study.trial import NUMERICS
from raysweep.tuning.options import EngineFactory
from raysweep.tuning.run_log import log


@dataclass(frozen=True)
class NodeSetup:
    corpus: Corpus
    store: Store
    token: str  # the driver wrote this into the store
    checkpoint_seconds: float
    engine_factory: EngineFactory
    augment: bool = True  # whether any trial may set `train.augment`
    numerics: int = NUMERICS  # the driver's

    def check_node(self) -> None:
        """Raises `RaysweepError` unless this node's results would be right, and would reach the store."""
        if self.numerics != NUMERICS:
            raise RaysweepError(
                "This node has another version of raysweep than the driver. Install the same."
            )
        self.store.check_reachable(self.token)


def log_to_stderr() -> None:
    """Ray carries it to the driver, together with what libraries print as a process dies."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d: %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
