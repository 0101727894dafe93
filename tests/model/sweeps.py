"""Real sweeps, small enough to train in seconds with the engine alone."""

from raysweep import plan
from raysweep.engine.engine import Engine
from raysweep.store import Store


def train(location, space):
    planned, store = plan(space), Store(location)
    with store.lock():
        store.write_plan(planned)
        engine = Engine(planned.corpus, store, "cpu")
        for trial in planned.trials:
            engine.submit(trial, planned.keep_weights)
        states = {engine.poll(trial.id, 3600).state for trial in planned.trials}
        engine.close()
    assert states == {"done"}
    return store
