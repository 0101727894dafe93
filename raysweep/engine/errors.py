"""Importing this does not import torch."""


class EngineBroken(Exception):
    """The device is unusable in this process. Its trials can go on from their checkpoints in a new one."""
