"""What the store holds about a trial and about the plan."""

import json
import re
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from raysweep.errors import DIVERGED
from raysweep.scoring import Counts, Errors
from raysweep.study.arms import Arm
from raysweep.study.building import sentence_digest
from raysweep.study.planning import Plan, left_out_notice
from raysweep.study.search import Search
from raysweep.study.settings import Frozen
from raysweep.study.space import DEFAULT_ARM
from raysweep.study.trial import TRANSFORMER, Trial
from raysweep.tasks import DEFAULT_TASK


class Evaluation(Frozen):
    """One point of a learning curve."""

    step: int
    loss: float | None  # mean training loss since the point before, if the trainer gives one
    dev: dict[str, Counts]


class Result(Frozen):
    """A finished trial. It never changes once it is stored."""

    trial: Trial
    steps: int
    best_step: int
    dev: dict[str, Counts]  # at best_step; like `test`, it holds the zero-shot languages too
    test: dict[str, Counts]  # at best_step
    errors: dict[str, Errors] | None = None  # on test, in a task that edits text; format 1 has none
    trained_tokens: dict[str, int]  # each language's share of the training pool, after the budget
    curve: list[Evaluation]
    provenance: dict[str, str]  # device, step, precision and library versions


class Failure(Frozen):
    """A trial that the last run gave up on. The next run tries it again."""

    trial: Trial
    cause: str
    attempts: int = 1
    arm: str | None = None  # format 1 has none
    sample: dict[str, Any] | None = None  # that a tuning run tried

    @property
    def diverged(self) -> bool:
        return self.cause.endswith(DIVERGED)

    def __str__(self) -> str:
        run = f"seed {self.trial.seed}"
        if self.sample:
            run = "tuning with " + ", ".join(f"{key}={value}" for key, value in self.sample.items())
        arm = "" if self.arm in (None, DEFAULT_ARM) else f"arm {self.arm}, "
        return f"{self.trial.id} ({arm}{'+'.join(self.trial.subset)}, {run})"


class WeightsRecord(Frozen):
    size: int
    checksum: str


class ResultFile(Frozen):
    result: Result
    weights: WeightsRecord | None

    @property
    def weights_name(self) -> str | None:
        # With the checksum in the name, two engines that finish one trial cannot cross their files.
        trial = self.result.trial
        kind = "safetensors" if trial.trainer == TRANSFORMER else "zip"
        return f"{trial.id}-{self.weights.checksum}.{kind}" if self.weights else None


class PlannedTrial(NamedTuple):
    id: str
    subset: str  # codes joined by +
    seed: int
    repeat: int

    @classmethod
    def of(cls, trial: Trial) -> Self:
        return cls(trial.id, "+".join(trial.subset), trial.seed, trial.repeat)


class LanguageRecord(Frozen):
    digest: str  # names the language's snapshot
    sentences: str | None = None  # a digest of where they end
    train_tokens: int
    test_source: Literal["official", "held-out"]


class DesignRecord(Frozen):
    """How an arm's trials came about."""

    named: str  # the arm of the search space that it is a grid point of
    point: dict[str, Any]
    trainer: str = TRANSFORMER
    target: str | None = None
    listed: bool = False  # whether the user chose its subsets, which are otherwise drawn in balance
    ranges: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)
    chosen: dict[int, dict[str, Any]] = Field(default_factory=dict)  # by k, once its search has ended
    tuning: tuple[PlannedTrial, ...] = ()
    undecided: int = 0  # trials that its searches have yet to name


class PlanRecord(Frozen):
    """The plan of the last run. It decides which of the stored results belong in the table."""

    name: str
    task: str = DEFAULT_TASK.name
    space: dict[str, Any]
    languages: dict[str, LanguageRecord]
    arms: dict[str, list[PlannedTrial]]  # without tuning runs
    designs: dict[str, DesignRecord]
    left_out: tuple[str, ...] = ()  # by `--set arms`
    # Of the arms that set it. A trial holds it only where it raises the step cap.
    steps_per_language: dict[str, int]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        languages = {
            code: LanguageRecord(
                digest=language.digest,
                sentences=sentence_digest(language),
                train_tokens=len(language.train),
                test_source=language.test_source,
            )
            for code, language in plan.corpus.languages.items()
        }
        arms: dict[str, list[PlannedTrial]] = {arm.name: [] for arm in plan.arms}
        for name, trial in plan.entries:
            arms[name].append(PlannedTrial.of(trial))
        searches: dict[str, list[Search]] = {arm.name: [] for arm in plan.arms}
        for search in plan.searches:
            searches[search.arm.name].append(search)
        return cls(
            name=plan.name,
            task=plan.corpus.task.name,
            space=plan.space.model_dump(mode="json", exclude_unset=True),
            languages=languages,
            arms=arms,
            designs={arm.name: _design(arm, searches[arm.name]) for arm in plan.arms},
            left_out=plan.left_out,
            steps_per_language={
                arm.name: arm.train.steps_per_language
                for arm in plan.arms
                if arm.train.steps_per_language and "steps_per_language" not in arm.ranges
            },
        )

    @model_validator(mode="before")
    @classmethod
    def _designs_of_format_1(cls, record: Any) -> Any:
        """It kept a grid point only in its arm's name."""
        if not isinstance(record, dict) or "designs" in record or not record.keys() >= {"arms", "space"}:
            return record
        designs = {}
        for arm in record["arms"]:
            declared = record["space"].get("arms") or [DEFAULT_ARM]
            named = max((name for name in declared if f"{arm},".startswith(f"{name},")), key=len, default=arm)
            labels = re.findall(r",(\w+)=([^,]+)", arm.removeprefix(named))
            designs[arm] = DesignRecord(named=named, point={key: json.loads(text) for key, text in labels})
        return record | {"designs": designs}

    @property
    def design_ids(self) -> set[str]:
        return {trial.id for trials in self.arms.values() for trial in trials}

    @property
    def ids(self) -> set[str]:
        return self.design_ids | {trial.id for design in self.designs.values() for trial in design.tuning}

    def ids_of(self, arm: str) -> set[str]:
        """With its tuning runs."""
        return {trial.id for trial in (*self.arms[arm], *self.designs[arm].tuning)}

    @property
    def planned(self) -> int:
        """Distinct trials, with those that a search has yet to name."""
        return len(self.ids) + sum(design.undecided for design in self.designs.values())

    @property
    def left_out_notice(self) -> str | None:
        return left_out_notice(self.left_out)


def _design(arm: Arm, searches: list[Search]) -> DesignRecord:
    return DesignRecord(
        named=arm.named,
        point=arm.point,
        trainer=arm.trainer,
        target=arm.target,
        listed=bool(arm.keys.subsets),
        ranges=arm.ranges,
        chosen={search.k: search.chosen for search in searches if search.chosen is not None},
        tuning=tuple(dict.fromkeys(PlannedTrial.of(trial) for search in searches for trial in search.tried)),
        undecided=sum(search.undecided_count for search in searches),
    )


class SamplesFile(Frozen):
    """What one search has tried, wave by wave."""

    waves: list[list[dict[str, Any]]]
