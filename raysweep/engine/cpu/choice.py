"""Which step a CPU uses. Importing this does not import Numba."""

import torch

from raysweep.engine import sizing
from raysweep.engine.layout import Layout
from raysweep.engine.lexicon import Lexicon
from raysweep.engine.portable import PortableStep
from raysweep.engine.step import Step


def cpu_step(
    layout: Layout, lexicon: Lexicon, slots: int, precision: torch.dtype | None = None, cores: int = 1
) -> Step:
    if not sizing.worth_compiling(layout.settings):
        return PortableStep(layout, lexicon, slots, precision)
    from raysweep.engine.cpu.step import CpuStep

    return CpuStep(layout, lexicon, slots, precision, cores)
