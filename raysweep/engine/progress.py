"""Importing this does not import torch."""

from raysweep.engine.errors import EngineBroken
from raysweep.trainers.progress import Progress

__all__ = ["EngineBroken", "Progress"]
