"""What a plan may not exceed. Checked by counting, before a trial is built."""

from collections.abc import Mapping

from raysweep.errors import RaysweepError
from raysweep.study.space import MAX_LANGUAGES, ArmKeys

MAX_TRIALS = 1_000_000


def check_design(named_arms: Mapping[str, ArmKeys], n: int) -> None:
    """Of these arms among n languages."""
    trials = 0
    for name, keys in named_arms.items():
        sizes = keys.sizes(n)
        largest = sizes[-1]
        if largest > n:
            raise RaysweepError(f"arm {name}: k goes up to {largest}, but the number of languages is {n}.")
        for budget in keys.axes.get("budget", [keys.budget]):
            if budget is not None and budget < largest:
                raise RaysweepError(
                    f"arm {name}: a budget of {budget} tokens leaves a language with none at k = {largest}."
                )
        if keys.score == "all":
            check_languages(name, n)
        for k in () if keys.subsets else sizes:  # a balanced design repeats no language until it has used all
            check_languages(name, min(n, (k - bool(keys.target)) * keys.subset_count(n, k)))
        trials += keys.trial_count(n)
        check_count(trials)


def check_count(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise RaysweepError(
            f"this search space has at least {min(trials, 10**18):,} trials, and the limit is "
            f"{MAX_TRIALS:,}. Lower subsets_per_k or tune.samples, or list fewer k, seeds or grid points."
        )


def check_languages(arm: str, languages: int) -> None:
    if languages > MAX_LANGUAGES:
        raise RaysweepError(
            f"arm {arm} has {languages:,} languages, and the limit is {MAX_LANGUAGES}. "
            "List fewer under `languages`."
        )
