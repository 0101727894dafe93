"""Times `raysweep analyze` from command to report, on real plans and corpora with invented scores.

Run from the repository: python -m benchmarks.analysis [MULTILEXNORM_DIR]

Without the folder, it times each kind of report at two sizes on generated corpora, and the search for groups.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

SWEEPS = {
    "demo": ("demo", []),
    "paper, one arm": ("paper", ["arms=growing"]),
    "paper": ("paper", []),
    "17 languages": ("all-languages", []),
    "controls": ("controls", []),
    "exhaustive, 3 seeds": ("exhaustive", ["seeds=[0,1,2]"]),
}
WRITE = """
import sys
from raysweep.store import Store
from raysweep.store.table import write_results
from tests.analysis.invented import sweep
folder, space, data, *overrides = sys.argv[1:]
sweep(folder, space, data=None if space == "demo" else data, overrides=overrides)
write_results(Store(folder)).to_csv(f"{folder}/results.csv", index=False)
"""

_TUNED = {"train": {"lr": {"loguniform": [1e-4, 1e-2]}}, "tune": {"samples": 4, "algorithm": "random"}}
_GRID = {"train": {"lr": [1e-3, 2e-3, 4e-3]}}
QUESTIONS = {
    "one trial": ({"k": "all", "seeds": [0]}, (12, 100)),
    "a target": ({"target": "l00", "seeds": [0]}, (9, 30)),
    "zero-shot": ({"score": "all", "seeds": [0]}, (9, 24)),
    "tuning and a grid": ({"seeds": [0], "arms": {"plain": {}, "tuned": _TUNED, "grid": _GRID}}, (5, 11)),
    "g2p, four values of k": ({"task": "g2p", "k": [1, 2, 5, 15], "seeds": [0, 1]}, (15, 100)),
}
WRITE_GENERATED = """
import json, pathlib, random, sys
from raysweep.store import Store
from raysweep.store.table import write_results
from tests.analysis.invented import sweep
folder, languages, space = pathlib.Path(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3])
rng = random.Random(0)
for language in range(languages):
    (corpus := folder / f"corpus/l{language:02}").mkdir(parents=True)
    for split, size in (("train", 3000), ("dev", 500), ("test", 500)):
        words = (int(rng.paretovariate(0.3)) % 10**6 for _ in range(size))
        lines = (f"w{w}\\tw{w}{'' if (w + language) % 5 else language}\\n" for w in words)
        (corpus / f"{split}.{'tsv' if 'task' in space else 'norm'}").write_text("".join(lines))
write_results(Store(sweep(folder / "sweep", space | {"data": str(folder / "corpus")}, truth=lambda *_: 0.5)))
"""
CALL = """
import sys, time, raysweep
began = time.perf_counter()
raysweep.analyze(sys.argv[1], output=sys.argv[1] + "/from-python")
print(f"| the same from Python | | | {time.perf_counter() - began:.1f} | | |", file=sys.stderr)
"""


def python(*arguments: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MB. This process stays small, since a child inherits its peak."""
    began = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    child = os.posix_spawn(
        sys.executable, [sys.executable, *map(str, arguments)], os.environ, file_actions=quiet
    )
    _, status, used = os.wait4(child, 0)
    if status:
        sys.exit(1)
    return time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def studies(data: str, repeats: int) -> None:
    print("| Sweep | Trials | Source | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|---|---|")
    for name, (space, overrides) in SWEEPS.items():
        with tempfile.TemporaryDirectory() as folder:
            python("-c", WRITE, folder, space, data, *overrides)
            for kind, source in (("folder", folder), ("CSV", f"{folder}/results.csv")):
                print_row(
                    f"{name} | {trials(folder):,} | {kind}", repeats, "-m", "raysweep", "analyze", source
                )


def questions(repeats: int) -> None:
    print("| Report | Languages | Trials | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|---|---|")
    for name, (space, sizes) in QUESTIONS.items():
        for languages in sizes:
            with tempfile.TemporaryDirectory() as folder:
                python("-c", WRITE_GENERATED, folder, languages, json.dumps(space))
                sweep = f"{folder}/sweep"
                print_row(
                    f"{name} | {languages} | {trials(sweep):,}", repeats, "-m", "raysweep", "analyze", sweep
                )
                python("-c", CALL, sweep)


def groups() -> None:
    """In this process, so it comes last."""
    import numpy as np

    from raysweep.analysis.groups import best_groups
    from tests.analysis import invented

    print("| Groups, for every m | Subsets | CPU, s |\n|---|---|---|")
    for n, per_k in ((12, 924), (17, 51), (20, 20)):
        runs, members = invented.design(n, seeds=1, repeats=1, per_k=per_k)
        scores = invented.noisy(members, np.random.default_rng(0), slope=0.01)
        codes = [f"l{index:02}" for index in range(n)]
        arm = invented.arm(invented.as_table(runs, members, scores, codes, dev_err=scores))
        began = time.process_time()
        best_groups(arm, codes)
        print(f"| {n} languages | {len(runs):,} | {time.process_time() - began:.2f} |", flush=True)


def trials(sweep: str) -> int:
    return len(list(Path(sweep, "results").iterdir()))


def print_row(title: str, repeats: int, *arguments: object) -> None:
    wall, cpu, peak = map(statistics.median, zip(*(python(*arguments) for _ in range(repeats)), strict=True))
    print(f"| {title} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="MultiLexNorm's folder: time the built-in studies instead")
    parser.add_argument("--repeats", type=int, default=1, help="each figure is the median of this many")
    options = parser.parse_args()
    if options.data:
        studies(options.data, options.repeats)
    else:
        questions(options.repeats)
        print()
        groups()


if __name__ == "__main__":
    main()
