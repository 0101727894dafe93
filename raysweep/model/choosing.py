"""Which of a sweep's trials a user means."""

from collections.abc import Collection

from raysweep.data.codes import find_code
from raysweep.data.corpus import Corpus
from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.store.records import PlanRecord, Result
from raysweep.study.building import trained_on
from raysweep.study.search import TUNING_SEED
from raysweep.study.trial import LOOKUP, TRANSFORMER


def choose_language(language: str | None, codes: Collection[str], owner: str) -> str:
    code = find_code(language, codes) if language else next(iter(codes)) if len(codes) == 1 else None
    if code is None:
        raise RaysweepError(
            f"{owner} has the languages {', '.join(codes)}. Name one of them with --language."
        )
    return code


def named_trial(store: Store, corpus: Corpus, trial_id: str) -> Result:
    result = next(store.results([trial_id]), None)
    if result is None:
        raise RaysweepError(f"{store} has no finished trial {trial_id}. The ids are in its results.parquet.")
    if not trained_on(result.trial, corpus):
        raise RaysweepError(
            f"Trial {trial_id} was trained on other data or `languages` than the last run in {store}. "
            "Repeat the `raysweep run` that made it, which trains nothing anew, then try again."
        )
    return result


def best_trial(store: Store, plan: PlanRecord, code: str | None) -> tuple[Result, str]:
    """The best on dev for the language, or without one for all, and how it was chosen, in words."""
    ids = {
        trial.id
        for trials in plan.arms.values()
        for trial in trials
        if code is None or code in trial.subset.split("+")
    }
    # Every trial has the same dev split, so a language's count of right words is in the order of its metric.
    ranks = [
        (trial.trainer != TRANSFORMER, -(dev[code].correct if code else trial.merit(dev)), trial.k, trial.id)
        for trial, dev in ((result.trial, result.dev) for result in store.results(ids))
    ]
    best = store.read_result(min(ranks)[-1]) if ranks else None
    if best is None:
        raise RaysweepError(
            f"No trial{f' with {code}' if code else ''} has finished in {store}. See `raysweep status`."
        )
    among = "trials with this language" if code else "trials"
    return best, f"the best on dev ({len(ranks)} of {len(ids)} {among} had finished)"


def transformer_weights(store: Store, result: Result) -> bytes:
    trial = result.trial
    if trial.trainer == LOOKUP:
        raise RaysweepError(
            f"Trial {trial.id} is a lookup table, with no network to export. The export of any Transformer "
            f"trial holds the table too, and `raysweep predict OUT --trial {trial.id}` shows this one's work."
        )
    if trial.trainer != TRANSFORMER:
        raise RaysweepError(
            f"Trial {trial.id} was trained by your own trainer, {trial.trainer}, and only `run` and `plan` "
            f"load its code. If weights were kept, {store.url(f'weights/{trial.id}-*.zip')} holds what its "
            "`save` wrote: unpack that, and call its `load` and `predict`."
        )
    weights = store.read_weights(trial.id)
    if weights is None and trial.seed == TUNING_SEED:
        raise RaysweepError(
            f"Trial {trial.id} is a tuning run, which keeps no weights. Name a run of the design."
        )
    if weights is None:
        raise RaysweepError(
            f"Trial {trial.id} has no weights: they were deleted, or `keep_weights` was false. "
            f"Delete {store.url(f'results/{trial.id}.json')} and run it again, keeping weights."
        )
    return weights
