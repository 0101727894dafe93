"""Checks all that needs a GPU, offline and within eight minutes, and writes one verdict.

    python -m tests.gpu_check [--output outputs/gpu-check.json] [--rehearse]

It uses this Python, which needs raysweep's dependencies and pytest. Exits 1 if a stage fails, and 2 if
there is no GPU. `--rehearse` goes through the stages in small on the CPU, which says nothing about a GPU.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib.metadata import packages_distributions, version
from pathlib import Path
from xml.etree import ElementTree

import torch

from raysweep.engine.fused.settings import unfit
from raysweep.engine.gpus import why_unusable
from raysweep.store import Store
from tests.tuning.processes import CHECKOUT, TINY, Command, stored_bytes, write_space

SECONDS = 470
RECIPE = {
    "warmup": 50,
    "schedule": "linear",
    "weight_decay": 0.1,
    "language_temperature": 3,
    "word_power": 0.5,
}
SPACE = {
    "data": "demo",
    "k": [1, 2],
    "seeds": [0],
    "train": {"max_steps": 2000, "eval_every": 250},
    "arms": {
        "paper": {},
        "recipe": {"train": {**RECIPE, "lr": 2e-3}},
        "smoothed": {"k": [1], "train": {**RECIPE, "lr": 2e-3, "label_smoothing": [0.05, 0.2]}},
        "small_batch": {"k": [1], "model": {"dropout": 0.3}, "train": {"batch_size": 64}},
        "narrow": {"k": [1], "model": {"width": 64, "feedforward": 256}},
        "portable": {"k": [4], "model": {"width": 48, "layers": 1}, "train": {"max_steps": 300}},
    },
}
SMALL_SPACE = {
    **TINY,
    "k": [4],
    "train": {**TINY["train"], "max_steps": 200, "eval_every": 100},
    "arms": {
        "plain": {},
        "smoothed": {"train": {**RECIPE, "label_smoothing": [0.05, 0.2]}},
        "wider": {"model": {"width": 32}},
    },
}
# `stock` would spend minutes in torch.compile.
CASES = ["plain", "raysweep", "raysweep_8_trials", "raysweep_width_64", "raysweep_17_languages"]


class Failed(Exception):
    pass


def require(condition, fault):
    if not condition:
        raise Failed(fault)


def python(*arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=CHECKOUT, capture_output=True, text=True)
    require(done.returncode == 0, (done.stdout + done.stderr)[-4000:])
    return done


def tests(folder, gpu):
    """All of test_parity, whose fused step is the real one here, and the other tests marked `gpu`."""
    parity = CHECKOUT / "tests/engine/test_parity.py"
    marked = [path for path in CHECKOUT.glob("tests/**/test_*.py") if "mark.gpu" in path.read_text()]
    selections = [[parity], ["-m", "gpu", *sorted(set(marked) - {parity})]]
    if not gpu:
        selections[0] += ["-k", "portable and 63"]
    counts = Counter()
    for selection in selections:
        python("pytest", "-q", "--tb=short", f"--junit-xml={folder / 'tests.xml'}", *selection)
        suite = ElementTree.parse(folder / "tests.xml").find("testsuite")
        counts.update({name: int(suite.get(name)) for name in ("tests", "skipped")})
    require(not (gpu and counts["skipped"]), f"{counts['skipped']} tests were skipped")
    return counts


def sweep(folder, gpu):
    """A sweep that is killed and started again must store what a calm one does, bit for bit."""
    space = write_space(folder, SPACE if gpu else SMALL_SPACE)
    options = ["--device", "cuda", "--trials-per-gpu", "16"] if gpu else ["--device", "cpu"]
    store = Store(folder / "resumed")

    def run_to_the_end(output):
        with Command(space, output, *options, cwd=CHECKOUT) as command:
            require(command.finish() == 0, (command.stderr + command.log())[-4000:])
        return stored_bytes(output)

    often = "--checkpoint-seconds", "0.5" if gpu else "0.1"
    with Command(space, store.folder, *options, *often, cwd=CHECKOUT) as killed:
        killed.await_(lambda: store.ids_in("results"))
        begun = store.ids_in("checkpoints") | store.ids_in("results")
        killed.await_(lambda: store.ids_in("checkpoints") - begun)  # leaving the block kills every process
    before = stored_bytes(store.folder)
    checkpoints = len(store.ids_in("checkpoints") - set(before))
    require(checkpoints, "the kill interrupted no trial")
    resumed, calm = run_to_the_end(store.folder), run_to_the_end(folder / "calm")

    require(set(resumed) == set(calm), "the two sweeps hold different trials")
    require(all(resumed[trial] == stored for trial, stored in before.items()), "a finished trial changed")
    for trial, (result, _) in resumed.items():
        step = result.provenance["step"]
        fusable = gpu and not unfit(result.trial.model, torch.cuda.get_device_capability())
        require(step.startswith("fused") == fusable, f"trial {trial} took the step {step!r}")
        require(result.curve[-1].loss < result.curve[0].loss, f"the loss of trial {trial} did not fall")
        if fusable or not gpu:  # on a GPU the portable step's last bits depend on its neighbours
            require(resumed[trial] == calm[trial], f"trial {trial} differs from the calm sweep's")
    return {
        "trials": len(resumed),
        "done_at_the_kill": len(before),
        "checkpoints_at_the_kill": checkpoints,
        "steps": Counter(result.provenance["step"] for result, _ in resumed.values()),
    }


def bench(folder, gpu):
    """The times are reported, not judged: docs/performance.md has an H100's."""
    cases = [f"--only={case}" for case in (CASES if gpu else ["raysweep"])]
    done = python("raysweep", "bench", "--json", "--seconds", "3" if gpu else "0.5", *cases)
    require(not (gpu and "Using the portable step" in done.stderr), done.stderr)
    return json.loads(done.stdout)


def run_stage(stage, gpu, deadline):
    def out_of_time(*_):
        raise Failed(f"the check's {SECONDS} seconds are up")

    started = time.monotonic()
    signal.signal(signal.SIGALRM, out_of_time)
    with tempfile.TemporaryDirectory() as folder:
        try:
            signal.setitimer(signal.ITIMER_REAL, max(deadline - started, 0.001))
            outcome = {"passed": True, **stage(Path(folder), gpu)}
        except Exception as error:  # the later stages may still tell something
            outcome = {"passed": False, "fault": f"{type(error).__name__}: {error}"}
        finally:
            signal.alarm(0)
    outcome["seconds"] = round(time.monotonic() - started, 1)
    print(f"{stage.__name__}: {outcome.get('fault', 'passed')} ({outcome['seconds']} s)", file=sys.stderr)
    return outcome


def check(rehearse):
    deadline = time.monotonic() + SECONDS
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    installed = packages_distributions()
    versions = {name: version(installed[name][0]) for name in ("torch", "triton", "ray") if name in installed}
    if rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif (obstacle := why_unusable()) or not torch.cuda.is_available():
        reason = str(obstacle or "torch sees no GPU on this machine.")
        print(f"No GPU, so nothing was checked. {reason}", file=sys.stderr)
        return {"verdict": "no GPU", "reason": reason, "versions": versions}
    stages = {stage.__name__: run_stage(stage, not rehearse, deadline) for stage in (tests, sweep, bench)}
    success = "rehearsed" if rehearse else "passed"
    return {
        "verdict": success if all(outcome["passed"] for outcome in stages.values()) else "failed",
        "device": "CPU" if rehearse else torch.cuda.get_device_name(),
        "versions": versions,
        "stages": stages,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--output", type=Path, default=Path("outputs/gpu-check.json"))
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    verdict = check(arguments.rehearse)
    print(text := json.dumps(verdict, indent=2))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(text + "\n")
    sys.exit({"failed": 1, "no GPU": 2}.get(verdict["verdict"], 0))
