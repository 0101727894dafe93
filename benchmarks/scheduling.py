"""What the runner costs. Run it from the checkout; no case needs a GPU.

    python -m benchmarks.scheduling sleeping [--trials 10000]    an engine that only sleeps, on a logical GPU
    python -m benchmarks.scheduling lookup [--languages 12]      every subset under `trainer: lookup`
    python -m benchmarks.scheduling trainer [--seconds 60]       the example LSTM, against its bare loop
    python -m benchmarks.scheduling search [--samples 16]        a search, against as many equal trials
    python -m benchmarks.scheduling zero_shot [--languages 12]   one trial with `score: all`, against without

The last four time the command, or with --python the call.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import raysweep
from raysweep.data.sampling import training_sentences
from raysweep.trainers.loop import settings_of
from raysweep.tuning.machine import this_machine
from tests.tuning.sleeping import Sleep, run_with

Figures = dict[str, float]
LSTM = Path(__file__).parents[1] / "examples" / "lstm.py"
PAPER_LANGUAGES = ["da", "de", "en", "es", "hr", "iden", "it", "nl", "sl", "sr", "tr", "trde"]
GB = 1e9


class Watch(threading.Thread):
    """Peak memory: the driver's resident set, and the proportional sets of the whole process tree."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.driver = self.tree = 0

    def run(self) -> None:
        me = psutil.Process()
        while True:
            self.driver = max(self.driver, me.memory_info().rss)
            with suppress(psutil.Error):
                processes = [me, *me.children(recursive=True)]
                self.tree = max(self.tree, sum(process.memory_full_info().pss for process in processes))
            time.sleep(5)


def steady_state(engine: Sleep, slots: int) -> dict[str, float]:
    """Over the middle 80% of the trials, which leaves out the start of the actors and the tail."""
    starts = np.sort([event["time"] for event in engine.events("start")])
    ends = np.sort([event["time"] for event in engine.events("end")])
    first, last = np.quantile(starts, [0.1, 0.9])
    busy = (ends.clip(first, last) - starts.clip(first, last)).sum() / (last - first)
    return {"trials_per_second": 0.8 * len(starts) / (last - first), "slots_busy": busy / slots}


def command_seconds(*arguments: str | Path) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "raysweep", *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def timed_run(space: dict, folder: Path, arguments: argparse.Namespace) -> Figures:
    folder = Path(tempfile.mkdtemp(dir=folder))
    path, output = folder / "space.yaml", folder / "sweep"
    path.write_text(json.dumps(space))
    if arguments.python:
        seconds = raysweep.run(path, output=output, device="cpu", quiet=True).timing.total
    else:
        seconds = command_seconds("run", path, "--output", output, "--device", "cpu")
    first, training = re.findall(r"after ([\d.]+) s, and took ([\d.]+) s", (output / "run.log").read_text())[
        -1
    ]
    return {
        "trials": len(list((output / "results").iterdir())),
        "seconds": seconds,
        "first_step_seconds": float(first),
        "training_seconds": float(training),
    }


def sleeping(folder: Path, arguments: argparse.Namespace) -> Figures:
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    watch = Watch()
    watch.start()
    space, output = folder / "space.yaml", folder / "sweep"
    seeds = list(range(arguments.trials // 8))  # of 4 subsets at each k
    space.write_text(json.dumps({"data": "demo", "k": [1, 3], "seeds": seeds}))
    engine = Sleep(folder / "diary", arguments.seconds)
    outcome = run_with(engine, space, output, device="cuda", trials_per_gpu=arguments.slots)
    assert len(engine.events("start")) == outcome.trained == outcome.planned
    timing = outcome.timing
    return {
        "trials": outcome.trained,
        "seconds": timing.total,
        "first_trial_seconds": timing.first_step,
        "after_last_trial_seconds": timing.total - timing.first_step - timing.training,
        **steady_state(engine, arguments.slots),
        "driver_cpu_seconds": time.process_time(),
        "driver_gb": watch.driver / GB,
        "all_processes_gb": watch.tree / GB,
        "resume_seconds": command_seconds("run", space, "--output", output),
        "status_seconds": command_seconds("status", output),
    }


def lookup(folder: Path, arguments: argparse.Namespace) -> Figures:
    corpus = {"data": arguments.data, "languages": PAPER_LANGUAGES[: arguments.languages]}
    return timed_run({**corpus, "trainer": "lookup", "subsets_per_k": "all", "seeds": [0]}, folder, arguments)


def bare_loop(space: dict, places: range) -> float:
    """What a user's script would do for these trials, with no checkpoints or scores. Returns its seconds."""
    plan = raysweep.plan(space)
    began = time.perf_counter()
    for trial in (plan.trials[place] for place in places):
        data = training_sentences(plan.corpus, trial.subset, trial.budget, trial.seed)
        model = plan.trainers[trial.trainer_digest].load()(
            data, settings_of(trial), trial.stream % 2**31, "cpu"
        )
        for split in ["dev"] * (trial.step_cap // trial.train.eval_every) + ["test"]:
            if split == "dev":
                model.train(trial.train.eval_every)
            for code in trial.subset:
                sentences = getattr(plan.corpus.languages[code], split).sentences
                model.predict([[raw for raw, _ in sentence] for sentence in sentences], code)
    return time.perf_counter() - began


def trainer(folder: Path, arguments: argparse.Namespace) -> Figures:
    """The bare loop has a process on each core, as the run has. Both are timed with their start-up too."""
    os.environ["OMP_NUM_THREADS"] = "1"
    cores = this_machine("cpu", print).cores
    trials = cores * arguments.waves

    def space(steps: int) -> dict:
        train = {"max_steps": steps, "patience": steps, "eval_every": 100, "batch_size": 64}
        design = {"data": "demo", "k": [4], "seeds": list(range(trials))}
        return {**design, "trainer": f"{LSTM}:AttentionLSTM", "train": train}

    def bare(steps: int, count: int) -> float:
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            return max(
                pool.starmap(bare_loop, [(space(steps), range(i, count, cores)) for i in range(cores)])
            )

    bare(100, cores)  # fills the file cache
    steps = 100 * max(1, round(arguments.seconds / ((bare(1200, cores) - bare(200, cores)) / 10)))
    began = time.perf_counter()
    bare_training = bare(steps, trials)
    bare_seconds = time.perf_counter() - began
    run = timed_run(space(steps), folder, arguments)
    return run | {
        "steps": steps,
        "bare_seconds": bare_seconds,
        "bare_training_seconds": bare_training,
        "whole_ratio": run["seconds"] / bare_seconds,
        "training_ratio": run["training_seconds"] / bare_training,
    }


def search(folder: Path, arguments: argparse.Namespace) -> Figures:
    base = {"data": "demo", "k": [4], "model": {"width": 32, "layers": 1, "heads": 2, "feedforward": 64}}
    train = {"max_steps": 200, "patience": 200, "eval_every": 100, "batch_size": 64}
    ranges = {
        "lr": {"loguniform": [1e-4, 5e-3]},
        "warmup": {"randint": [0, 50]},
        "word_power": {"uniform": [0.5, 1]},
    }
    tune = {"samples": arguments.samples, "algorithm": arguments.algorithm}
    tuned = timed_run({**base, "seeds": [0], "train": train | ranges, "tune": tune}, folder, arguments)
    equal = timed_run({**base, "seeds": list(range(tuned["trials"])), "train": train}, folder, arguments)
    return tuned | {
        "equal_seconds": equal["seconds"],
        "whole_ratio": tuned["seconds"] / equal["seconds"],
        "training_ratio": tuned["training_seconds"] / equal["training_seconds"],
    }


def zero_shot(folder: Path, arguments: argparse.Namespace) -> Figures:
    """The paper's model on the first language, for so few steps that scoring is most of the time."""
    languages = PAPER_LANGUAGES[: arguments.languages]
    corpus = {"data": arguments.data, "languages": languages}
    space = {**corpus, "subsets": [languages[:1]], "seeds": [0], "train": {"max_steps": 20}}
    trained, everywhere = (
        timed_run(space | {"score": score}, folder, arguments) for score in ("trained", "all")
    )
    return everywhere | {"added_seconds": everywhere["training_seconds"] - trained["training_seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cases = parser.add_subparsers(required=True)
    defaults = {
        sleeping: {"trials": 10_000, "slots": 48, "seconds": 1.25},
        lookup: {"languages": 12, "data": "multilexnorm"},
        trainer: {"seconds": 60.0, "waves": 2},
        search: {"samples": 16, "algorithm": "optuna"},
        zero_shot: {"languages": 12, "data": "multilexnorm"},
    }
    for case, options in defaults.items():
        command = cases.add_parser(case.__name__)
        command.set_defaults(case=case)
        if case is not sleeping:
            command.add_argument("--python", action="store_true")
        for name, default in options.items():
            command.add_argument(f"--{name}", type=type(default), default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = arguments.case(Path(folder), arguments)
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    main()
