import os

import pytest

from tests.tuning.processes import CHECKOUT


@pytest.fixture(autouse=True)
def plain_machine(monkeypatch):
    """No GPU and no allocation but what a test sets up, and workers that can import the sleeping engine."""
    for name in list(os.environ):
        if name.startswith("SLURM_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT), prepend=os.pathsep)
