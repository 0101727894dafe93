"""Real sweeps, small enough to train in seconds with the engine alone."""

from raysweep import plan
from raysweep.engine.engine import Engine
from raysweep.scoring import Counts
from raysweep.store import Store
from raysweep.study.trial import TRANSFORMER
from raysweep.trainers.loop import run_trial


def train(location, space):
    planned, store = plan(space), Store(location)
    with store.lock():
        store.write_plan(planned)
        engine = Engine(planned.corpus, store, "cpu")
        states = {_finish(trial, planned, store, engine) for trial in planned.trials}
        engine.close()
    assert states == {"done"}
    return store


def _finish(trial, planned, store, engine):
    keep = planned.keep_weights
    if trial.trainer != TRANSFORMER:
        source = planned.trainers.get(trial.trainer_digest)
        *_, last = run_trial(
            trial, planned.corpus, store, source, "cpu", keep_weights=keep, checkpoint_seconds=99
        )
        return last.state
    engine.submit(trial, keep)
    while (state := engine.poll(trial.id, 3600).state) not in ("done", "failed"):
        pass
    return state


def counts_of(scores):
    return Counts(scores["tokens"], scores["changed"], scores["correct"])
