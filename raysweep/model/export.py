"""Takes one trial's model out of a sweep. Needs no torch: the weights are stored as they are exported."""

import hashlib
from pathlib import Path

from raysweep.data.codes import canonical_code
from raysweep.data.corpus import Corpus, Pair, Split
from raysweep.data.sampling import test_split, training_tokens
from raysweep.errors import RaysweepError
from raysweep.model.card import model_card
from raysweep.model.saved import ModelFolder, SavedModel, Scores
from raysweep.scoring import lookup_table, score_table
from raysweep.store import Store
from raysweep.store.records import PlanRecord, Result
from raysweep.study.planning import data_digest
from raysweep.study.trial import Trial


def export(
    out: str | Path, *, to: str | Path, language: str | None = None, trial: str | None = None
) -> SavedModel:
    """Writes the language's best trial on dev, or the trial with the given id, to the folder or URI `to`."""
    store, folder = Store(out), ModelFolder(to)
    plan, corpus = store.read_plan(), store.read_corpus()
    if trial is None:
        code = _choose_language(language, list(plan.languages), "The sweep")
        result, choice = _best_on_dev(store, plan, code)
    else:
        result, choice = _named_trial(store, corpus, trial), "named by its id"
        code = _choose_language(language, list(result.trial.subset), f"Trial {trial}")
    weights = store.read_weights(result.trial.id)
    if weights is None:
        raise RaysweepError(
            f"Trial {result.trial.id} has no weights: they were deleted, or `keep_weights` was false. "
            f"Delete {store.url(f'results/{result.trial.id}.json')} and run it again, keeping weights."
        )
    saved = _describe(result, corpus, code, weights)
    folder.write(saved, weights, model_card(saved, choice, synthetic=plan.space.get("data") == "demo"))
    return saved


def _choose_language(language: str | None, codes: list[str], owner: str) -> str:
    if language is None and len(codes) == 1:
        return codes[0]
    if language is None or canonical_code(language) not in codes:
        raise RaysweepError(
            f"{owner} has the languages {', '.join(codes)}. Name one of them with --language."
        )
    return canonical_code(language)


def _best_on_dev(store: Store, plan: PlanRecord, code: str) -> tuple[Result, str]:
    ids = {trial.id for trials in plan.arms.values() for trial in trials if code in trial.subset.split("+")}
    # Every trial has the same dev split, so this is the order of ERR, and it holds where there is no ERR too.
    ranks = [(-result.dev[code].correct, result.trial.k, result.trial.id) for result in store.results(ids)]
    best = store.read_result(min(ranks)[-1]) if ranks else None
    if best is None:
        raise RaysweepError(f"No trial with {code} has finished in {store}. See `raysweep status`.")
    return best, f"the best on dev ({len(ranks)} of {len(ids)} trials with this language had finished)"


def _named_trial(store: Store, corpus: Corpus, trial_id: str) -> Result:
    result = next(store.results([trial_id]), None)
    if result is None:
        raise RaysweepError(f"{store} has no finished trial {trial_id}. The ids are in its results.parquet.")
    subset = result.trial.subset
    if not set(subset) <= set(corpus.languages) or result.trial.data != data_digest(corpus, subset):
        raise RaysweepError(
            f"Trial {trial_id} was trained on other data or `languages` than the last run in {store}. "
            "Repeat the `raysweep run` that made it, which trains nothing anew, then export."
        )
    return result


def _describe(result: Result, corpus: Corpus, code: str, weights: bytes) -> SavedModel:
    language = corpus.languages[code]
    table = lookup_table(_counted(language.train))
    test = test_split(language, result.trial.test_sample)
    return SavedModel(
        language=code,
        vocabulary=corpus.vocabulary,
        trained_characters=_trained_characters(result.trial, corpus),
        trial_id=result.trial.id,
        trial=result.trial,
        best_step=result.best_step,
        dev=Scores(model=result.dev[code], lookup=score_table(table, _counted(language.dev))),
        test=Scores(model=result.test[code], lookup=score_table(table, _counted(test))),
        test_source=language.test_source,
        provenance=result.provenance,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
    )


def _trained_characters(trial: Trial, corpus: Corpus) -> str:
    characters: set[str] = set()
    for code, tokens in training_tokens(corpus, trial.subset, trial.budget, trial.seed).items():
        pairs = corpus.languages[code].train.pairs
        characters.update("".join(pairs[i][0] for i in set(tokens.tolist())))
    return "".join(sorted(characters))


def _counted(split: Split) -> dict[Pair, int]:
    return dict(zip(split.pairs, split.counts.tolist(), strict=True))
