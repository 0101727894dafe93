"""Plans and made-up results, so that the store can be tested without training."""

from raysweep import plan
from raysweep.scoring import Counts
from raysweep.store.records import Evaluation, Result

SPACE = {
    "data": "demo",
    "languages": ["synth-a", "synth-b", "synth-c"],
    "seeds": [0],
    "arms": {"growing": {}, "fixed": {"budget": 600}},
}


def small_plan(*overrides):
    """Seven trials an arm."""
    return plan(SPACE, overrides=overrides)


def made_up_result(trial, correct=95):
    scored = (*trial.subset, *trial.zero_shot)
    scores = {code: Counts(tokens=100, changed=10, correct=correct) for code in trial.subset}
    steps = range(trial.train.eval_every, trial.step_cap + 1, trial.train.eval_every) or [trial.step_cap]
    return Result(
        trial=trial,
        steps=trial.step_cap,
        best_step=steps[-1],
        dev=dict.fromkeys(scored, Counts(100, 10, 80)) | scores,
        test={code: Counts(tokens=200, changed=20, correct=188) for code in scored},
        trained_tokens=dict.fromkeys(trial.subset, 200),
        curve=[Evaluation(step=step, loss=100 / step, dev=scores) for step in steps],
        provenance={"device": "none"},
    )


def fill(store, planned, count=None, weights=b"weights"):
    """Start a sweep, and finish its first `count` trials."""
    with store.lock():
        store.write_plan(planned)
        for trial in planned.trials[:count]:
            store.write_result(made_up_result(trial), weights)
