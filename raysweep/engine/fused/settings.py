"""Launch settings."""

from typing import NamedTuple


class Settings(NamedTuple):
    X: int = 113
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
    if width == 256:
        return Settings(
            warps=8, units=32, forward_stages=1, backward_stages=1, memory_stages=2, update_warps=8
        )
    return Settings(attention_units=min(width, 128))
