"""Checks that this machine can run a sweep, and says what to do where it cannot."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from rich.filesize import decimal

from raysweep.data import download
from raysweep.data.formats.columns import ColumnNames
from raysweep.data.loading import load_corpus
from raysweep.engine import gpus
from raysweep.engine.fused.settings import unfit
from raysweep.errors import RaysweepError
from raysweep.store import Store, marker
from raysweep.study.settings import ModelSettings
from raysweep.tasks import DEFAULT_TASK, get_task

_ROOMY_DISK = 6 * 10**9  # the paper's two arms, with their weights and checkpoints


@dataclass(frozen=True)
class Finding:
    check: Literal["gpus", "kernels", "compiler", "storage", "data"]
    state: Literal["ok", "note", "problem"]  # a note does not stand in a sweep's way
    detail: str
    remedy: str | None = None
    notices: tuple[str, ...] = ()  # about how the corpus was read


def examine(
    output: str | None = None,
    data: Path | None = None,
    task: str = DEFAULT_TASK.name,
    columns: ColumnNames | None = None,
) -> Iterator[Finding]:
    """Nothing is downloaded or left behind."""
    import torch

    get_task(task)
    yield (found := check_gpus())
    usable = range(torch.cuda.device_count() if found.state == "ok" else 0)
    if not usable:
        yield Finding("kernels", "note", "not checked: the fused step needs a GPU")
    yield from map(check_kernels, usable)
    yield check_compiler(needed=not all(map(_why_portable, usable)))
    yield check_storage(output)
    yield check_data(data, task, columns)


def check_gpus() -> Finding:
    import torch

    # torch calls a card available even if it has no code for it.
    available, visible = torch.cuda.is_available(), os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = visible is not None and not torch.cuda.device_count()
    if obstacle := gpus.why_unusable(thorough=not (available or hidden)):
        return Finding("gpus", "problem", f"there is a GPU, but {obstacle.cause}", obstacle.remedy)
    if available:
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return Finding(
            "gpus", "ok", "; ".join(f"{card.name}, {decimal(card.total_memory)}" for card in cards)
        )
    if gpus.listed_cards():
        remedy = "Unset CUDA_VISIBLE_DEVICES, or set it to a GPU that `nvidia-smi -L` lists."
        return Finding("gpus", "note", f"none usable with CUDA_VISIBLE_DEVICES={visible}", remedy)
    remedy = "If this machine has an NVIDIA GPU, install its driver, so that `nvidia-smi` lists it."
    return Finding("gpus", "note", "none found; sweeps run on the CPU", remedy)


def _why_portable(gpu: int) -> str | None:
    import torch

    return unfit(ModelSettings(), torch.cuda.get_device_capability(gpu))


def check_kernels(gpu: int) -> Finding:
    import torch

    from raysweep.engine import selfcheck

    if reason := _why_portable(gpu):
        return Finding("kernels", "note", f"GPU {gpu}: sweeps use the slower, portable step, since {reason}")
    try:
        with torch.cuda.device(gpu):
            fault = selfcheck.check_device()
    except RuntimeError as error:  # out of memory, or another process has the card to itself
        remedy = "See what uses it with `nvidia-smi`, or leave it out with CUDA_VISIBLE_DEVICES."
        return Finding("kernels", "problem", f"GPU {gpu}: {error}".partition("\n")[0], remedy)
    if fault is None:
        return Finding("kernels", "ok", f"GPU {gpu}: the fused step agrees with the portable one")
    remedy = "Check the compiler, then try a newer torch." if find_spec("triton") else "pip install triton."
    return Finding("kernels", "problem", f"GPU {gpu}: {fault}", f"{remedy} Until then, sweeps run slower.")


def check_compiler(needed: bool) -> Finding:
    """Triton builds a small Python extension in C for every kernel, with $CC, gcc or clang."""
    state: Literal["note", "problem"] = "problem" if needed else "note"
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang") or "gcc"
    command = [*shlex.split(compiler), "-fsyntax-only", "-x", "c", "-I", sysconfig.get_path("include"), "-"]
    try:
        built = subprocess.run(command, input="#include <Python.h>\n", capture_output=True, text=True)
    except OSError:
        remedy = "The fused GPU step needs one: install gcc (apt install build-essential), or set CC."
        return Finding("compiler", state, f"cannot run the C compiler {compiler}", remedy)
    if built.returncode:
        complaint = built.stderr.strip().partition("\n")[0]
        remedy = "The fused GPU step needs Python's headers: apt install python3-dev."
        return Finding("compiler", state, f"{compiler} cannot compile against Python.h: {complaint}", remedy)
    return Finding("compiler", "ok", f"{compiler}, with Python's headers")


def check_storage(output: str | None) -> Finding:
    try:
        store = Store(output or "outputs")
        if output:
            marker.check_usable(store.files)
        if store.folder is None:
            store.check_writable()
            return Finding("storage", "ok", f"{store} can be listed and written")
        existing = next(folder for folder in (store.folder, *store.folder.parents) if folder.exists())
        Store(existing).check_writable()
    except (RaysweepError, OSError) as error:
        return Finding("storage", "problem", str(error), "Fix that, or choose another --output.")
    free = shutil.disk_usage(existing).free
    detail = f"{store} can be written, with {decimal(free)} free"
    if free < _ROOMY_DISK:
        remedy = "`raysweep plan` shows what a sweep needs; with --set keep_weights=false it needs far less."
        return Finding("storage", "note", detail, remedy)
    return Finding("storage", "ok", detail)


def check_data(
    data: Path | None, task: str = DEFAULT_TASK.name, columns: ColumnNames | None = None
) -> Finding:
    if data is None and task != DEFAULT_TASK.name:
        return Finding(
            "data", "note", f"not checked: {task} has no built-in corpus", "Give yours with --data DIR."
        )
    if data is None and not (download.cache_folder() / download.MANIFEST).exists():
        remedy = "The first sweep on it downloads it. Without a network, give a copy with --data DIR."
        return Finding("data", "note", "MultiLexNorm is not downloaded", remedy)
    try:
        corpus = load_corpus(data or "multilexnorm", task=task, columns=columns)
    except (RaysweepError, OSError) as error:
        return Finding("data", "problem", str(error), "Fix that, then audit it with `raysweep data check`.")
    tokens = sum(len(language.train) for language in corpus.languages.values())
    detail = f"{', '.join(corpus.languages)}: {tokens:,} training tokens"
    return Finding("data", "ok", detail, notices=corpus.notices)
