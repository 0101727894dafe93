import json
import subprocess
import sys
from collections import Counter

import pytest
from typer.testing import CliRunner

from raysweep import RaysweepError, plan
from raysweep.cli import app
from raysweep.store import Store
from raysweep.store.changes import plan_changes
from raysweep.study.building import trained_on
from raysweep.study.coverage import coverage
from raysweep.study.reading import read_space
from raysweep.study.trial import Trial
from tests.store.sweeps import fill

LANGUAGES = read_space("all-languages").space.languages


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
        ({"target": "xx"}, "xx is not among the languages, which are synth-a"),
        ({"subsets": [["synth-a", "xx"]]}, "xx is not among the languages"),
        ({"subsets": [["synth-a"]], "target": "synth-b"}, "the subset synth-a lacks the target"),
        ({"train": {"lr": {"uniform": [1, 2]}}}, "lr is a range, so say how to search it"),
        ({"tune": {"samples": 2}}, "`tune` needs a range"),
        ({"arms": {"a": {"tune": {}}}}, "arm a: `tune` needs a range"),
        ({"model": {"width": {"randint": [8, 64]}}, "tune": {}}, r"width \(9\) must be a multiple"),
        ({"train": {"lr": {"uniform": [1, 2]}}, "tune": {}, "seeds": [10**9]}, "kept for tuning runs"),
        ({"train": {"lr": {"uniform": [1, 2]}}, "tune": {"samples": 10**6}}, "the limit is 1,000,000"),
        ({"languages": [f"l{i}" for i in range(300)], "k": [1]}, "300 languages, and the limit is 256"),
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


def test_too_many_languages_in_a_corpus_are_refused_unless_an_arm_uses_fewer(tmp_path):
    write_corpus(tmp_path, [f"l{i}" for i in range(257)])
    with pytest.raises(RaysweepError, match="257 languages, and the limit is 256"):
        plan({"k": "all"}, data=tmp_path)
    assert len(plan({"k": 1, "subsets_per_k": 5, "seeds": [0]}, data=tmp_path).trials) == 5


def test_k_all_is_the_one_subset_of_every_language():
    assert ids(demo(k="all")) == ids(demo(k=4))
    assert ids(demo(k=[1, "all"])) == ids(demo(k=[1, 4]))


def test_a_target_is_in_every_subset_and_its_partners_are_balanced(data):
    planned = plan("paper", data=data, overrides=["arms=growing", "target=dan", "subsets_per_k=null"])
    assert all("da" in trial.subset for trial in planned.trials)
    for k in range(2, 12):
        trials = [trial for trial in planned.trials if trial.k == k]
        assert {trial.target for trial in trials} == {"da"}
        partners = Counter(code for trial in trials for code in trial.subset if code != "da")
        assert len(partners) == 11 and set(partners.values()) == {3 * (k - 1)}
    assert coverage(planned)["growing"][2].per_language == (6, 6)
    alone = {trial.id for trial in planned.trials if trial.k == 1}
    assert len(alone) == 3 * 4  # with one subset to choose from, it is repeated
    assert len(alone & ids(plan("paper", data=data))) == 3


def test_listed_subsets_are_exactly_those_and_share_the_trials_of_drawn_ones():
    listed = [["synth-c", "synth-a"], ["synth-b"]]
    planned = demo(
        k=[3], seeds=[0], arms={"listed": {"subsets": listed}, "drawn": {"k": [1, 2], "subsets_per_k": "all"}}
    )
    trials = [trial for arm, trial in planned.entries if arm == "listed"]
    assert [trial.subset for trial in trials] == [("synth-b",), ("synth-a", "synth-c")]
    assert len(planned.trials) == 4 + 6


def test_zero_shot_languages_and_their_data_are_part_of_a_trial(tmp_path):
    def danish(score):
        (trial,) = plan({"subsets": [["da"]], "seeds": [0], "score": score}, data=tmp_path).trials
        return trial

    write_corpus(tmp_path, ["da", "en", "nl"])
    trained, everywhere = danish("trained"), danish("all")
    assert (trained.zero_shot, everywhere.zero_shot) == ((), ("en", "nl"))
    write_corpus(tmp_path, ["en"], gold="yoou")
    assert danish("trained").id == trained.id and danish("all").id != everywhere.id
    corpus = plan({}, data=tmp_path).corpus
    assert trained_on(trained, corpus) and not trained_on(everywhere, corpus)


def test_lookup_takes_one_step_and_no_setting():
    tuned = {"model": {"width": [32, 64]}, "train": {"max_steps": 9, "lr": {"uniform": [1, 2]}}, "tune": {}}
    planned = demo(**tuned, trainer="lookup")
    assert ids(planned) == ids(demo(trainer="lookup")) and len(planned.arms) == 1
    assert {(trial.trainer, trial.step_cap) for trial in planned.trials} == {("lookup", 1)}
    assert ids(demo(arms={"tuned": tuned}, trainer="lookup")) == ids(planned)


TRAINERS = """
from pathlib import Path
Path(__file__).with_name("imported").touch()
class One:
    train = predict = save = load = print
class Two(One):
    pass
"""


def test_own_trainers_get_their_own_keys_and_ids(tmp_path):
    (tmp_path / "mine.py").write_text(TRAINERS)
    space = tmp_path / "space.yaml"
    space.write_text(
        "data: demo\nk: all\nseeds: [0]\ntrainer: mine.py:One\n"
        "model: {width: 30, hidden: [8, 16], lr: 1}\ntrain: {beam: 2}\n"
        "arms: {one: {}, two: {trainer: mine.py:Two, model: {hidden: 8, lr: [1]}},"
        " built: {trainer: transformer, model: {width: 32}}}"
    )
    planned = plan(space)
    assert [arm.name for arm in planned.arms] == ["one,hidden=8", "one,hidden=16", "two,model.lr=1", "built"]
    one, _, two, built = planned.trials
    assert one.own == two.own == {"model": {"hidden": 8, "lr": 1}, "train": {"beam": 2}}
    assert (one.model.width, built.own, built.trainer_digest) == (30, None, None)
    assert [planned.trainers[trial.trainer_digest].name for trial in (one, two)] == ["One", "Two"]

    store = Store(tmp_path / "sweep")
    fill(store, planned)
    assert planned.notices == () and plan_changes(store, planned) == []
    (tmp_path / "mine.py").write_text(f"{TRAINERS}# edited")
    assert ids(plan(space)) & ids(planned) == {built.id}
    (notice,) = plan_changes(store, plan(space))
    assert "have changed in arm one, two, so" in notice


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("train.max_step=1", "write `max_steps` under `train:`"),
        ("train.steps=1", "write `max_steps` under `train:`"),
        ("model.patience=1", "write `patience` under `train:`"),
        ("train.budget=100", "write `budget` at the top level"),
        ("model.keep={log_uniform: [0.1, 1]}", "as a range, write `loguniform`"),
    ],
)
def test_a_slip_among_an_own_trainers_keys_is_pointed_out(setting, advice, tmp_path):
    (tmp_path / "mine.py").write_text(TRAINERS)
    (notice,) = plan({"data": "demo", "trainer": f"{tmp_path}/mine.py:One"}, overrides=[setting]).notices
    assert advice in notice


def test_opening_a_sweep_never_imports_its_trainer(tmp_path):
    (tmp_path / "mine.py").write_text(f"{TRAINERS}# {tmp_path}")
    fill(Store(tmp_path / "sweep"), demo(trainer=f"{tmp_path}/mine.py:One", k="all"))
    (tmp_path / "imported").unlink()
    script = (
        "import sys, raysweep, raysweep.store.curves as c, raysweep.store.status as s;"
        "o = s.Store(sys.argv[1]); s.read_status(o), o.read_corpus(), c.load_curves(o);"
        "print(*raysweep.load_results(o).trainer.unique())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "sweep"]) == b"One\n"
    assert not (tmp_path / "imported").exists()


def test_sentence_boundaries_count_only_for_trainers_that_see_them(tmp_path):
    def by_trainer():
        arms = {"transformer": {}, "lookup": {"trainer": "lookup"}}
        return {arm: trial.id for arm, trial in plan({"seeds": [0], "arms": arms}, data=tmp_path).entries}

    write_corpus(tmp_path, ["da"])
    before = by_trainer()
    (tmp_path / "da" / "test.norm").write_text("u\tyou\n\nda\tda\n\n")
    after = by_trainer()
    assert before["transformer"] == after["transformer"] and before["lookup"] != after["lookup"]


def test_a_plan_shows_in_one_line():
    planned = demo(k="all", seeds=[0], train={"max_steps": list(range(1, 200))})
    assert repr(planned).startswith("<Plan sweep: 199 trials, N = 4") and len(repr(planned)) < 200


def test_the_command_takes_a_task_and_columns_and_gives_notices(tmp_path):
    for split in ("train", "dev", "test"):
        (tmp_path / f"fre_{split}.tsv").write_text("ʃ a\tchat\n")
    options = ["--task", "g2p", "--columns", "raw=2,gold=1", "--set", "arms.b={}", "--set", "arms={c: {}}"]
    result = CliRunner().invoke(app, ["plan", "demo", "--data", str(tmp_path), "--json", *options])
    assert json.loads(result.stdout)["languages"] == ["fre"]
    assert "leaves out default, b" in result.stderr
    planned = plan("demo", data=tmp_path, task="g2p", columns={"raw": 2, "gold": 1})
    assert planned.corpus.languages["fre"].train.pairs == (("chat", "ʃ a"),)
    assert [trial["id"] for trial in json.loads(result.stdout)["trials"]] == [planned.trials[0].id]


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


def test_a_warmup_that_outlasts_the_run_is_pointed_out():
    assert plan("demo", overrides=["train.warmup=400"]).notices == ()
    assert "never reaches `lr`" in plan("demo", overrides=["train.warmup=401"]).notices[0]


def test_what_a_trainer_prints_as_it_is_imported_stays_out_of_the_json(tmp_path):
    (tmp_path / "chatty.py").write_text(f"print('hello')\n{TRAINERS}")
    done = CliRunner().invoke(app, ["plan", "demo", "--set", f"trainer={tmp_path}/chatty.py:One", "--json"])
    assert json.loads(done.stdout)["trials"] and "hello" in done.stderr
