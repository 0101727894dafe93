import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from raysweep import RaysweepError, plan
from raysweep.cli import app
from raysweep.study.reading import read_space
from raysweep.study.trial import Trial

LANGUAGES = read_space("all-languages")[1].languages


def write_corpus(folder, codes, gold="you"):
    for code in codes:
        (folder / code).mkdir(parents=True, exist_ok=True)
        for split in ("train", "dev", "test"):
            (folder / code / f"{split}.norm").write_text(f"u\t{gold}\n{code}\t{code}\n\n")
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), LANGUAGES)


def ids(planned):
    return {trial.id for trial in planned.trials}


def demo(**keys):
    return plan({"data": "demo", **keys})


def test_paper_has_two_paired_arms_of_408(data):
    paper = plan("paper", data=data)
    growing, fixed = ([t for arm, t in paper.entries if arm == name] for name in ("growing", "fixed"))
    assert len(paper.trials) == 816
    assert Counter(trial.k for trial in growing) == {**dict.fromkeys(range(1, 12), 36), 12: 12}
    assert fixed == [trial.model_copy(update={"budget": 20000}) for trial in growing]
    assert [trial.stream for trial in fixed] == [trial.stream for trial in growing]
    assert len({trial.stream for trial in growing}) == 408
    assert ids(plan("paper", data=data, overrides=["arms=growing"])) == {trial.id for trial in growing}


def test_exhaustive_has_every_subset(data):
    trials = plan("exhaustive", data=data).trials
    assert len(trials) == len({trial.subset for trial in trials}) == 4095


def test_all_languages_has_seventeen(data):
    assert {trial.k for trial in plan("all-languages", data=data).trials} == set(range(1, 18))


def test_controls_share_the_papers_trials_and_give_each_share_of_a_budget_an_arm(data):
    controls = plan("controls", data=data)
    assert {t.id for arm, t in controls.entries if arm in ("plain", "fixed")} < ids(plan("paper", data=data))
    alone = {t.budget for arm, t in controls.entries if arm.startswith("alone") and t.k == 1}
    assert alone == {budget // k for budget in (20000, 5000) for k in controls.space.k}


def test_each_grid_point_is_an_arm():
    arms = {"a": {"model": {"layers": 1}}, "b": {"budget": [None, 500], "model": {"width": 8}, "k": [1]}}
    planned = demo(model={"width": [32, 64], "layers": 2}, arms=arms, seeds=[7])
    assert [(arm.name, arm.budget, arm.model.width, arm.model.layers) for arm in planned.arms] == [
        ("a,width=32", None, 32, 1),
        ("a,width=64", None, 64, 1),
        ("b,budget=null", None, 8, 2),
        ("b,budget=500", 500, 8, 2),
    ]
    assert list(Counter(arm for arm, _ in planned.entries).values()) == [13, 13, 4, 4]


def test_an_arm_can_switch_a_shared_setting_off():
    planned = demo(
        budget=500, model={"adapter": 4}, arms={"off": {"budget": None, "model": {"adapter": None}}}
    )
    assert ids(planned) == ids(demo())


def test_seeds_can_be_added_anywhere_without_changing_the_others(data):
    def with_seeds(seeds):
        return ids(plan("paper", data=data, overrides={"seeds": seeds, "k": [3], "arms": "growing"}))

    assert with_seeds([1]) | with_seeds([0]) | with_seeds([42]) == with_seeds([42, 1, 0])


def test_ids_ignore_names_order_and_spelled_out_defaults():
    spelled = demo(
        languages=["synth-d", "synth-c", "synth-b", "synth-a"],
        model={"width": 128, "dropout": "0.10"},
        keep_weights=False,
        arms={"one": {}, "two": {}},
    )
    assert ids(spelled) == ids(demo())
    assert len(spelled.entries) == 2 * len(spelled.trials)


@pytest.mark.parametrize(
    "change", [{"budget": 900}, {"test_sample": 9}, {"model": {"language_tag": True}}, {"train": {"lr": 0.1}}]
)
def test_ids_follow_the_settings(change):
    assert not ids(demo(**change)) & ids(demo())


def test_ids_follow_a_trials_own_data_and_the_vocabulary_but_not_the_path(tmp_path):
    def by_subset(folder):
        return {trial.subset: trial.id for trial in plan({"seeds": [0]}, data=folder).trials}

    before = by_subset(write_corpus(tmp_path / "a", ["da", "en"]))
    assert by_subset(write_corpus(tmp_path / "b", ["da", "en"])) == before
    same_characters = by_subset(write_corpus(tmp_path / "b", ["en"], gold="yoou"))
    assert [subset for subset in before if before[subset] == same_characters[subset]] == [("da",)]
    assert not set(by_subset(write_corpus(tmp_path / "b", ["en"], gold="yøu")).values()) & set(
        before.values()
    )


def test_a_copy_with_other_settings_has_another_id():
    trial = Trial(subset=("en",), data="")
    assert trial.id != trial.model_copy(update={"seed": 1}).id


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"k": [5]}, "k goes up to 5, but the number of languages is 4"),
        ({"budget": [3, 100]}, "a budget of 3 tokens"),
        ({"model": {"width": [32, 30]}}, r"arm default,width=30: width \(30\) must be a multiple of heads"),
        ({"arms": {"a": {"budget": [9]}, "a,budget=9": {}}}, "two arms are named"),
    ],
)
def test_impossible_plans_are_refused(keys, message):
    with pytest.raises(RaysweepError, match=message):
        demo(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"languages": [f"l{i}" for i in range(200)], "subsets_per_k": "all"},
        {
            "train": {
                key: list(range(1, 200)) for key in ("max_steps", "eval_every", "patience", "batch_size")
            }
        },
    ],
)
def test_a_million_trials_are_refused_before_the_corpus_is_read(keys, tmp_path):
    with pytest.raises(RaysweepError, match="the limit is 1,000,000"):
        plan(keys, data=tmp_path / "missing")


def test_the_command_lists_trials_coverage_and_estimates(data):
    def run(*arguments):
        return CliRunner().invoke(app, ["plan", "paper", "--data", str(data), *arguments]).output

    record = json.loads(run("--json"))
    first = plan("paper", data=data).entries[0].trial
    assert record["trials"][0] == {
        **{"id": first.id, "arm": "growing", "k": 1, "subset": ["da"]},
        **{"seed": 0, "repeat": 0, "budget": None},
    }
    assert len(record["trials"]) == 816
    assert record["arms"]["fixed"]["coverage"][3]["per_language"] == [12, 12]
    assert record["estimates"]["steps"] == 816 * 8000
    without_weights = json.loads(run("--json", "--set", "keep_weights=false"))["estimates"]
    assert record["estimates"]["disk_bytes"] - without_weights["disk_bytes"] == 816 * 4 * record["parameters"]

    text = run("--set", "arms={'[/b]:smile:': {}}")
    assert all(part in text for part in ("408 trials", "[/b]:smile:", "Coverage", "H100", "Disk"))
