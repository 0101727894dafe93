"""Which shapes and cards the kernels serve, and the launch settings that fit each. Needs no Triton."""

from typing import NamedTuple

from raysweep.engine.packing import TILE
from raysweep.study.settings import ModelSettings

Capability = tuple[int, int]
Options = dict[str, int]  # Triton's launch options, and a kernel's own depths of prefetching

WIDTHS, HEAD_WIDTHS = (64, 128, 256), (16, 32, 64)


class Settings(NamedTuple):
    copy_engine: bool
    units: int  # hidden units, or characters, that a program takes at a time
    forward: Options
    output: Options
    backward: Options
    update: Options


def unfit(model: ModelSettings, capability: Capability) -> str | None:
    """Why the kernels cannot serve this model on such a card, or None if they can."""
    if capability < (8, 0):
        return "this GPU cannot multiply in bf16"
    if model.width not in WIDTHS or model.width // model.heads not in HEAD_WIDTHS:
        return "the fused step takes a width of 64, 128 or 256, with 16, 32 or 64 to a head"
    if model.width == 256 and capability[0] not in (9, 10):
        return "this GPU has too little shared memory for the fused step at width 256"
    return None


def launch_settings(model: ModelSettings, capability: Capability) -> Settings:
    """Tuned on an H100. Each loop prefetches as deeply as lets two programs share a multiprocessor."""
    width, head = model.width, model.width // model.heads
    units = 32 if width == 256 else 64
    room = 1024 * (96 if capability[0] in (9, 10) else 64)

    def stages(elements: int, most: int) -> int:
        return max(1, min(most, room // (2 * elements)))

    pieces = {"STAGES": stages(2 * units * width, 3)}
    return Settings(
        capability >= (9, 0),
        units,
        forward={**pieces, "num_stages": stages(4 * head * width, 3)},
        output={"num_stages": 3},
        backward={
            **pieces,
            "num_stages": stages(head * (4 * width + 3 * TILE), 2),
            "MEMORY_STAGES": stages(head * (width + TILE), 6),
        },
        update={
            "num_warps": 8 if width == 256 else 4,
            "num_stages": 3 if room > 2**16 else 2,
            "STAGES": 4 if room > 2**16 else 3,
        },
    )
