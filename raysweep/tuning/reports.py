"""A trial's progress as Tune results: what the supervisor, callbacks and TensorBoard see."""

from collections.abc import Mapping
from typing import Any

from raysweep.scoring import Counts
from raysweep.store.records import Evaluation
from raysweep.study.trial import Trial
from raysweep.trainers.progress import Progress


def reports_of(trial: Trial, progress: Progress, after_step: int | None) -> list[dict[str, Any]]:
    """One for each evaluation since `after_step`, if that is given, and last where the trial stands now."""
    metric = trial.metric

    def scores(split: Mapping[str, Counts]) -> dict[str, float]:
        return {code: score for code, counts in split.items() if (score := metric.of(counts)) is not None}

    def evaluated(evaluation: Evaluation) -> dict[str, Any]:
        loss = {} if evaluation.loss is None else {"loss": evaluation.loss}
        return {"state": "running", "step": evaluation.step, **loss, "dev": scores(evaluation.dev)}

    reports = [
        evaluated(point) for point in progress.curve if after_step is not None and point.step > after_step
    ]
    # Tune keeps a trial's last result, so the one that ends it has all the figures.
    now = evaluated(progress.curve[-1]) if progress.state == "done" and progress.curve else {}
    if reports and reports[-1]["step"] == progress.step:
        now = reports.pop()
    now |= {"state": progress.state, "step": progress.step}
    if progress.dev_score is not None:
        now[f"dev_{metric.name}"] = progress.dev_score
    if progress.test:
        now["test"] = scores(progress.test)
        if (score := trial.dev_score(progress.test)) is not None:  # the same languages, by the same rule
            now[f"test_{metric.name}"] = score
    if progress.state == "failed":
        now |= {"cause": progress.cause, "retry": progress.retry, "traceback": progress.traceback}
    return [*reports, now]
