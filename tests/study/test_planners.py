"""Searches through Tune's own searchers, with a formula in place of training."""

import math
import random
import subprocess
import sys
from typing import ClassVar

import pytest
from ray.tune.search import ConcurrencyLimiter, Searcher

from raysweep import RaysweepError, load_results, plan
from raysweep.scoring import Counts
from raysweep.store import Store
from raysweep.store.curves import load_curves
from raysweep.store.status import read_status
from raysweep.study.search import TUNING_SEED
from raysweep.tuning.searchers import start_planner
from tests.store.sweeps import made_up_result
from tests.study.test_planning import write_corpus

SPACE = {
    "data": "demo",
    "k": [1, 3],
    "seeds": [0],
    "train": {"lr": {"loguniform": [1e-5, 1e-1]}, "max_steps": 500},
    "tune": {"samples": 7, "concurrent": 3, "subsets": 2},
}
ALGORITHMS = pytest.mark.parametrize("algorithm", ["random", "optuna"])


def tuned(algorithm="random", **overrides):
    return plan(SPACE, overrides={"tune.algorithm": algorithm, **overrides})


def miss(lr, k):
    """The best rate is 1e-4 at k = 1, and 1e-2 at k = 3."""
    return abs(math.log10(lr) - (k - 5))


def train(trial):
    wrong = round(1000 * miss(trial.train.lr, trial.k))
    dev = dict.fromkeys((*trial.subset, *trial.zero_shot), Counts(10_000, 5000, 10_000 - wrong))
    return made_up_result(trial).model_copy(update={"dev": dev})


def drive(planned, store, search_alg=None, kill_after=None, fails=lambda trial: False, order=0, train=train):
    """As `run` does, with trials ending in a shuffled order. Returns the last plan and what was trained."""
    trained, running, shuffle = [], [], random.Random(order).shuffle
    with store.lock():
        store.write_plan(planned)
        planner = start_planner(planned, store, search_alg)
        while running := running + planner.ask():
            shuffle(running)
            trial = running.pop()
            if store.read_result(trial.id) is None and not fails(trial):
                if len(trained) == kill_after:
                    break
                trained.append(trial)
                store.write_result(train(trial), None)
            result = store.read_result(trial.id)
            planner.tell(trial, result and result.dev)
    return planner.plan, trained


def choices(planned):
    return [(search.k, search.samples, search.chosen) for search in planned.searches]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "sweep")


@ALGORITHMS
def test_each_k_runs_its_design_under_its_own_best_sample(store, algorithm):
    planned = tuned(algorithm)
    assert (planned.trials, planned.tuning_count, len(planned.expected)) == ((), 2 * 7 * 2, 28 + 8)
    ended, trained = drive(planned, store)
    assert len(trained) == len(ended.trials) == len(ended.expected) == read_status(store).done == 36

    best = {
        s.k: min((sample["lr"] for sample in s.samples), key=lambda lr, s=s: miss(lr, s.k))
        for s in ended.searches
    }
    assert best[1] < best[3]
    assert store.read_plan().designs["default"].chosen == {k: {"lr": lr} for k, lr in best.items()}
    for k, lr in best.items():
        plain = plan(SPACE, overrides={"k": k, "train.lr": lr, "tune": None})
        assert [trial for _, trial in ended.entries if trial.k == k] == list(plain.trials)

    table, everything = load_results(store), load_results(store, tuning=True)
    assert set(table.seed) == {0} and not table.tuning.any() and table.trial.nunique() == 8
    assert set(everything.seed[everything.tuning]) == {TUNING_SEED} and everything.trial.nunique() == 36
    assert [load_curves(store, tuning=tuning).trial.nunique() for tuning in (False, True)] == [8, 36]
    assert sum(map(ended.keeps_weights, ended.trials)) == 8


@ALGORITHMS
@pytest.mark.parametrize("kill_after", [0, 5, 13, 30])
def test_a_killed_search_ends_as_an_unbroken_one_and_reruns_nothing(store, tmp_path, algorithm, kill_after):
    unbroken, _ = drive(tuned(algorithm), Store(tmp_path / "unbroken"), order=1)
    _, before = drive(tuned(algorithm), store, kill_after=kill_after)
    status = read_status(store)
    assert (status.done, status.planned) == (kill_after, 36)
    resumed, after = drive(tuned(algorithm), store, order=2)
    assert choices(resumed) == choices(unbroken)
    assert len(before) + len(after) == 36


@ALGORITHMS
def test_samples_can_be_raised_and_lowered(store, algorithm):
    few, _ = drive(tuned(algorithm, **{"tune.samples": 4}), store)
    more, trained = drive(tuned(algorithm), store)
    assert [search.samples[:4] for search in more.searches] == [search.samples for search in few.searches]
    assert sum(trial.seed == TUNING_SEED for trial in trained) == 2 * 3 * 2
    again, trained = drive(tuned(algorithm, **{"tune.samples": 4}), store)
    assert choices(again) == choices(few) and not trained
    assert not drive(tuned(algorithm), store)[1]


@ALGORITHMS
def test_changing_the_test_gold_changes_no_choice(tmp_path, algorithm):
    def search(name, gold, test_correct):
        data = write_corpus(tmp_path / name, ["da", "de", "en", "nl"])
        for file in data.glob("*/test.norm"):
            file.write_text(f"u\t{gold}\nr\tare\n")

        def coarse(trial):  # samples tie on dev, so a tie-break that rested on ids or on test would show
            dev = dict.fromkeys(trial.subset, Counts(10, 5, 10 - round(miss(trial.train.lr, trial.k) / 2)))
            test = dict.fromkeys(trial.subset, Counts(100, 50, test_correct(trial)))
            return made_up_result(trial).model_copy(update={"dev": dev, "test": test})

        planned = tuned(algorithm, data=str(data))
        return drive(planned, Store(tmp_path / f"{name}-sweep"), train=coarse)[0]

    one = search("one", "you", lambda trial: round(20 * miss(trial.train.lr, trial.k)))
    other = search("other", "yøu", lambda trial: 100 - round(20 * miss(trial.train.lr, trial.k)))
    assert not {trial.id for trial in one.trials} & {trial.id for trial in other.trials}
    assert choices(one) == choices(other)
    assert [(t.subset, t.stream, t.train) for t in one.trials] == [
        (t.subset, t.stream, t.train) for t in other.trials
    ]


@pytest.mark.parametrize(("algorithm", "wave"), [("random", 16), ("optuna", 8)])
def test_every_k_starts_a_whole_wave_at_once(store, algorithm, wave):
    planner = start_planner(plan({**SPACE, "k": None, "tune": {"algorithm": algorithm}}), store)
    assert len(planner.ask()) == wave * (3 + 3 + 3 + 1)
    assert planner.ask() == []


@pytest.mark.parametrize("task", ["normalization", "g2p"])
def test_optuna_moves_towards_the_better_scores_whichever_way_the_metric_points(store, tmp_path, task):
    (tmp_path / "data").mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / "data" / f"fre_{split}.tsv").write_text("chat\tcat\n")
    planned = tuned(
        "optuna",
        data=str(tmp_path / "data"),
        task=task,
        columns={"raw": 1, "gold": 2},
        k=1,
        tune={"samples": 32, "concurrent": 8},
    )
    (search,) = drive(planned, store)[0].searches
    misses = [miss(sample["lr"], 1) for sample in search.samples]
    assert sum(misses[-8:]) < sum(misses[:8]) / 2
    assert miss(search.chosen["lr"], 1) == pytest.approx(min(misses), abs=1e-3)


def test_a_target_alone_judges_a_sample_and_zero_shot_is_scored_only_in_the_design(store):
    def partners_disagree(trial):
        result = train(trial)
        dev = {code: Counts(10_000, 5000, 10_000 - c.correct) for code, c in result.dev.items()}
        return result.model_copy(update={"dev": dev | {"synth-b": result.dev["synth-b"]}})

    ended, _ = drive(tuned(k=3, target="synth-b", score="all"), store, train=partners_disagree)
    (search,) = ended.searches
    assert search.chosen == min(search.samples, key=lambda sample: miss(sample["lr"], 3))
    assert not any(trial.zero_shot for trial in search.tried) and all(
        trial.zero_shot for trial in search.final
    )


def test_a_sample_with_a_failed_run_loses_and_a_search_without_any_other_chooses_nothing(store, tmp_path):
    best = drive(tuned(k=1), Store(tmp_path / "unbroken"))[0].searches[0]
    doomed = next(trial for trial in best.tried if trial.train.lr == best.chosen["lr"])
    ended, _ = drive(tuned(), store, fails=lambda trial: trial == doomed or trial.k == 3)
    assert ended.searches[0].chosen not in (None, best.chosen)
    assert ended.searches[1].chosen is None and {trial.k for _, trial in ended.entries} == {1}
    assert drive(tuned(), store)[0].searches[0].chosen == best.chosen


def test_a_random_search_tries_each_choice_before_it_repeats_one(store):
    rates = [1e-4, 1e-3, 1e-2]
    ended, _ = drive(tuned(k=1, **{"train.lr": {"choice": rates}, "tune.samples": 3}), store)
    assert sorted(sample["lr"] for sample in ended.searches[0].samples) == rates


def test_arms_and_samples_that_are_equal_share_their_runs(store):
    planned = tuned(
        k=1,
        arms={"a": {}, "b": {}, "plain": {"train": {"lr": 1e-4}}},
        **{"train.lr": {"choice": [1e-4, 1e-3]}},
    )
    ended, trained = drive(planned, store)
    assert len(trained) == 2 * 2 + 4
    assert [arm for arm, _ in ended.entries] == ["a"] * 4 + ["b"] * 4 + ["plain"] * 4


class Forgetful(Searcher):
    """Never suggests the same twice, as a searcher without a seed."""

    suggested = 0
    told: ClassVar[list] = []

    def set_search_properties(self, metric, mode, config, **spec):
        self._metric, self._mode = metric, mode
        return True

    def suggest(self, trial_id):
        Forgetful.suggested += 1
        return {"lr": 1e-5 * Forgetful.suggested}

    def on_trial_complete(self, trial_id, result=None, error=False):
        if not error:
            self.add_evaluated_point(result["config"], result["dev_err"])

    def add_evaluated_point(self, parameters, value, **rest):
        self.told.append((parameters["lr"], value))


def test_a_users_searcher_resumes_though_it_does_not_repeat_itself(store):
    _, before = drive(tuned(k=1), store, Forgetful, kill_after=8)
    Forgetful.told.clear()
    ended, after = drive(tuned(k=1), store, Forgetful)
    assert {trial.id for trial in before} < {trial.id for trial in ended.trials}
    assert len(before) + len(after) == 7 * 2 + 4
    rates = [sample["lr"] for sample in ended.searches[0].samples]
    assert Forgetful.told == [(lr, pytest.approx(1 - miss(lr, 1) / 5, abs=1e-3)) for lr in rates]


def test_two_searchers_in_one_wrapper_share_no_samples(store):
    class Constant(Forgetful):
        def suggest(self, trial_id):
            return {"lr": 0.05}

    drive(tuned(k=1), store, lambda: ConcurrencyLimiter(Forgetful(), 2))
    ended, _ = drive(tuned(k=1), store, lambda: ConcurrencyLimiter(Constant(), 2))
    assert ended.searches[0].chosen == {"lr": 0.05}


def test_a_searcher_may_ask_to_wait(store):
    ended, _ = drive(tuned(k=1), store, lambda: ConcurrencyLimiter(Forgetful(), 2))
    assert len(ended.searches[0].samples) == 7


@pytest.mark.parametrize(
    ("suggestion", "message"),
    [
        ({"rate": 1}, "the keys to tune are lr"),
        ({"lr": -1}, "cannot run. lr: should be greater"),
        ({"lr": 0.5}, "lr = 0.5, outside"),
        (Searcher.FINISHED, "suggests nothing"),
    ],
)
def test_a_searcher_that_suggests_nonsense_is_named(store, suggestion, message):
    class Nonsense(Forgetful):
        def suggest(self, trial_id):
            return suggestion

    with pytest.raises(RaysweepError, match=message):
        drive(tuned(), store, Nonsense)
    assert not store.ids_in("searches")


def test_search_alg_is_never_ignored(store):
    with pytest.raises(RaysweepError, match="nothing to search"):
        start_planner(plan("demo"), store, Forgetful)
    with pytest.raises(RaysweepError, match="a function that returns a fresh Searcher"):
        start_planner(tuned(), store, Forgetful())


def test_a_finished_search_is_replayed_without_ray(store):
    drive(tuned("optuna"), store)
    script = f"""
import sys, raysweep
from raysweep.tuning.searchers import Store, start_planner
store = Store(sys.argv[1])
planner = start_planner(raysweep.plan({SPACE}, overrides=["tune.algorithm=optuna"]), store)
while trials := planner.ask():
    for trial in trials:
        planner.tell(trial, store.read_result(trial.id).dev)
print(len(planner.plan.entries), "ray" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, store.location]) == b"8 False\n"


def test_a_search_is_counted_whole_though_its_range_ends_at_another_arms_value():
    arms = {"a": {}, "plain": {"train": {"lr": 0.1}}, "narrow": {"train": {"lr": {"uniform": [0.01, 0.1]}}}}
    assert len(tuned(arms=arms).expected) == 36 + 8 + 36
    assert len(tuned(arms={"a": {}, "same": {}}).expected) == 36
