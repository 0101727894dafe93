"""Which trial runs next, and what becomes of one that did not finish."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import filterfalse

from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.store.records import Failure
from raysweep.study.planners import Planner
from raysweep.study.trial import Trial
from raysweep.tuning.placement import running_order
from raysweep.tuning.run_log import LOG

RETRY_DELAYS = (1, 5, 15)  # seconds before each further try
SHARED_CRASHES = 2  # a trial that was in an engine for this many crashes runs alone from then on
SOLO_CRASHES = 3  # and is given up after this many more in a row, if it gets no further between them
SILENT_LOSSES = 8  # of a trial's process, with no word from it in between


@dataclass
class Setbacks:
    """What has gone wrong with one trial in this run."""

    retries: int = 0
    crashes: int = 0
    solo_crashes: int = 0
    furthest_step: int = 0
    silent_losses: int = 0
    delay: float = 0  # before its next try

    @property
    def solo(self) -> bool:
        return self.crashes >= SHARED_CRASHES

    def heard(self, step: int) -> None:
        self.silent_losses = self.delay = 0
        if step > self.furthest_step:
            self.furthest_step, self.solo_crashes = step, 0


class Backlog:
    """The planner's trials that the store lacks. Each `after_…` takes one back from Tune.

    Trainers take turns, since each has its own share of a GPU or its own number of cores.
    """

    def __init__(self, planner: Planner, store: Store, say: Callable[[str], None]) -> None:
        self.planner, self.store, self._say = planner, store, say
        self.queue: deque[Trial] = deque()  # of the trainer whose turn it is
        self.done: set[str] = set()
        self.found: set[str] = set()  # those of `done` that earlier runs have left in the store
        self.failed: set[str] = set()
        self._later: list[Trial] = []
        self._turn: tuple[str, str | None] | None = None
        self._setbacks: dict[str, Setbacks] = {}
        self._ask()

    def __bool__(self) -> bool:
        return bool(self.queue or self._later)

    @property
    def planned(self) -> int:
        """With the trials that a search has yet to decide."""
        return len(self.planner.plan.expected)

    @property
    def begun(self) -> bool:
        """Whether this run has trained anything."""
        return any(setbacks.furthest_step for setbacks in self._setbacks.values())

    def setbacks(self, trial: Trial) -> Setbacks:
        return self._setbacks.setdefault(trial.id, Setbacks())

    def next_turn(self) -> list[Trial]:
        """Queue the next trainer's trials. Returns all that it has yet to run, undecided ones included."""
        self._turn = _trainer(self._later[0])
        waiting, self._later = self._later, []
        self._add(running_order(waiting, self.planner.plan.corpus.vocabulary))
        ended = self.done | self.failed
        expected = self.planner.plan.expected
        return [trial for trial in expected if _trainer(trial) == self._turn and trial.id not in ended]

    def after_result(self, trial: Trial) -> None:
        self.done.add(trial.id)
        result = self.store.read_result(trial.id) if self.planner.needs(trial) else None
        self.planner.tell(trial, result.dev if result else None)
        self._ask()

    def after_failure(self, trial: Trial, cause: str, retry: bool) -> None:
        """A retry goes last, when the device is emptiest and an outage is over."""
        setbacks = self.setbacks(trial)
        if not retry or setbacks.retries == len(RETRY_DELAYS):
            self._give_up(trial, cause)
            return
        setbacks.delay = RETRY_DELAYS[setbacks.retries]
        setbacks.retries += 1
        self.queue.append(trial)

    def after_crowding(self, trial: Trial) -> None:
        """It ran out of memory beside others, and its engine now takes fewer."""
        self.queue.append(trial)

    def after_crash(self, trial: Trial, cause: str) -> None:
        """The process that trained it died, and any trial in that process may be why."""
        setbacks = self.setbacks(trial)
        setbacks.solo_crashes += setbacks.solo
        setbacks.crashes += 1
        if setbacks.solo_crashes == SOLO_CRASHES:
            self._give_up(trial, cause)
        elif setbacks.solo:  # suspects take turns, so they would keep the others from their slots
            self.queue.append(trial)
        else:
            self.queue.appendleft(trial)

    def after_loss(self, trial: Trial) -> None:
        """Its Tune actor or its node is gone, through no fault of its own."""
        setbacks = self.setbacks(trial)
        setbacks.silent_losses += 1
        if setbacks.silent_losses == SILENT_LOSSES:
            raise RaysweepError(
                "Trial processes keep dying as they start. Check that every node has this version of "
                f"raysweep and memory to spare. {LOG} has what they said."
            )
        self.queue.appendleft(trial)

    def _give_up(self, trial: Trial, cause: str) -> None:
        setbacks = self.setbacks(trial)
        self.failed.add(trial.id)
        attempts = max(1 + setbacks.retries, setbacks.retries + setbacks.crashes)
        plan = self.planner.plan
        failure = Failure(
            trial=trial,
            cause=cause,
            attempts=attempts,
            arm=plan.arm_of[trial.id],
            sample=plan.sample_of(trial),
        )
        self._say(f"Trial {failure} failed: {cause}")
        self.store.write_failure(failure)
        self.planner.tell(trial, None, diverged=failure.diverged)
        self._ask()

    def _ask(self) -> None:
        """A resumed search finds its way back here: it is told the stored results, and asks for more."""
        while asked := self.planner.ask():
            for result in self.store.results(trial.id for trial in asked):
                self.done.add(result.trial.id)
                self.found.add(result.trial.id)
                self.planner.tell(result.trial, result.dev)
            self._add([trial for trial in asked if trial.id not in self.done])

    def _add(self, trials: list[Trial]) -> None:
        """Those that a search waits for go first."""
        self._later += [trial for trial in trials if _trainer(trial) != self._turn]
        now = [trial for trial in trials if _trainer(trial) == self._turn]
        self.queue.extendleft(filter(self.planner.needs, reversed(now)))
        self.queue.extend(filterfalse(self.planner.needs, now))


def _trainer(trial: Trial) -> tuple[str, str | None]:
    return trial.trainer, trial.trainer_digest
