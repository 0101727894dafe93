"""Compiles every kernel for a card that is not there, and prints the shared memory that each needs.

python -m tests.engine.compile_for 9.0 '{"width": 256}' [smoothed]
"""

import json
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from raysweep.engine import weights
from raysweep.engine.fused import graphs, program
from raysweep.engine.fused.settings import launch_settings
from raysweep.engine.fused.workspace import Workspace
from raysweep.engine.layout import Layout
from raysweep.study.settings import ModelSettings
from tests.engine.rig import corpus


class AbsentCard:
    def __init__(self, major, minor):
        self.target = GPUTarget("cuda", 10 * major + minor, 32)

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


if __name__ == "__main__":
    capability, model = (
        tuple(map(int, sys.argv[1].split("."))),
        ModelSettings.model_validate_json(sys.argv[2]),
    )
    triton.runtime.driver.set_active(AbsentCard(*capability))
    layout = Layout(model, corpus().vocabulary)
    state = weights.new_state(layout, 1, torch.device("cpu"))
    space = Workspace(layout, state, state[0].bfloat16(), 2048, launch_settings(model, capability))
    kernels = graphs.compile_all(
        program.training(space, 1, "smoothed" in sys.argv[3:]) + program.scoring(space)
    )
    print(json.dumps([[kernel.name, kernel.metadata.shared] for kernel in kernels]))
