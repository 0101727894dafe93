"""Trials of one shape that train in lockstep, each in a slot of its own and at a step count of its own."""

import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from raysweep.engine import weights
from raysweep.engine.archive import Archive, Checkpoint
from raysweep.engine.exams import Examiner
from raysweep.engine.feed import Feed, side_by_side
from raysweep.engine.history import History, mean_err
from raysweep.engine.progress import Progress
from raysweep.engine.run import Run
from raysweep.engine.step import Step, device_name, fetch
from raysweep.errors import RaysweepError
from raysweep.store.records import Result

_VERSIONS = {"torch": str(torch.__version__), "numpy": np.__version__}


@dataclass
class Member:
    run: Run
    feed: Feed
    history: History
    best: Tensor
    saved_at: float = field(default_factory=time.monotonic)


class Cohort:
    """Used by one thread. Its loop is: admit trials, `advance`, and again."""

    def __init__(self, step: Step, examiner: Examiner, archive: Archive, checkpoint_seconds: float) -> None:
        self.members: dict[int, Member] = {}  # by slot
        self._step, self._examiner, self._archive = step, examiner, archive
        self._checkpoint_seconds = checkpoint_seconds

    def admit(self, run: Run) -> None:
        step = self._step
        try:
            feed = Feed(step.lexicon, run.trial)
        except RaysweepError as error:
            return run.fail(str(error), retry=False)
        try:
            checkpoint = self._archive.load(run, step.layout)
        except (RaysweepError, OSError) as error:
            return run.fail(f"its checkpoint could not be read: {error}", retry=True)

        slot = min(set(range(len(self.members) + 1)) - set(self.members))
        state = step.state[:, slot]
        if checkpoint:
            state.copy_(checkpoint.state)
            self.members[slot] = Member(run, feed, checkpoint.history, checkpoint.best.to(state.device))
        else:
            state.zero_()
            state[0].copy_(weights.initial(step.layout, run.trial.stream))
            self.members[slot] = Member(run, feed, History(), state[0].clone())
        return self._report(self.members[slot])

    def advance(self) -> int:
        """Train every member for a chunk of steps, then settle what is due. Returns the model-steps taken."""
        taken = self._train()
        self._evaluate()
        for slot, member in list(self.members.items()):
            self._report(member)
            overdue = time.monotonic() - member.saved_at >= self._checkpoint_seconds
            if member.run.dropped or (overdue and not self._archive.busy(member.run)):
                self._archive.save(
                    member.run, Checkpoint(member.history, self._step.state[:, slot], member.best)
                )
                member.saved_at = time.monotonic()
            if member.run.dropped:
                del self.members[slot]
        return taken

    def _train(self) -> int:
        members = dict(self.members)
        ahead = {slot: member.feed.ahead(member.history.step) for slot, member in members.items()}
        steps = min(
            self._step.chunk,
            *(len(batches.tiles) for batches in ahead.values()),
            *(m.history.next_evaluation(m.run.trial) - m.history.step for m in members.values()),
        )
        chunk = {slot: batches.during(slice(steps)) for slot, batches in ahead.items()}
        in_flight = self._step.train(side_by_side(chunk))
        for member in members.values():
            member.history.step += steps
            if member.history.step < member.run.trial.step_cap:
                member.feed.ahead(member.history.step)  # pack while the device works

        # Running sums add in one order, whatever the chunks and the neighbours' tile counts are.
        losses = fetch(in_flight).cumsum(axis=2, dtype=np.float64)[:, :, -1]
        for slot, member in members.items():
            member.history.loss_sum = float(np.append(member.history.loss_sum, losses[:, slot]).cumsum()[-1])
            if not math.isfinite(member.history.loss_sum):
                self._diverged(slot)
        return steps * len(members)

    def _evaluate(self) -> None:
        step = self._step
        due = {
            slot: member.run.trial
            for slot, member in self.members.items()
            if member.history.step == member.history.next_evaluation(member.run.trial)
        }
        if not due:
            return
        finite = fetch(step.state[0].isfinite().all(1))
        over = {}
        for slot, dev in self._examiner.score(step, due, "dev").items():
            member = self.members[slot]
            if not finite[slot]:
                self._diverged(slot)
                continue
            member.history.evaluated(dev)
            if member.history.best.step == member.history.step:
                member.best.copy_(step.state[0, slot])
            if member.history.over(due[slot]):
                step.state[0, slot].copy_(member.best)
                over[slot] = due[slot]
        if over:
            for slot, test in self._examiner.score(step, over, "test").items():
                member = self.members.pop(slot)
                history = member.history
                result = Result(
                    trial=member.run.trial,
                    steps=history.step,
                    best_step=history.best.step,
                    dev=history.best.dev,
                    test=test,
                    trained_tokens=member.feed.trained_tokens,
                    curve=history.curve,
                    provenance={"device": device_name(step.lexicon.device), "step": step.name, **_VERSIONS},
                )
                self._report(member)
                self._archive.finish(member.run, result, step.layout, member.best)

    def _diverged(self, slot: int) -> None:
        member = self.members.pop(slot)
        member.run.fail(f"training reached NaN by step {member.history.step}; lower train.lr", retry=False)

    @staticmethod
    def _report(member: Member) -> None:
        history = member.history
        member.run.progress = Progress(
            "running", history.step, mean_err(history.best.dev) if history.curve else None
        )
