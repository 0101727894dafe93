"""Trial ids name what users have stored. Never change an id in this file."""

import hashlib

import pytest
from pydantic import create_model

from raysweep import plan
from raysweep.study.settings import ModelSettings, TrainSettings
from raysweep.study.trial import Trial

PLAIN = Trial(subset=("da", "en"), data="d")
NEWER_KEYS = [
    *(
        {"train": {key: 0.5}}
        for key in ("weight_decay", "label_smoothing", "language_temperature", "word_power", "augment")
    ),
    {"train": {"warmup": 1}},
    {"train": {"schedule": "linear"}},
    {"task": "g2p"},
    {"trainer": "lookup"},
    {"trainer": "Mine", "trainer_digest": "f:Mine"},
    {"trainer": "Mine", "trainer_digest": "f:Mine", "own": {"model": {"hidden": 8}}},
    {"target": "da"},
    {"zero_shot": ("nl",)},
]


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def test_the_ids_of_format_1():
    assert PLAIN.id == "d591ff549974048f"
    settings = {
        "model": {"dropout": 0, "adapter": 4, "language_tag": True},
        "train": {"lr": 1, "steps_per_language": 9000},
    }
    trial = Trial(subset=("da",), seed=1, repeat=2, budget=5, test_sample=7, data="d", **settings)
    assert trial.id == "41899c3b53ce5916"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], "3981b4a6cf4e148e"),
        (["seeds=0,1,12", "budget=[null,500]", "repeats=2", "subsets_per_k=2"], "bae4e01540e04d8f"),
        (["target=synth-b", "subsets_per_k=2", "score=all"], "3ee37e8ab54035c4"),
        (["trainer=lookup"], "eb96ca30804d2e97"),
    ],
)
def test_the_trials_of_whole_plans(overrides, expected):
    assert digest([(arm, trial.id) for arm, trial in plan("demo", overrides=overrides).entries]) == expected


def test_the_ids_of_format_2():
    ids = [PLAIN.model_copy(update=keys).id for keys in NEWER_KEYS]
    assert len({PLAIN.id, *ids}) == len(ids) + 1
    assert digest(ids) == "089681df1b2a40c8"


def test_a_later_setting_changes_an_id_only_off_its_default():
    train = create_model("Train", __base__=TrainSettings, momentum=(float, 0.9))
    model = create_model("Model", __base__=ModelSettings, norm=(str, "pre"))
    later = create_model(
        "Later", __base__=Trial, train=(train, train()), model=(model, model()), beam=(int, 1)
    )
    assert later(subset=("da", "en"), data="d").id == PLAIN.id
    for keys in ({"train": {"momentum": 0}}, {"model": {"norm": "post"}}, {"beam": 5}):
        assert later(subset=("da", "en"), data="d", **keys).id != PLAIN.id
