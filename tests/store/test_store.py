import json
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from raysweep import load_results, plan
from raysweep.store import Store, StoreError
from raysweep.store.changes import plan_changes
from raysweep.store.records import Failure
from raysweep.store.status import read_status
from tests.store.sweeps import fill, made_up_result, small_plan
from tests.study.test_planning import write_corpus

PLAN = small_plan()
TRIAL = PLAN.trials[0]


def tear(store, name):
    data = store.read_file(name)
    store.write_file(name, data[: len(data) // 2])


def weights_name(store):
    (name,) = (name for name in store.files.entries("weights") if name.startswith(TRIAL.id))
    return f"weights/{name}"


def test_a_result_replaces_its_checkpoint(store):
    assert (
        store.read_result(TRIAL.id) is store.read_checkpoint(TRIAL.id) is store.read_weights(TRIAL.id) is None
    )
    store.write_checkpoint(TRIAL.id, b"state")
    assert store.read_checkpoint(TRIAL.id) == b"state"
    store.write_result(made_up_result(TRIAL), b"weights")

    elsewhere = pickle.loads(pickle.dumps(store))
    assert elsewhere.read_result(TRIAL.id) == made_up_result(TRIAL)
    assert elsewhere.read_weights(TRIAL.id) == b"weights"
    assert elsewhere.read_checkpoint(TRIAL.id) is None
    assert elsewhere.finished() == {TRIAL.id}


def test_the_first_result_stands(store):
    store.write_result(made_up_result(TRIAL, correct=91), b"first")
    store.write_result(made_up_result(TRIAL, correct=99), b"second")
    assert store.read_result(TRIAL.id) == made_up_result(TRIAL, correct=91)
    assert store.read_weights(TRIAL.id) == b"first"


def test_engines_that_race_leave_a_result_with_its_own_weights(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: store.write_result(made_up_result(TRIAL, n), bytes([n]) * n), range(90, 98)))
    correct = store.read_result(TRIAL.id).dev[TRIAL.subset[0]].correct
    assert store.read_weights(TRIAL.id) == bytes([correct]) * correct


@pytest.mark.parametrize("torn", ["result", "weights"])
def test_a_torn_trial_counts_as_missing_and_can_be_written_again(store, torn):
    fill(store, PLAN, 2)
    tear(store, f"results/{TRIAL.id}.json" if torn == "result" else weights_name(store))
    assert store.read_result(TRIAL.id) is None
    assert store.finished() == set(load_results(store).trial) == {PLAN.trials[1].id}
    assert not store.folder or read_status(store).done == 1

    store.write_result(made_up_result(TRIAL), b"weights")
    assert store.read_weights(TRIAL.id) == b"weights"
    assert read_status(store).done == 2


def test_a_torn_checkpoint_counts_as_missing(store):
    store.write_checkpoint(TRIAL.id, bytes(range(100)))
    tear(store, f"checkpoints/{TRIAL.id}.bin")
    assert store.read_checkpoint(TRIAL.id) is None


def test_deleted_weights_leave_the_result_and_altered_ones_are_never_returned(disk):
    fill(disk, PLAN, 1)
    disk.write_file(weights_name(disk), b"weighty")
    with pytest.raises(StoreError, match=f"damaged. Delete results/{TRIAL.id}.json"):
        disk.read_weights(TRIAL.id)
    shutil.rmtree(disk.folder / "weights")
    assert disk.read_weights(TRIAL.id) is None
    assert disk.finished() == {TRIAL.id}


def test_torn_bookkeeping_is_named_and_the_next_run_mends_it(disk):
    fill(disk, PLAN)
    digest = PLAN.corpus.languages["synth-a"].digest
    for name in (f"corpus/{digest}.json.gz", "plan.json"):
        tear(disk, name)
        with pytest.raises(StoreError, match=f"{name} is missing or damaged"):
            disk.read_corpus()
    tear(disk, "raysweep.json")
    fill(disk, PLAN, 0)
    assert read_status(disk).done == 14
    assert disk.read_corpus().languages["synth-a"].digest == digest


def test_the_corpus_comes_back_as_it_was(store):
    fill(store, PLAN, 0)
    corpus = store.read_corpus()
    assert corpus.vocabulary == PLAN.corpus.vocabulary
    for code, language in PLAN.corpus.languages.items():
        assert corpus.languages[code].digest == language.digest
        assert corpus.languages[code].train.pairs == language.train.pairs
        assert corpus.languages[code].test_source == language.test_source


@pytest.mark.parametrize("change", ["train.lr=0.01", "languages=synth-a,synth-b,synth-d"])
def test_other_settings_or_data_neither_mix_with_old_results_nor_delete_them(disk, change):
    fill(disk, PLAN)
    before = load_results(disk)
    changed = small_plan(change)
    fill(disk, changed, 1)
    assert set(load_results(disk).trial) == {changed.trials[0].id}
    assert (read_status(disk).done, read_status(disk).earlier_results) == (1, 14)

    fill(disk, PLAN, 0)
    assert load_results(disk).equals(before)
    assert disk.read_weights(TRIAL.id) == b"weights"


def test_a_moved_folder_is_the_same_sweep(disk, tmp_path):
    fill(disk, PLAN, 5)
    before = load_results(disk)
    moved = Store(disk.folder.rename(tmp_path / "mövéd here"))
    assert load_results(moved).equals(before)
    assert load_results(moved.folder.as_uri()).equals(before)
    assert moved.read_weights(TRIAL.id) == b"weights"


def test_failures_last_until_a_result_or_the_next_run(store):
    fill(store, PLAN, 0)
    for trial in PLAN.trials[:2]:
        store.write_failure(Failure(trial=trial, cause="the loss is NaN"))
    store.write_result(made_up_result(TRIAL), None)
    assert store.failures() == {PLAN.trials[1].id: Failure(trial=PLAN.trials[1], cause="the loss is NaN")}
    fill(store, PLAN, 0)
    assert store.failures() == {}


def test_the_next_run_removes_what_a_kill_left_but_keeps_live_checkpoints(disk):
    fill(disk, PLAN, 1)
    disk.write_checkpoint(TRIAL.id, b"outlived by its result")
    disk.write_checkpoint(PLAN.trials[1].id, b"needed")
    (disk.folder / "checkpoints" / ".half.bin.0.partial").write_bytes(b"half")
    (disk.folder / ".plan.json.0.partial").write_bytes(b"half")
    fill(disk, PLAN, 0)
    assert not list(disk.folder.glob("*.partial"))
    assert list(disk.files.entries("checkpoints")) == [f"{PLAN.trials[1].id}.bin"]


@pytest.mark.parametrize("name", ["thesis.tex", "results/mine.csv", "raysweep.json", "plan.json"])
def test_a_place_with_other_files_is_left_untouched(store, name):
    store.write_file(name, b'{"mine": 1}')
    with pytest.raises(StoreError, match="not a sweep, and not empty"), store.lock():
        pass
    assert list(store.files.entries("")) == [name.partition("/")[0]]
    assert store.read_file(name) == b'{"mine": 1}'


def test_hidden_files_do_not_make_a_folder_foreign(disk):
    disk.write_file(".gitkeep", b"")
    fill(disk, PLAN, 1)
    assert disk.finished() == {TRIAL.id}


def test_reading_where_there_is_no_sweep_says_so_and_creates_nothing(store):
    with pytest.raises(StoreError, match="there is no sweep at"):
        read_status(store)
    assert store.files.entries("") == {}


def test_a_file_is_no_sweep(tmp_path):
    (tmp_path / "results.parquet").touch()
    with pytest.raises(StoreError, match="is a file, but a sweep is a folder"):
        load_results(tmp_path / "results.parquet")


def edit(store, name, change):
    record = json.loads(store.read_file(name))
    change(record)
    store.write_file(name, json.dumps(record).encode())
    return store.read_file(name)


def test_a_result_with_keys_of_a_later_release_is_read_and_stands(disk):
    def add_keys(file):
        file["result"]["energy"] = file["result"]["trial"]["train"]["momentum"] = 0
        file["result"]["dev"][TRIAL.subset[0]]["edits"] = 0

    fill(disk, PLAN, 1)
    later = edit(disk, f"results/{TRIAL.id}.json", add_keys)
    edit(disk, "plan.json", lambda plan: plan.update(budget_hours=2))
    assert disk.read_result(TRIAL.id) == made_up_result(TRIAL)
    assert set(load_results(disk).trial) == {TRIAL.id}
    disk.write_result(made_up_result(TRIAL, correct=99), b"other")
    assert disk.read_file(f"results/{TRIAL.id}.json") == later


@pytest.mark.parametrize("setting", [{"schedule": "cyclic"}, {"lr": 0.5}], ids=["new value", "other id"])
def test_a_whole_result_that_cannot_be_read_is_never_taken_for_a_torn_one(disk, setting):
    fill(disk, PLAN, 1)
    later = edit(
        disk, f"results/{TRIAL.id}.json", lambda file: file["result"]["trial"]["train"].update(setting)
    )
    for use in (
        disk.finished,
        lambda: load_results(disk),
        lambda: disk.write_result(made_up_result(TRIAL), None),
    ):
        with pytest.raises(StoreError, match=f"{TRIAL.id}.json is whole.*Upgrade raysweep"):
            use()
    assert disk.read_file(f"results/{TRIAL.id}.json") == later


def test_a_corpus_that_is_read_differently_is_named_with_what_it_costs(disk):
    assert plan_changes(disk, PLAN) == []
    other = small_plan("languages=synth-a,synth-b,synth-d")
    fill(disk, PLAN, 0)
    assert plan_changes(disk, other) == []  # nothing is lost yet
    fill(disk, PLAN, 3)
    assert plan_changes(disk, PLAN) == plan_changes(disk, small_plan("seeds=0,1,2,3")) == []
    for change in ("train.lr=0.1", "k=3"):
        assert re.search(
            "have changed in arm growing.*leave the table", *plan_changes(disk, small_plan(change))
        )
    assert re.search("now has synth-d; it no longer has synth-c.*lose 3 of", *plan_changes(disk, other))


@pytest.mark.parametrize(
    ("text", "change"), [("u\tyoou\nda\tda\n", "words or splits"), ("u\tyou\n\nda\tda\n", "sentence breaks")]
)
def test_a_language_whose_text_differs_is_named(disk, tmp_path, text, change):
    space = {"data": write_corpus(tmp_path / "corpus", ["da", "en"]), "seeds": [0], "trainer": "lookup"}
    fill(disk, plan(space))
    (space["data"] / "da" / "train.norm").write_text(text)
    assert re.search(f"it has other {change} in da\\..*lose 2 of", *plan_changes(disk, plan(space)))


def test_an_arm_with_results_that_is_gone_is_named_once(disk):
    fill(disk, small_plan("arms.small={budget: 300}", "arms.renamed={}"))
    (notice,) = plan_changes(disk, small_plan("arms=growing"))
    assert "lacks small, and so" in notice  # of `fixed` the plan speaks, and `renamed` loses nothing


def test_the_plan_keeps_how_each_arm_came_about_and_what_was_left_out(disk):
    fill(disk, small_plan("arms=fixed", "model.width=[32]", "target=synth-a", "subsets=[[synth-a]]"), 0)
    record = disk.read_plan()
    design = record.designs["fixed,width=32"]
    assert (design.named, design.point, design.target, design.listed) == (
        "fixed",
        {"width": 32},
        "synth-a",
        True,
    )
    assert record.left_out == ("growing",) and "leaves out growing" in record.left_out_notice


def test_a_grid_of_format_1_is_read_from_its_arms_names(disk):
    fill(disk, small_plan("arms={a: {}, 'a,b': {budget: [null, 600]}}", "model.language_tag=[true]"), 0)
    designs = disk.read_plan().designs
    edit(disk, "plan.json", lambda plan: plan.pop("designs"))
    assert disk.read_plan().designs == designs


def test_a_newer_format_is_neither_read_nor_written(disk):
    fill(disk, PLAN, 1)
    disk.write_file("raysweep.json", json.dumps({"format": 3}).encode())
    with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
        load_results(disk)
    with pytest.raises(StoreError, match="format 3"):
        fill(disk, PLAN)
    assert json.loads(disk.read_file("raysweep.json")) == {"format": 3}
