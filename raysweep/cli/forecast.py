"""What `raysweep plan` says of a plan: its coverage, and the time and disk that it will take."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from raysweep.engine import sizing
from raysweep.study.coverage import Coverage, coverage
from raysweep.study.planning import Plan
from raysweep.tuning.layout import estimate_seconds

_CHECKPOINT_COPIES = 4  # the weights, two AdamW moments and the best weights so far
_RESULT_BYTES, _CURVE_POINT_BYTES, _SCORE_BYTES = 900, 50, 55


def estimates(plan: Plan) -> dict[str, float]:
    """Upper limits, reached when no trial stops early."""
    vocabulary = plan.corpus.vocabulary
    weights = {arm.model: sizing.weight_bytes(arm.model, vocabulary) for arm in plan.arms}
    disk = 0
    for trial in plan.trials:
        points = trial.step_cap // trial.train.eval_every + 2
        disk += _RESULT_BYTES + points * (_CURVE_POINT_BYTES + trial.k * _SCORE_BYTES)
        disk += weights[trial.model] if plan.keep_weights else 0
    return {
        "steps": sum(trial.step_cap for trial in plan.trials),
        "h100_seconds": sum(estimate_seconds(plan.trials, vocabulary, "cuda").values()),
        "cpu_core_seconds": sum(estimate_seconds(plan.trials, vocabulary, "cpu").values()),
        "disk_bytes": disk,
        "checkpoint_bytes": _CHECKPOINT_COPIES * max(weights.values()),
    }


def as_record(plan: Plan) -> dict[str, Any]:
    covered = coverage(plan)
    arms = {
        arm.name: {
            "trials": sum(cell.trials for cell in covered[arm.name]),
            "parameters": sizing.parameters(arm.model, plan.corpus.vocabulary),
            "budget": arm.budget,
            "model": arm.model.model_dump(),
            "train": arm.train.model_dump(),
            "coverage": [asdict(cell) for cell in covered[arm.name]],
        }
        for arm in plan.arms
    }
    return {
        "name": plan.name,
        "languages": list(plan.corpus.languages),
        "parameters": arms[plan.arms[0].name]["parameters"],
        "distinct_trials": len(plan.trials),
        "estimates": estimates(plan),
        "arms": arms,
        "trials": [
            {
                "id": trial.id,
                "arm": arm,
                "k": trial.k,
                "subset": trial.subset,
                "seed": trial.seed,
                "repeat": trial.repeat,
                "budget": trial.budget,
            }
            for arm, trial in plan.entries
        ],
    }


def show(plan: Plan) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    languages, vocabulary = plan.corpus.languages, plan.corpus.vocabulary
    shared = len(plan.entries) - len(plan.trials)
    note = f" ({shared:,} more are equal to one of these, and run once)" if shared else ""
    console.print(f"{plan.name}: {len(plan.trials):,} trials{note}")
    console.print(f"Languages ({len(languages)}): {', '.join(languages)}\n")

    trials = Counter(entry.arm for entry in plan.entries)
    rows = [
        (arm.name, trials[arm.name], sizing.parameters(arm.model, vocabulary), arm.budget or "none")
        for arm in plan.arms
    ]
    console.print(_table(("arm", "trials", "parameters", "budget"), rows))

    designs: dict[tuple[Coverage, ...], list[str]] = defaultdict(list)
    for name, cells in coverage(plan).items():
        designs[cells].append(name)
    for cells, names in designs.items():
        console.print(f"\nCoverage of {'each arm' if len(designs) == 1 else '; '.join(names)}")
        counts = [(c.k, c.trials, c.subsets, _span(c.per_language), _span(c.per_pair)) for c in cells]
        console.print(_table(("k", "trials", "subsets", "trials a language", "trials a pair"), counts))

    cost = estimates(plan)
    console.print(
        f"\nTime: about {_duration(cost['h100_seconds'])} on one H100, or "
        f"{_duration(cost['cpu_core_seconds'])} on one CPU core, if no trial stops early."
    )
    console.print(
        f"Disk: about {decimal(int(cost['disk_bytes']))}{'' if plan.keep_weights else ' (no weights)'}, "
        f"and up to {decimal(int(cost['checkpoint_bytes']))} for each running trial's checkpoint."
    )


def _table(headers: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for header in headers:
        table.add_column(header, justify="left" if header == "arm" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(f"{value:,}" if isinstance(value, int) else str(value) for value in row))
    return table


def _span(counts: tuple[int, int] | None) -> str:
    return "-".join(f"{count:,}" for count in dict.fromkeys(counts or ()))


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"
