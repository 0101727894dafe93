"""Results with a known truth: as arrays, as a table, and as a sweep folder."""

import numpy as np
import pandas as pd

from raysweep.analysis.arms import split_arms
from raysweep.analysis.scale import Scale
from raysweep.data import sampling
from raysweep.scoring import Counts, Errors, Mistakes
from raysweep.store import Store
from raysweep.store.records import Evaluation, Result
from raysweep.study.design import draw_subsets
from raysweep.study.planning import plan
from raysweep.tuning.searchers import start_planner

TWELVE = ["da", "de", "en", "es", "hr", "iden", "it", "nl", "sl", "sr", "tr", "trde"]
ERR = Scale.named("err")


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


def arm(rows, scale=ERR):
    (only,) = split_arms(rows, scale)
    return only


def around(target, n=6, seeds=3):
    """A target's design: it is in every subset, and its partners are balanced."""
    runs, partners = design(n - 1, seeds, repeats=1)
    runs += [(seed, 0) for seed in range(seeds)]
    partners = np.vstack([partners, np.zeros((seeds, n - 1), bool)])
    return runs, np.insert(partners, target, True, axis=1)


def mirrored(rows):
    """The same results as an error rate."""
    return rows.assign(test_wer=1 - rows["test_err"], dev_wer=1 - rows["dev_err"]).drop(
        columns=["test_err", "dev_err"]
    )


def falling(trial, code):
    """A tag softens the decline, a budget lowers all, and a language outside the subset gains from k."""
    if code not in trial.subset:
        return 0.04 * trial.k
    share = 0.55 - (0.008 if trial.model.language_tag else 0.03) * (trial.k - 1)
    return share - 0.03 * np.log2(20_000 * trial.k / trial.budget) if trial.budget else share


def sweep(folder, space, keep=lambda trial: True, truth=falling, **options):
    """A real plan and corpus with invented results, in which `truth` of the needed edits are made."""
    planned, store = plan(space, **options), Store(folder)
    sizes = {}
    for code, language in planned.corpus.languages.items():
        for name, split in (("dev", language.dev), ("test", sampling.test_split(language, None))):
            sizes[code, name] = len(split), split.changed
    with store.lock():
        store.write_plan(planned)
        planner = start_planner(planned, store, None)
        while trials := planner.ask():
            for trial in filter(keep, trials):
                result = _result(trial, sizes, truth)
                store.write_result(result, None)
                planner.tell(trial, result.dev)
    return folder


def _result(trial, sizes, truth):
    rng = np.random.default_rng(int(trial.id, 16))
    codes = (*trial.subset, *trial.zero_shot)

    def counts(code, split, share):
        tokens, changed = sizes[code, split]
        return Counts(tokens, changed, tokens - changed + round(changed * min(share, 1)))

    def mistakes(of):
        """Every error is a missed edit, and a quarter of them are of seen words."""
        missed = of.tokens - of.correct
        return Errors(
            Mistakes(0, 0, missed // 4, 0, 0), Mistakes(of.tokens, of.changed, missed - missed // 4, 0, 0)
        )

    dev, test = (
        {code: counts(code, split, rng.normal(truth(trial, code), 0.02)) for code in codes}
        for split in ("dev", "test")
    )
    curve = [
        Evaluation(
            step=trial.step_cap * done // 4,
            loss=1 / done,
            dev={code: counts(code, "dev", truth(trial, code) * done / 4) for code in codes},
        )
        for done in range(1, 5)
        if trial.step_cap >= 4
    ]
    return Result(
        trial=trial,
        steps=trial.step_cap,
        best_step=trial.step_cap if trial.k > 1 else trial.step_cap // 2,
        dev=dev,
        test=test,
        errors={code: mistakes(test[code]) for code in codes} if trial.task == "normalization" else None,
        trained_tokens=dict.fromkeys(trial.subset, 1),
        curve=curve,
        provenance={"device": "cpu", "precision": "fp32"},
    )
