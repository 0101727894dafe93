"""Launch settings."""

from typing import NamedTuple


class Settings(NamedTuple):
    X: int = 0
    warps: int = 4
    units: int = 64
    forward_stages: int = 3
    backward_stages: int = 2
    feedforward_stages: int = 3
    memory_stages: int = 6
    loss_stages: int = 3
    update_warps: int = 4
    update_units: int = 64
    update_rows: int = 32
    update_stages: int = 4
    attention_units: int = 128
    attention_rows: int = 64
    attention_stages: int = 3
    regs: int | None = None


def launch_settings(width, capability):
    return Settings(attention_units=min(width, 128))
