"""The interpreter misses type errors and limits of the hardware, so we compile for each card."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from raysweep.engine.fused.settings import unfit
from raysweep.study.settings import ModelSettings

# Compute capability, and the KiB of shared memory that one program may have.
CARDS = {"A100": ("8.0", 163), "L4": ("8.9", 99), "H100": ("9.0", 227), "RTX 5090": ("12.0", 99)}
NARROW = {"width": 64, "feedforward": 256, "adapter": 16, "language_tag": True}


def shared_kib(card, model, form):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.engine.compile_for", CARDS[card][0], json.dumps(model), form]
    done = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    kernels = json.loads(done.stdout)
    assert len(kernels) == 9
    return max(shared for _, shared in kernels) / 1024


@pytest.mark.parametrize(
    ("card", "model"),
    [
        ("A100", {}),
        ("L4", {}),
        ("RTX 5090", {}),
        ("H100", NARROW),
        ("H100", {"width": 256, "feedforward": 1024}),
    ],
)
@pytest.mark.parametrize("form", ["plain", "smoothed"])
def test_the_kernels_compile_and_fit(card, model, form):
    assert shared_kib(card, model, form) <= CARDS[card][1]


@pytest.mark.parametrize("form", ["plain", "smoothed"])
def test_two_programs_of_the_papers_model_share_a_multiprocessor_of_an_h100(form):
    assert 2 * (shared_kib("H100", {}, form) + 1) <= CARDS["H100"][1] + 1


def test_other_cards_and_shapes_are_left_to_the_portable_step():
    assert unfit(ModelSettings(), (9, 0)) is None
    assert "bf16" in unfit(ModelSettings(), (7, 5))
    assert "shared memory" in unfit(ModelSettings(width=256), (8, 9))
    assert "width" in unfit(ModelSettings(width=96), (9, 0))
    assert "head" in unfit(ModelSettings(heads=1), (9, 0))
