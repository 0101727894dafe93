"""Trials of one shape that train in lockstep, each in a slot of its own and at a step count of its own."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from raysweep.engine import weights
from raysweep.engine.checkpoints import Checkpoint, Saver
from raysweep.engine.evaluation import Evaluator
from raysweep.engine.feed import Feed, side_by_side
from raysweep.engine.run import Run
from raysweep.engine.step import Step, dtype_name, fetch, provenance
from raysweep.errors import DIVERGED, RaysweepError
from raysweep.scoring import Counts, Marks
from raysweep.study.trial import Trial
from raysweep.trainers.history import CheckpointTimer, History


@dataclass
class Member:
    run: Run
    feed: Feed
    history: History
    best: Tensor
    timer: CheckpointTimer

    @property
    def trial(self) -> Trial:
        return self.run.trial


class Cohort:
    """Used by one thread. Its loop is: admit trials, `advance`, and again."""

    def __init__(self, step: Step, evaluator: Evaluator, saver: Saver, checkpoint_seconds: float) -> None:
        self.members: dict[int, Member] = {}  # by slot
        self._step, self._evaluator, self._saver = step, evaluator, saver
        self._checkpoint_seconds = checkpoint_seconds
        self._precision = step.precision  # the device's fastest

    def admit(self, run: Run) -> None:
        step = self._step
        try:
            feed = Feed(step.lexicon, run.trial)
        except RaysweepError as error:
            return run.fail(str(error), retry=False)
        try:
            checkpoint = self._saver.load(run, step.layout)
        except (RaysweepError, OSError) as error:
            return run.fail(f"its checkpoint could not be read: {error}", retry=True)

        slot = min(set(range(len(self.members) + 1)) - set(self.members))
        state = step.state[:, slot]
        if checkpoint:
            state.copy_(checkpoint.state)
            history, best = checkpoint.history, checkpoint.best.to(state.device)
        else:
            state.zero_()
            state[0].copy_(weights.initial(step.layout, run.trial.stream))
            history, best = History(), state[0].clone()
        precision = torch.float32 if history.precision == "float32" else self._precision
        if precision != step.precision and not state.is_cuda:  # a cohort of one can go on in fp32
            step.precision = precision
        history.precision = dtype_name(step.precision)
        self.members[slot] = Member(run, feed, history, best, CheckpointTimer(self._checkpoint_seconds))
        run.progress = history.progress(run.trial)
        return None

    def advance(self) -> int:
        """Train every member for a chunk of steps, then settle what is due. Returns the model-steps taken."""
        taken = self._train()
        self._evaluate()
        for slot, member in list(self.members.items()):
            member.run.progress = replace(member.run.progress, step=member.history.step)
            if member.run.dropped or (member.timer.due and not self._saver.busy(member.run)):
                self._saver.save(
                    member.run, Checkpoint(member.history, self._step.state[:, slot], member.best)
                )
                member.timer.restart()
            if member.run.dropped:
                del self.members[slot]
        return taken

    def _train(self) -> int:
        members = dict(self.members)
        ahead = {slot: member.feed.ahead(member.history.step) for slot, member in members.items()}
        steps = min(
            self._step.chunk,
            *(len(batches.tiles) for batches in ahead.values()),
            *(m.history.next_evaluation(m.trial) - m.history.step for m in members.values()),
        )
        chunk = {slot: batches.during(slice(steps)) for slot, batches in ahead.items()}
        in_flight = self._step.train(side_by_side(chunk))
        for member in members.values():
            member.history.step += steps
            if member.history.step < member.trial.step_cap:
                member.feed.ahead(member.history.step)  # pack while the device works

        # Running sums add in one order, whatever the chunks and the neighbours' tile counts are.
        losses = fetch(in_flight).cumsum(axis=2, dtype=np.float64)[:, :, -1]
        for slot, member in members.items():
            total = float(np.append(member.history.loss_sum or 0.0, losses[:, slot]).cumsum()[-1])
            member.history.loss_sum = total
            if not math.isfinite(total):
                self._diverged(slot)
        return steps * len(members)

    def _evaluate(self) -> None:
        step = self._step
        due = {
            slot: (member.trial, member.trial.subset)
            for slot, member in self.members.items()
            if member.history.step == member.history.next_evaluation(member.trial)
        }
        if not due:
            return
        finite = fetch(step.state[0].isfinite().all(1))
        over = {}
        for slot, dev in self._evaluator.mark(step, due, "dev").items():
            member = self.members[slot]
            if not finite[slot]:
                self._diverged(slot)
                continue
            if member.history.evaluated(member.trial, _counts(dev)):
                member.best.copy_(step.state[0, slot])
            member.run.progress = member.history.progress(member.trial)
            if member.history.over(member.trial):
                step.state[0, slot].copy_(member.best)
                over[slot] = member.trial
        self._finish(over)

    def _finish(self, trials: dict[int, Trial]) -> None:
        """Their slots hold their best weights."""
        step, lexicon = self._step, self._step.lexicon
        outside = {slot: (trial, trial.zero_shot) for slot, trial in trials.items()}
        scored = {slot: (trial, trial.subset + trial.zero_shot) for slot, trial in trials.items()}
        dev = self._evaluator.mark(step, outside, "dev")
        for slot, test in self._evaluator.mark(step, scored, "test").items():
            member, errors = self.members.pop(slot), None
            if lexicon.corpus.task.edits_text:
                seen = member.feed.seen()
                errors = {
                    code: marks.errors(seen[lexicon.raws[code, "test"]]) for code, marks in test.items()
                }
            result = member.history.result(
                member.trial,
                _counts(dev[slot]),
                _counts(test),
                errors,
                member.feed.trained_tokens,
                provenance(step),
            )
            self._saver.finish(member.run, result, step.layout, member.best)

    def _diverged(self, slot: int) -> None:
        member = self.members.pop(slot)
        member.run.fail(f"training reached NaN by step {member.history.step}; {DIVERGED}", retry=False)


def _counts(marks: dict[str, Marks]) -> dict[str, Counts]:
    return {code: own.counts() for code, own in marks.items()}
