"""Ray Tune's searchers, as the samplers of a plan's searches. Ray is imported only for a new sample."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from raysweep.errors import RaysweepError
from raysweep.store import Store
from raysweep.study.planners import Planner, Wave
from raysweep.study.planning import Plan
from raysweep.study.search import Search

if TYPE_CHECKING:
    from ray.tune.search import Searcher

SearchAlg = Callable[[], "Searcher"]

# One for all searches. Every k then starts from the same samples, and differs only by what suits it.
_SEED = 0
_REDRAWS = 100


def start_planner(plan: Plan, store: Store, search_alg: SearchAlg | None = None) -> Planner:
    """`search_alg` returns a fresh searcher for each tuned arm and k, in place of `tune.algorithm`."""
    if search_alg is not None:
        if not callable(search_alg):
            raise RaysweepError(
                "search_alg is a function that returns a fresh Searcher: `lambda: MySearch()`."
            )
        if not plan.searches:
            raise RaysweepError("search_alg has nothing to search: give an arm a range and `tune`.")
    return Planner(plan, store, lambda search: TuneSampler(search, search_alg))


class TuneSampler:
    def __init__(self, search: Search, search_alg: SearchAlg | None) -> None:
        self._search, self._search_alg = search, search_alg
        self._suggested: dict[str, dict[str, Any]] = {}  # the last wave, by the names that the searcher knows
        self._count = 0

    @property
    def algorithm(self) -> str:
        return _name_of(self._searcher) if self._search_alg else self._search.tune.algorithm

    def ask(self, most: int) -> Wave:
        if self.algorithm != "random":  # which learns nothing, and so need not wait
            most = min(most, self._search.tune.concurrent)
        self._suggested = {}
        while len(self._suggested) < most:
            name = f"sample-{self._count}"
            sample = self._searcher.suggest(name)
            if not isinstance(sample, dict):  # it wants scores first, or has finished
                break
            self._count += 1
            self._suggested[name] = {
                key: value.item() if isinstance(value, np.generic) else value for key, value in sample.items()
            }
        return list(self._suggested.values())

    def tell(self, wave: Wave, merits: Sequence[float | None]) -> None:
        searcher = self._searcher
        sign = -1 if searcher.mode == "min" else 1
        for name, sample, merit in zip_longest(self._suggested, wave, merits):
            ran = name is not None and self._suggested[name] == sample
            if ran and merit is not None:
                searcher.on_trial_complete(
                    name, {searcher.metric or self._metric: sign * merit, "config": sample}
                )
            elif name is not None:
                searcher.on_trial_complete(name, error=True)
            if not ran and merit is not None:
                with suppress(NotImplementedError):  # it then searches on without that sample's score
                    searcher.add_evaluated_point(sample, sign * merit)

    @property
    def _metric(self) -> str:
        return f"dev_{self._search.probes[0].metric.name}"

    @cached_property
    def _searcher(self) -> "Searcher":
        from ray import tune
        from ray.tune.search import Searcher

        searcher = (self._search_alg or {"random": _random, "optuna": self._optuna}[self.algorithm])()
        if not isinstance(searcher, Searcher):
            raise RaysweepError(f"search_alg returned {searcher!r}, which is no ray.tune.search.Searcher.")
        space = {
            name: tune.choice(values) if kind == "choice" else getattr(tune, kind)(*values)
            for name, given in self._search.arm.ranges.items()
            for kind, values in given.items()
        }
        mode = "min" if self._search.probes[0].metric.lower_is_better else "max"
        searcher.set_search_properties(self._metric, mode, space)
        return searcher

    def _optuna(self) -> "Searcher":
        if find_spec("optuna") is None:
            raise RaysweepError("tune.algorithm: optuna needs Optuna: pip install optuna.")
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # The first wave is random. From then on TPE learns, and keeps the samples of one wave apart.
        first_wave = self._search.tune.concurrent
        return OptunaSearch(
            sampler=optuna.samplers.TPESampler(seed=_SEED, n_startup_trials=first_wave, constant_liar=True)
        )


def _name_of(searcher: "Searcher") -> str:
    """With the searcher inside a wrapper such as `ConcurrencyLimiter`."""
    inner = getattr(searcher, "searcher", None)
    return type(searcher).__qualname__ + (f"({_name_of(inner)})" if inner else "")


def _random() -> "Searcher":
    from ray.tune.search import Searcher

    class RandomSearch(Searcher):
        """Tune's own random search is no `Searcher`, and so cannot be asked for one sample."""

        def set_search_properties(
            self, metric: str | None, mode: str | None, config: dict, **spec: Any
        ) -> bool:
            self._space, self._generator = config, np.random.default_rng(_SEED)
            self._tried: set[str] = set()
            return True

        def suggest(self, trial_id: str) -> dict[str, Any]:
            """Among few choices, a sample comes twice only once the others have come."""
            for _ in range(_REDRAWS):
                sample = {name: own.sample(random_state=self._generator) for name, own in self._space.items()}
                if repr(sample) not in self._tried:
                    break
            self._tried.add(repr(sample))
            return sample

        def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
            pass

    return RandomSearch()
