"""What `raysweep plan` says of a plan: its coverage, and the time and disk that it will take."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from raysweep.engine import sizing
from raysweep.engine.estimates import H100, Estimator, Gpu, Hardware, this_gpu, this_processor
from raysweep.engine.fused.settings import unfit
from raysweep.study.coverage import Coverage, coverage
from raysweep.study.planning import Arm, Plan
from raysweep.study.settings import ModelSettings
from raysweep.study.trial import TRANSFORMER, Trial

_CHECKPOINT_COPIES = 4  # the weights, two AdamW moments and the best weights so far
_RESULT_BYTES, _CURVE_POINT_BYTES, _SCORE_BYTES = 900, 50, 55


class Forecast:
    """Upper limits, reached when no trial stops early. Only the engine's trials have a known cost."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._estimator = plan, Estimator(plan.corpus)
        self._trials = [trial for trial in plan.expected if trial.trainer == TRANSFORMER]
        self._others = len(plan.expected) - len(self._trials)
        self._processor, self._gpu = this_processor(), this_gpu()

    def figures(self) -> dict[str, float | None]:
        return {
            "steps": sum(trial.step_cap for trial in self._plan.expected),
            "h100_seconds": self._seconds(H100),
            "cpu_core_seconds": self._seconds(self._processor),
            "trials_not_estimated": self._others,
            "disk_bytes": self._disk_bytes(),
            "checkpoint_bytes": self._checkpoint_bytes(),
        }

    def lines(self) -> Iterator[str]:
        if self._trials:
            yield (
                f"Time: about {_duration(self._seconds(H100))} on one H100, or "
                f"{_duration(self._seconds(self._processor))} on one CPU core "
                f"{'with' if self._processor.bf16 else 'without'} bf16 as here, if no trial stops early."
            )
            if self._gpu and H100.name not in self._gpu.name:
                yield (
                    f"The {self._gpu.name} here has not been timed. On an H100, the steps that it would "
                    f"use take about {_duration(self._seconds(self._gpu))}."
                )
            yield from self._slow_shapes(self._gpu or H100)
            weights = "" if self._plan.keep_weights else " (no weights)"
            yield (
                f"Disk: about {decimal(self._disk_bytes())}{weights}, "
                f"and up to {decimal(self._checkpoint_bytes() or 0)} for each running trial's checkpoint."
            )
        if self._others:
            yield (
                f"There is no estimate of time or of saved models for the {self._others:,} trials of other "
                "trainers than the built-in transformer."
            )

    def _slow_shapes(self, gpu: Gpu) -> Iterator[str]:
        slow: dict[ModelSettings, list[Trial]] = defaultdict(list)
        for trial in self._trials:
            if unfit(trial.model, gpu.capability):
                slow[trial.model].append(trial)
        if not slow:
            return
        model, *others = sorted(slow, key=lambda model: -(self._seconds(gpu, slow[model]) or 0))
        fast = gpu.nearest_fast(model)
        place = f"On {'the ' + gpu.name if self._gpu else 'an H100'}"
        if fast is None:
            yield f"{place}, every shape gets the slower portable step: {unfit(model, gpu.capability)}."
            return
        moved = [trial.model_copy(update={"model": fast}) for trial in slow[model]]
        before, after = (_duration(self._seconds(gpu, trials)) for trials in (slow[model], moved))
        gain = f": about {after} for those trials, not {before}" if after != before else ""
        yield (
            f"{place}, width {model.width} with {model.heads} heads gets the portable step. The nearest fast "
            f"shape is width {fast.width} with {fast.heads} heads{gain}."
            + (f" Other shapes that get the portable step: {len(others):,}." if others else "")
        )

    def _seconds(self, hardware: Hardware, trials: Sequence[Trial] = ()) -> float | None:
        trials = trials or self._trials
        seconds = self._estimator.timer(trials, hardware)
        return sum(seconds(trial) or 0 for trial in trials) if trials else None

    def _weight_bytes(self, trial: Trial) -> int:
        return sizing.weight_bytes(trial.model, self._plan.corpus.vocabulary)

    def _checkpoint_bytes(self) -> int | None:
        return max((_CHECKPOINT_COPIES * self._weight_bytes(trial) for trial in self._trials), default=None)

    def _disk_bytes(self) -> int:
        disk = sum(self._weight_bytes(trial) for trial in self._trials if self._plan.keeps_weights(trial))
        for trial in self._plan.expected:
            points = trial.step_cap // trial.train.eval_every + 2
            disk += _RESULT_BYTES + points * (_CURVE_POINT_BYTES + trial.k * _SCORE_BYTES)
        return disk


def _parameters(arm: Arm, plan: Plan) -> int | None:
    return sizing.parameters(arm.model, plan.corpus.vocabulary) if arm.trainer == TRANSFORMER else None


def as_record(plan: Plan) -> dict[str, Any]:
    covered = coverage(plan)
    arms = {
        arm.name: {
            "trials": sum(cell.trials for cell in covered[arm.name]),
            "parameters": _parameters(arm, plan),
            "trainer": arm.trainer,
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
        "distinct_trials": len(plan.expected),
        "tuning_runs": plan.tuning_count,
        "estimates": Forecast(plan).figures(),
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
    languages, covered = plan.corpus.languages, coverage(plan)
    trials = {name: sum(cell.trials for cell in cells) for name, cells in covered.items()}
    shared = sum(trials.values()) + plan.tuning_count - len(plan.expected)
    tuning = f", {plan.tuning_count:,} of them tuning runs" if plan.tuning_count else ""
    note = f" ({shared:,} more are equal to one of these, and run once)" if shared > 0 else ""
    console.print(f"{plan.name}: {len(plan.expected):,} trials{tuning}{note}")
    console.print(f"Languages ({len(languages)}): {', '.join(languages)}\n")

    rows = [
        (arm.name, trials[arm.name], _parameters(arm, plan) or "", arm.budget or "none") for arm in plan.arms
    ]
    console.print(_table(("arm", "trials", "parameters", "budget"), rows))

    designs: dict[tuple[Coverage, ...], list[str]] = defaultdict(list)
    for name, cells in covered.items():
        designs[cells].append(name)
    for cells, names in designs.items():
        console.print(f"\nCoverage of {'each arm' if len(designs) == 1 else '; '.join(names)}")
        counts = [(c.k, c.trials, c.subsets, _span(c.per_language), _span(c.per_pair)) for c in cells]
        console.print(_table(("k", "trials", "subsets", "trials a language", "trials a pair"), counts))

    console.print("", *Forecast(plan).lines(), sep="\n")


def _table(headers: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for header in headers:
        table.add_column(header, justify="left" if header == "arm" else "right", overflow="fold")
    for row in rows:
        table.add_row(*(f"{value:,}" if isinstance(value, int) else str(value) for value in row))
    return table


def _span(counts: tuple[int, int] | None) -> str:
    return "-".join(f"{count:,}" for count in dict.fromkeys(counts or ()))


def _duration(seconds: float | None) -> str:
    seconds = seconds or 0
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"
