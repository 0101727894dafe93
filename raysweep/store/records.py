"""What the store holds about one trial."""

from raysweep.scoring import Counts
from raysweep.study.settings import Frozen
from raysweep.study.trial import Trial


class Evaluation(Frozen):
    """One point of a learning curve."""

    step: int
    loss: float  # mean training loss since the point before
    dev: dict[str, Counts]


class Result(Frozen):
    """A finished trial. It never changes once it is stored."""

    trial: Trial
    steps: int
    best_step: int
    dev: dict[str, Counts]  # at best_step
    test: dict[str, Counts]  # at best_step
    trained_tokens: dict[str, int]  # each language's share of the training pool, after the budget
    curve: list[Evaluation]
    provenance: dict[str, str]  # device, step, precision and library versions
