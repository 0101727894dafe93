"""Times `raysweep analyze` from command to report, on real plans and corpora with invented scores.

Run from the repository: python -m benchmarks.analysis MULTILEXNORM_DIR
"""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is the median of this many")
    options = parser.parse_args()
    print("| Sweep | Trials | Source | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|---|---|")
    for name, (space, overrides) in SWEEPS.items():
        with tempfile.TemporaryDirectory() as folder:
            python("-c", WRITE, folder, space, options.data, *overrides)
            trials = len(list(Path(folder, "results").iterdir()))
            for kind, source in (("folder", folder), ("CSV", f"{folder}/results.csv")):
                runs = [python("-m", "raysweep", "analyze", source) for _ in range(options.repeats)]
                wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
                print(f"| {name} | {trials:,} | {kind} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
