"""A sweep folder: its plan, corpus, results and checkpoints, on any pyarrow file system."""

from raysweep.store.files import StoreError
from raysweep.store.store import Store

__all__ = ["Store", "StoreError"]
