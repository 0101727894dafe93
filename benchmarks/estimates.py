"""What `raysweep plan` foretells for a trial on one core, against what the engine takes.

    python -m benchmarks.estimates MULTILEXNORM_DIR G2P_DIR [--seconds 10]

Each trial is sized to take about so many seconds by the estimate, scoring included.
"""

import argparse
import tempfile
import time

import raysweep
from raysweep.cli.forecast import Forecast
from raysweep.engine.engine import Engine
from raysweep.store import Store

CASES = {
    "the paper's shape": {},
    "width 32, one layer": {"model": {"width": 32, "layers": 1, "heads": 2, "feedforward": 64}},
    "width 64": {"model": {"width": 64, "feedforward": 256}},
    "width 120": {"model": {"width": 120}},
    "width 384": {"model": {"width": 384, "heads": 6, "feedforward": 1536}},
    "adapters and a tag": {"model": {"adapter": 16, "language_tag": True}},
    "batch 16": {"train": {"batch_size": 16}},
    "batch 2,048": {"train": {"batch_size": 2048}},
    "g2p": {"task": "g2p", "languages": ["fre", "hun", "kor"]},
}


def planned(space: dict, steps: int) -> tuple[raysweep.Plan, float]:
    plan = raysweep.plan(space, overrides={"train.max_steps": steps, "train.patience": steps})
    return plan, Forecast(plan).figures()["cpu_core_seconds"] or 0


def engine_seconds(plan: raysweep.Plan) -> float:
    (trial,) = plan.trials
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine(plan.corpus, Store(folder), "cpu")
        began = time.perf_counter()
        engine.submit(trial)
        assert engine.poll(trial.id, 3600).state == "done"
        engine.close()
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("multilexnorm")
    parser.add_argument("g2p")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    print("| Trial | Steps | Estimate, s | Measured, s | Ratio |\n|---|---|---|---|---|")
    for name, keys in CASES.items():
        data = options.g2p if "task" in keys else options.multilexnorm
        space = {"data": data, "languages": ["da", "nl", "tr"], "k": "all", "seeds": [0], **keys}
        engine_seconds(planned(space, 2)[0])  # compiles the loops
        steps = max(1, round(1000 * options.seconds / planned(space, 1000)[1]))
        plan, estimate = planned(space, steps)
        measured = engine_seconds(plan)
        print(
            f"| {name} | {steps:,} | {estimate:.1f} | {measured:.1f} | {measured / estimate:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
