"""What the store holds about a trial and about the plan."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from raysweep.scoring import Counts, Errors
from raysweep.study.settings import Frozen
from raysweep.study.trial import Trial

if TYPE_CHECKING:
    from raysweep.study.planning import Plan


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


class WeightsRecord(Frozen):
    size: int
    checksum: str


class ResultFile(Frozen):
    result: Result
    weights: WeightsRecord | None

    @property
    def weights_name(self) -> str | None:
        # With the checksum in the name, two engines that finish one trial cannot cross their files.
        return f"{self.result.trial.id}-{self.weights.checksum}.safetensors" if self.weights else None


class PlannedTrial(NamedTuple):
    id: str
    subset: str  # codes joined by +
    seed: int
    repeat: int


class LanguageRecord(Frozen):
    digest: str  # names the language's snapshot
    train_tokens: int
    test_source: Literal["official", "held-out"]


class PlanRecord(Frozen):
    """The plan of the last run. It decides which of the stored results belong in the table."""

    name: str
    space: dict[str, Any]
    languages: dict[str, LanguageRecord]
    arms: dict[str, list[PlannedTrial]]
    # Of the arms that set it. A trial holds it only where it raises the step cap.
    steps_per_language: dict[str, int]

    @classmethod
    def of(cls, plan: "Plan") -> Self:
        languages = {
            code: LanguageRecord(
                digest=language.digest, train_tokens=len(language.train), test_source=language.test_source
            )
            for code, language in plan.corpus.languages.items()
        }
        arms: dict[str, list[PlannedTrial]] = {arm.name: [] for arm in plan.arms}
        for arm, trial in plan.entries:
            arms[arm].append(PlannedTrial(trial.id, "+".join(trial.subset), trial.seed, trial.repeat))
        space = plan.space.model_dump(mode="json", exclude_unset=True)
        steps = {arm.name: arm.train.steps_per_language for arm in plan.arms if arm.train.steps_per_language}
        return cls(name=plan.name, space=space, languages=languages, arms=arms, steps_per_language=steps)

    @property
    def ids(self) -> set[str]:
        return {trial.id for trials in self.arms.values() for trial in trials}
