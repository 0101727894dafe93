"""Why torch cannot use a GPU, on machines that a script in `nvidia-smi`'s place describes."""

import pytest

from raysweep.engine import gpus

INSTALL = "-m pip install torch==2.13.0+{0} --index-url https://download.pytorch.org/whl/{0}"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def describe(script, cuda, attempt="raise RuntimeError('CUDA error: busy\\nadvice')"):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setattr(gpus, "_torch_build", lambda: ("2.13.0", cuda))
        monkeypatch.setattr(gpus, "_USE_EVERY_GPU", attempt)

    monkeypatch.setenv("PATH", str(tmp_path))
    return describe


@pytest.mark.parametrize(
    ("card", "cuda", "cause", "remedy"),
    [
        ("580.65.06, NVIDIA H100, 9.0", None, "built without CUDA", INSTALL.format("cu130")),
        ("550.54.15, Tesla T4, 7.5", None, "built without CUDA", INSTALL.format("cu126")),
        ("535.104.05, NVIDIA A100, 8.0", "13.0", "driver 580 or later, not 535", INSTALL.format("cu126")),
        ("580.65.06, Tesla V100, 7.0", "13.0", "no code for the Tesla V100", INSTALL.format("cu126")),
        ("580.65.06, RTX 5090, 12.0", "12.6", "no code for the RTX 5090", INSTALL.format("cu130")),
        ("570.86.15, RTX 5090, 12.0", "13.0", "not 570", "Update the NVIDIA driver to 580 or later."),
        ("515.43.04, Tesla V100, 7.0", "13.0", "no code for", "driver to 525 or later, and then run"),
    ],
)
def test_the_cause_comes_with_what_helps(machine, card, cuda, cause, remedy):
    machine(f"echo '{card}'", cuda)
    obstacle = gpus.why_unusable()
    assert cause in obstacle.cause and remedy in obstacle.remedy


def test_a_driver_too_old_to_give_the_capability_is_named(machine):
    machine('case "$1" in *compute_cap) exit 2;; esac; echo "470.82.01, Tesla T4"', "13.0")
    assert "not 470" in str(gpus.why_unusable())


@pytest.mark.parametrize("card", ["580.65.06, Tesla T4, 7.5", "590.44.01, NVIDIA H100, 9.0"])
def test_a_supported_card_is_tried_only_on_request(machine, card):
    machine(f"echo '{card}'; echo 'WARNING: infoROM is corrupted at gpu 0000:00:04.0'", "13.0")
    assert gpus.why_unusable() is None
    assert "(RuntimeError: CUDA error: busy)" in gpus.why_unusable(thorough=True).cause


def test_an_old_driver_is_no_obstacle_where_torch_works_all_the_same(machine):
    machine("echo '535.104.05, NVIDIA A100, 8.0'", "13.0", attempt="pass")
    assert gpus.why_unusable() is None


def test_without_a_gpu_there_is_nothing_to_explain(machine):
    assert gpus.why_unusable(thorough=True) is None
    machine("echo 'No devices were found'; exit 6", None)
    assert gpus.why_unusable(thorough=True) is None


def test_the_build_is_read_as_torch_reports_it():
    import torch

    assert gpus._torch_build() == (torch.__version__.partition("+")[0], torch.version.cuda)
