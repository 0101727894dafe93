"""What an engine tells its callers. Importing this does not import torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    """Where one trial stands. `done` means that its result is in the store."""

    state: Literal["queued", "running", "done", "failed"]
    step: int = 0
    dev_err: float | None = None  # the best mean so far
    cause: str | None = None  # why it failed
    retry: bool = False  # whether submitting it again can help: not after a NaN, which would recur


class EngineBroken(Exception):
    """The device is unusable in this process. Its trials can go on from their checkpoints in a new one."""
