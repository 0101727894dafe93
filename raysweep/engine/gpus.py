"""Why torch cannot use a GPU that the driver lists, and what to install. This does not import torch."""

import runpy
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_OLDEST_DRIVER = {12: 525, 13: 580}  # by CUDA's major version
# Compute capabilities. torch's builds start at Turing, but for CUDA 12.6's, which spans Maxwell to Hopper.
_MAXWELL, _TURING, _BLACKWELL = 5.0, 7.5, 10.0
_USE_EVERY_GPU = """
import torch
for gpu in range(max(1, torch.cuda.device_count())):
    torch.ones(1, device=f"cuda:{gpu}").item()
"""


class Card(NamedTuple):
    driver: int
    name: str
    capability: float = _TURING  # drivers up to 470 do not tell


class Obstacle(NamedTuple):
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"There is a GPU, but {self.cause}. {self.remedy}"


def why_unusable(*, thorough: bool = False) -> Obstacle | None:
    """None if the driver lists no GPU, or if torch can use those that this process sees.

    Trying a GPU takes torch seconds. So it is tried only if the versions speak against it, or if `thorough`.
    They alone cannot decide: a container may bring libraries that make up for an old driver.
    """
    cards = listed_cards()
    if not cards:
        return None
    release, cuda = _torch_build()
    obstacle = next(filter(None, (_mismatch(card, release, cuda) for card in cards)), None)
    if cuda is None or not (obstacle or thorough):
        return obstacle
    attempt = subprocess.run([sys.executable, "-c", _USE_EVERY_GPU], capture_output=True, text=True)
    if attempt.returncode == 0:
        return None
    errors = [line for line in attempt.stderr.splitlines() if line.partition(":")[0].endswith("Error")]
    return obstacle or Obstacle(
        f"torch {release} cannot use it ({errors[-1] if errors else f'exit status {attempt.returncode}'})",
        "See its state with `nvidia-smi`, or leave it out with CUDA_VISIBLE_DEVICES.",
    )


def listed_cards() -> list[Card]:
    """Whatever CUDA_VISIBLE_DEVICES says."""
    rows = _query("driver_version,name,compute_cap") or _query("driver_version,name")
    return [Card(int(driver.partition(".")[0]), name, *map(float, rest)) for driver, name, *rest in rows]


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    # It prints warnings among the rows, and a value that it cannot read in brackets.
    return [line.split(", ") for line in listing.splitlines() if line[:1].isdigit() and "[" not in line]


def _torch_build() -> tuple[str, str | None]:
    """torch's release and the CUDA that it was built for, read from `torch.version` alone."""
    spec = find_spec("torch")
    assert spec and spec.origin
    version = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    return version["__version__"].partition("+")[0], version["cuda"]


def _mismatch(card: Card, release: str, cuda: str | None) -> Obstacle | None:
    if cuda is None:
        return Obstacle(f"torch {release} is built without CUDA", _remedy(card, release, cuda))
    major, minor, *_ = map(int, cuda.split("."))
    driver = _OLDEST_DRIVER.get(major, 0)
    lowest, beyond = (_MAXWELL, _BLACKWELL) if (major, minor) <= (12, 6) else (_TURING, float("inf"))
    if not lowest <= card.capability < beyond:
        fault = f"has no code for the {card.name} (compute capability {card.capability})"
    elif card.driver < driver:
        fault = f"needs NVIDIA driver {driver} or later, not {card.driver}"
    else:
        return None
    return Obstacle(f"torch {release} is built for CUDA {cuda}, and {fault}", _remedy(card, release, cuda))


def _remedy(card: Card, release: str, cuda: str | None) -> str:
    if card.capability < _MAXWELL:
        return f"No build of torch supports the {card.name}."
    old_driver = _OLDEST_DRIVER[12] <= card.driver < _OLDEST_DRIVER[13]
    wanted = "12.6" if card.capability < _TURING or (old_driver and card.capability < _BLACKWELL) else "13.0"
    driver, build = _OLDEST_DRIVER[int(wanted[:2])], "cu" + wanted.replace(".", "")
    update = f"Update the NVIDIA driver to {driver} or later"
    install = (
        f"{shlex.quote(sys.executable)} -m pip install torch=={release}+{build} "
        f"--index-url https://download.pytorch.org/whl/{build}"
    )
    if card.driver >= driver:
        return f"Install a build that can use it: {install}"
    return f"{update}." if cuda == wanted else f"{update}, and then run: {install}"
