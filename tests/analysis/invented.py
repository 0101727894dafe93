"""Results with a known truth: as arrays, as a table, and as a sweep folder."""

import numpy as np
import pandas as pd

from raysweep.data import sampling
from raysweep.scoring import Counts
from raysweep.store import Store
from raysweep.store.records import Result
from raysweep.study.design import draw_subsets
from raysweep.study.planning import plan

TWELVE = ["da", "de", "en", "es", "hr", "iden", "it", "nl", "sl", "sr", "tr", "trde"]


def design(n=12, seeds=3, repeats=4, ks=None, per_k=None):
    """The planner's design: (seed, repeat) of each run, and which languages it holds."""
    runs = [
        (seed, repeat, subset)
        for seed in range(seeds)
        for k in ks or range(1, n + 1)
        for subset in draw_subsets(n, k, per_k or n, seed)
        for repeat in range(repeats if k == n else 1)
    ]
    members = np.array([[language in subset for language in range(n)] for *_, subset in runs])
    return [run[:2] for run in runs], members


def truth(n, k, slope):
    """(k, language): the true ERR, which falls by `slope` a language."""
    return np.linspace(0.3, 0.6, n) - slope * (k[:, None] - 1)


def noisy(members, rng, slope=0.0, own=0.03, shared=0.02):
    """The truth with noise of each language's own, and noise that a run's languages share."""
    noise = rng.normal(0, own, members.shape) + rng.normal(0, shared, (len(members), 1))
    return np.where(members, truth(members.shape[1], members.sum(1), slope) + noise, np.nan)


def as_table(runs, members, scores, codes=TWELVE, arm="plain", **columns):
    run, language = np.nonzero(members)
    codes = np.array(codes[: members.shape[1]])
    subsets = np.array(["+".join(codes[row]) for row in members])
    seed, repeat = np.array(runs).T
    table = {"arm": arm, "seed": seed[run], "repeat": repeat[run], "subset": subsets[run]}
    table |= {"language": codes[language], "test_err": scores[run, language]}
    extra = {key: value[run, language] if np.ndim(value) else value for key, value in columns.items()}
    return pd.DataFrame(table | extra)


def table(n=4, seeds=3, slope=0.03, seed=0, ks=None, per_k=None, **columns):
    runs, members = design(n, seeds, 2, ks, per_k)
    rng = np.random.default_rng(seed)
    scores = noisy(members, rng, slope)
    return as_table(runs, members, scores, dev_err=scores + rng.normal(0, 0.01, scores.shape), **columns)


def sweep(folder, space, keep=lambda trial: True, **options):
    """A real plan and corpus with invented scores: a tag softens the decline, and a budget lowers all."""
    planned, store = plan(space, **options), Store(folder)
    sizes = {}
    for code, language in planned.corpus.languages.items():
        for name, split in (("dev", language.dev), ("test", sampling.test_split(language, None))):
            sizes[code, name] = len(split), int(split.counts[[a != b for a, b in split.pairs]].sum())
    with store.lock():
        store.write_plan(planned)
        for trial in filter(keep, planned.trials):
            store.write_result(_result(trial, sizes), None)
    return folder


def _result(trial, sizes):
    rng = np.random.default_rng(int(trial.id, 16))
    err = 0.55 - (0.008 if trial.model.language_tag else 0.03) * (trial.k - 1)
    if trial.budget:
        err -= 0.03 * np.log2(20_000 * trial.k / trial.budget)

    def counts(code, split):
        tokens, changed = sizes[code, split]
        return Counts(tokens, changed, tokens - changed + round(changed * rng.normal(err, 0.02)))

    scores = {split: {code: counts(code, split) for code in trial.subset} for split in ("dev", "test")}
    best_step = trial.step_cap if trial.k > 1 else trial.step_cap // 2
    tokens = dict.fromkeys(trial.subset, 1)
    return Result(
        trial=trial,
        steps=trial.step_cap,
        best_step=best_step,
        trained_tokens=tokens,
        curve=[],
        provenance={},
        **scores,
    )
