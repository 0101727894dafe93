import numpy as np
import pytest

from raysweep import RaysweepError
from raysweep.study.reading import read_space

SPACE = (
    "languages: [da, en]\nseeds: [0]\ntrain: {lr: 3.0e-4}\narms:\n  growing: {}\n  fixed: {budget: 20000}\n"
)


def alias_bomb(form):
    """Some 500 bytes that stand for a billion values."""
    lines = [f"a{n}: &a{n} " + form.format(",".join([f"*a{n - 1}"] * 10)) for n in range(1, 10)]
    return "\n".join(["a0: &a0 {x: y}", *lines])


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_space(path, overrides).space

    return read


@pytest.mark.parametrize(
    "saved",
    [
        SPACE.encode("utf-8-sig"),
        SPACE.encode("utf-16"),
        SPACE.replace("\n", "\r\n"),
        SPACE.rstrip(),
        f"---\n# größer\n{SPACE}\n\n",
        SPACE.replace("3.0e-4", "3e-4").replace("20000", "20_000"),
        SPACE.replace("[da, en]", "da, en"),
    ],
)
def test_files_as_people_save_them(read, saved):
    assert read(saved) == read(SPACE)


def test_codes_and_names_stay_text_and_switches_stay_switches(read):
    space = read(
        "languages: [no, on, nan, 007]\nmodel: {language_tag: yes}\nkeep_weights: no\narms: {1e3:, off:}"
    )
    assert space.languages == ["no", "on", "nan", "007"]
    assert list(space.arms) == ["1e3", "off"]
    assert (space.model.language_tag, space.keep_weights) == (True, False)
    assert read(SPACE, "languages=[no, sv]").languages == ["no", "sv"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: [0]", "unknown key `seed`. Did you mean `seeds`"),
        ("model: {widht: 64}", "`model.widht`. Did you mean `width`"),
        ("lr: 0.1", "Did you mean `lr` under `train:`"),
        ("train: {learning_rate: 0.1}", "Did you mean `lr`"),
        ("arms: {a: {train: {max_step: 1}}}", "`arms.a.train.max_step`. Did you mean `max_steps`"),
        ("arms: {a: {languages: [en]}}", "all arms share `languages`"),
        ("zzz: 1", "The keys here are k, "),
        ("seeds: [0]\nk: [1]\nseeds: [1]", "line 3: the key `seeds` is given twice"),
        ("arms:\n  a: {}\n  a: {budget: 9}", "line 3: the key `a` is given twice"),
        ("seeds: [0, 1, 0]", "seeds: 0 is listed twice"),
        ("languages: [tr, tur]", "languages: tr is listed twice"),
        ("seeds: 3", "seeds: should be a list in brackets"),
        ("seeds: []", "seeds: should not be empty"),
        ("budget: []", "budget: should not be empty"),
        ("k: [0]", "k: should be greater than or equal to 1"),
        ("subsets_per_k: every", "subsets_per_k: should be a count from 1, or all"),
        ("budget: 20.000", "line 1: 20.000 could be 20 or 20000"),
        ("budget: 20,000", "budget: should be a valid integer, not '20,000'"),
        ("trainer: a.py:A\ntrain: {max_steps: 10,000}", "line 2: the comma splits 10,000 in two"),
        ("trainer: a.py:A\nmodel: {dropout: 0,1}", "the comma splits 0,1 in two"),
        ("budget: [None, 500]", "budget: YAML writes none as null"),
        ("model: {adapter: none}", "model.adapter: YAML writes none as null"),
        ("k: !!timestamp one", "does not fit its tag"),
        ("model: {width: [64, wide]}", "model.width: should be a valid integer, not 'wide'"),
        ("model: {dropout: 1.5}", "model.dropout: should be less than 1"),
        ("train: {lr: nan}", "train.lr: should be a finite number"),
        ("model: 64", "model: should hold `key: value` pairs"),
        ("model:\n\twidth: 64", "line 2.*spaces, not tabs"),
        ("data:\xa0demo\nseeds: [0]", "line 2.*no-break spaces"),
        ("arms:\n  \xa0\xa0a: {}", "line 2.*no-break spaces"),
        ("```yaml\nk: 1\n```", "line 1.*Markdown fence"),
        ("data:", "data: has no value"),
        ("k: [1, 2\nseeds: [0]", "line 2"),
        ("k: !!python/tuple [1]", "line 1"),
        ("k: !!int one", "mine.yaml"),
        ("# only a comment", "is empty"),
        ("u\tyou\n", "mine.yaml"),
        ("# größer\nk: [1]".encode("cp1252"), "not UTF-8"),
        ("k: " + "[" * 5000, "nested too deeply"),
        (alias_bomb("[{}]"), "over 1,000,000 characters"),
        (alias_bomb("{{<<: [{}]}}"), "over 1,000,000 characters"),
        ("k: &loop [*loop]", "over 1,000,000 characters"),
        ("#" * 1_000_001, "at most 1,000,000 bytes"),
        (f"train: {{max_steps: {10**19}}}", "train.max_steps: should be less than"),
        (f"train: {{patience: [1, {10**19}]}}", "train.patience: should be less than"),
        ('arms: {"a\\e[2J": {}}', r"^[^\x1b]*arms: 'a\\x1b\[2J' has a control character"),
        ('languages: ["d\\na"]', "has a control character"),
        ("task: tagging", "task: should be one of normalization, g2p, inflection"),
        ("trainer: lstm", "trainer: should be transformer, lookup, FILE.py:Class"),
        ("trainer: a.py:lookup", "the name of a built-in trainer"),
        ("arms: {a: {task: g2p}}", "all arms share `task`"),
        ("train: {schedule: linaer}", "train.schedule: should be 'constant', 'linear'"),
        ("subsets: [da, nl]", "subsets: should be a list of lists"),
        ("subsets: [[da, nl], [nl, da]]", r"da\+nl is listed twice"),
        ("subsets: [[da]]\nk: 1", "`subsets` stands instead of `k`"),
        ("tune: {num_samples: 4}", "Did you mean `samples`"),
        ("train: {lr: {log_uniform: [1, 2]}}", "train.lr: should be a value, a list, or one of uniform"),
        ("train: {lr: {loguniform: [0.1, 0.01]}}", "lower number first"),
        ("train: {lr: {loguniform: [0, 1]}}", "above 0"),
        ("train: {lr: {uniform: 1}}", "two numbers in brackets"),
        ("train: {lr: {uniform: [low, 1]}}", "train.lr: should be a valid number"),
        ("train: {warmup: {uniform: [0, 400]}}", "whole number, so tune it with randint"),
        ("model: {dropout: {uniform: [0, 1]}}", "model.dropout: should be less than 1"),
        ("model: {width: {choice: []}}", "choice takes a list"),
        ("budget: {randint: [10, 20]}", "budget: only a key under model or train can be tuned"),
        ("trainer: lookup\nmodel: {hidden: 3}", "unknown key `model.hidden`"),
        ("model: {hidden: 3}\narms: {a: {trainer: a.py:A}, b: {}}", "unknown key `model.hidden`"),
        ("trainer: a.py:A\nmodel: {a b: 3}", "'a b' cannot be a key"),
        ("trainer: a.py:A\nmodel: {a: {b: {uniform: [0, 1]}}}", "model.a: a range must be the whole value"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(RaysweepError, match=message):
        read(text)


def test_set_changes_one_key_and_leaves_its_neighbours(read):
    space = read(SPACE, "train.max_steps=100", "train={patience: 5}", "arms.fixed.budget=[5, 6]", "k=2")
    assert space.train.model_dump(exclude_unset=True) == {"lr": 3e-4, "max_steps": 100, "patience": 5}
    assert (space.arms["fixed"].budget, space.k) == ([5, 6], [2])


def test_lists_of_sizes_and_seeds_need_no_brackets(read):
    space = read(SPACE, "k=1,2", "seeds=3, 4")
    assert (space.k, space.seeds) == ([1, 2], [3, 4])


def test_set_picks_arms(read):
    assert list(read(SPACE, "arms=fixed").arms) == ["fixed"]
    assert read(SPACE, "arms=[fixed]").arms["fixed"].budget == 20000
    assert list(read(SPACE, "arms=fixed,growing").arms) == ["fixed", "growing"]
    assert list(read(SPACE, "arms.new={budget: 9}").arms) == ["growing", "fixed", "new"]


def test_set_changes_only_the_given_keys_of_an_arm(read):
    fixed = read(SPACE, "arms.fixed.train.lr=0.1", "arms.fixed={seeds: [7], train: {warmup: 5}}").arms[
        "fixed"
    ]
    assert (fixed.budget, fixed.seeds, fixed.train.given) == (20000, [7], {"lr": 0.1, "warmup": 5})


def test_set_adds_an_arm_beside_the_default_one(read):
    assert list(read("seeds: [0]", "arms.small={budget: 5000}").arms) == ["default", "small"]


def test_the_arms_that_set_drops_are_recorded():
    assert read_space("paper", ["arms=growing"]).left_out == ("fixed",)
    assert read_space("paper", ["arms={new: {}}"]).left_out == ("growing", "fixed")
    assert read_space("paper", ["arms=growing", "arms.fixed={}"]).left_out == ()
    assert read_space("paper", ["arms=fixed,growing"]).left_out == ()
    with pytest.raises(RaysweepError, match="at once, as in --set arms=growing,fixed"):
        read_space("paper", ["arms=growing", "arms=fixed"])


def test_set_swaps_drawn_subsets_for_listed_ones_and_one_range_for_another(read):
    space = read("k: [1]\nsubsets_per_k: 2", "subsets=[[da]]")
    assert (space.k, space.subsets_per_k, space.subsets) == (None, None, [["da"]])
    assert read("subsets: [[da]]", "k=all").subsets is None
    assert read("train: {lr: {choice: [1]}}", "train.lr.uniform=[1, 2]").train.lr == {"uniform": [1, 2]}


def test_a_trainers_own_keys_are_typed_as_in_json(read):
    values = "a: 64, b: '64', c: 3e-4, d: .5, e: true, f: no, g: 007, h: null, i: {j: [1, x]}, k: [[1, 2]]"
    given = read(f"trainer: a.py:A\nmodel: {{{values}}}").model.given
    assert repr(given) == repr(
        {"a": 64, "b": "64", "c": 3e-4, "d": 0.5, "e": True, "f": "no", "g": "007", "h": None}
        | {"i": {"j": [1, "x"]}, "k": [[1, 2]]}
    )


def test_columns_are_names_or_numbers(read):
    assert read("columns: {raw: 2, gold: formal, lang: '3'}").columns == {
        "raw": 2,
        "gold": "formal",
        "lang": "3",
    }


def test_tunes_samplers_are_ranges_and_never_grids():
    from ray import tune

    space = read_space(
        {
            "model": {"width": tune.choice([32, 64]), "layers": tune.randint(1, 4)},
            "train": {"lr": tune.loguniform(1e-4, 1e-2), "batch_size": tune.grid_search([8, 16])},
        },
        {"model.dropout": tune.uniform(0, 0.5), "seeds": range(2), "train.warmup": np.arange(2)},
    ).space
    assert space.ranges == {
        **{"width": {"choice": [32, 64]}, "layers": {"randint": [1, 4]}},
        **{"dropout": {"uniform": [0, 0.5]}, "lr": {"loguniform": [1e-4, 1e-2]}},
    }
    assert (space.axes, space.seeds) == ({"batch_size": [8, 16], "warmup": [0, 1]}, [0, 1])
    for key in ("budget", "seeds", "k"):
        with pytest.raises(RaysweepError, match=f"{key}: only a key under model or train can be tuned"):
            read_space({key: tune.choice([1, 2])})
    with pytest.raises(RaysweepError, match=r"train\.lr: of Tune's samplers, only"):
        read_space({"train": {"lr": tune.quniform(0.1, 0.5, 0.1)}})
    with pytest.raises(RaysweepError, match=r"model\.x\.a: a grid must be the whole value"):
        read_space({"trainer": "mine.py:Mine", "model": {"x": {"a": tune.grid_search([1, 2])}}})


def test_set_on_an_alias_changes_one_arm(read):
    arms = read("arms: {a: &base {budget: 5}, b: *base, c: {<<: *base, k: 1}}", "arms.b.budget=6").arms
    assert [arm.budget for arm in arms.values()] == [5, 6, 5]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seeds", "write KEY=VALUE"),
        ("budget=", "write KEY=VALUE"),
        ("max_steps=5", r"with --set.*\(train.max_steps\)"),
        ("arms=fixd", "no arm `fixd`. Did you mean fixed"),
        ("arms.fixd.budget=5", "no arm `fixd`"),
        ("seeds.a=5", "`seeds` has no keys"),
        ("k=[1", r"--set k=\[1"),
    ],
)
def test_mistakes_in_set_are_named(read, override, message):
    with pytest.raises(RaysweepError, match=message):
        read(SPACE, override)


def test_data_is_relative_to_the_file_unless_it_is_set(read, tmp_path):
    assert read("data: corpus").data == str(tmp_path / "corpus")
    assert read("data: ./demo").data == str(tmp_path / "demo")
    assert read("data: demo").data == "demo"
    assert read("data: ~no-such-user/corpus").data == str(tmp_path / "~no-such-user/corpus")
    assert read("data: MultiLexNorm").data == "multilexnorm"
    (tmp_path / "MultiLexNorm").mkdir()
    assert read("data: MultiLexNorm").data == str(tmp_path / "MultiLexNorm")
    assert read("data: corpus", "data=other: one").data == "other: one"


def test_an_unknown_name_suggests_a_built_in_one():
    with pytest.raises(RaysweepError, match="Did you mean paper"):
        read_space("papr")
