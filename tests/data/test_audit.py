import json
import re
from contextlib import nullcontext

import pytest

from raysweep.audit import check
from raysweep.data.formats import read_file
from raysweep.data.loading import load_corpus
from raysweep.data.sentence import all_pairs
from raysweep.errors import RaysweepError
from raysweep.study.planning import plan
from raysweep.study.space import MAX_LANGUAGES
from tests.data.command import raysweep, raysweep_json
from tests.data.savers import norm, norm_text, put, records


@pytest.fixture
def corpus(tmp_path):
    leaked = [("u", "you"), ("ok", "ok")]
    put(tmp_path / "de/train.norm", norm_text([leaked, [("u", "you"), ("o" * 33, "o")]]))
    put(tmp_path / "de/dev.norm", norm_text([[("ok", "ok")]]))
    put(tmp_path / "de/test.norm", norm_text([leaked, [("ö", "o"), ("k", "ök")]]))
    put(tmp_path / "de/dev_v2.norm", "a\ta\n")
    put(tmp_path / "[bold]/train.norm", norm_text([[("u", "you")]] * 20))
    return tmp_path


def test_the_audit_counts_what_is_planted(corpus):
    audit = raysweep_json("data", "check", corpus)
    german, other = audit["languages"]["de"], audit["languages"]["[bold]"]
    assert (german["train_tokens"], german["train_changed"], german["test"]) == (4, 3, "official")
    assert german["splits"]["train"]["too_long"] == 1
    assert german["splits"]["test"] == {
        "origin": "all of test",
        "sentences": 2,
        "tokens": 4,
        "changed": 3,
        "too_long": 0,
        "too_long_words": [],
        "outside_vocabulary": 2,
        "shared_sentences": 1,
    }
    assert german["lookup_err"] == {"dev": None, "test": 1 / 3}
    assert (other["train_tokens"], other["splits"]["train"]["tokens"]) == (20, 16)
    assert (other["test"], other["paper"]) == ("held-out", None)


def test_the_printed_audit_says_what_needs_attention(corpus):
    printed = raysweep("data", "check", corpus)
    assert "de: no word of the dev split is changed, so it has no ERR" in printed
    assert "dev_v2.norm is not used" in printed
    assert "4 (15,006)" in printed
    assert "the test is held-out: [bold]" in printed
    assert printed.count("[bold]") >= 3


def test_a_language_without_training_data_fails_the_check(corpus):
    put(corpus / "it/dev.norm", "a\tb\n")
    with pytest.raises(RaysweepError, match="no training split for it\\."):
        raysweep("data", "check", corpus)


@pytest.mark.parametrize(
    ("files", "accepted"),
    [
        ({"train.norm": "some\tsomething\nthing\n"}, False),
        ({"train.norm": "u\tyou\n" * 3}, True),
        ({"train.norm": "u\tyou\n" * 3, "dev.norm": "u\tyou\n"}, False),
        ({"train.norm": "u\tyou\n", "dev.norm": "u\tyou\n" * 2}, True),
        ({"train.norm": "u\n" * 9}, False),
        ({"en_small.train": "u\tyou\n" * 9, "en_large.train": "u\tyou\n" * 19}, False),
    ],
)
def test_the_check_passes_just_what_plan_accepts(files, accepted, tmp_path):
    for name, content in files.items():
        put(tmp_path / "en" / name, content)
    errors = check(tmp_path)["errors"]
    assert bool(errors) != accepted
    with nullcontext() if accepted else pytest.raises(RaysweepError, match=re.escape(errors[0])):
        assert plan({"seeds": [0]}, data=tmp_path).trials


def test_more_languages_than_a_sweep_takes_fail_the_check(tmp_path):
    rows = (f"u,you,l{number}\n" * 3 for number in range(MAX_LANGUAGES + 1))
    put(tmp_path / "train.csv", "raw,norm,lang\n" + "".join(rows))
    assert "--languages" in check(tmp_path)["errors"][0]
    assert not check(tmp_path, ["l1", "l2"])["errors"]


def test_an_inserted_word_is_left_out_and_counted_in_every_format(tmp_path):
    split = [[("u", "you"), ("", ","), ("r", "are")]] * 10 + [[("", "!")]]
    put(tmp_path / "aa/train.norm", norm_text(split))
    put(tmp_path / "bb/train.tsv", "raw\tnorm\n" + norm_text(split))
    put(tmp_path / "cc/train.json", json.dumps(records(split)))
    put(tmp_path / "dd/train.norm", norm_text([[("u", "you"), ("r", "are")]] * 10))
    files = [language["files"]["train"] for language in check(tmp_path)["languages"].values()]
    assert [(file["tokens"], file["inserted"]) for file in files] == [(20, 11)] * 3 + [(20, 0)]
    assert len({language.digest for language in load_corpus(tmp_path).languages.values()}) == 1


def test_gold_that_was_lowercased_alone_is_pointed_out(corpus):
    put(corpus / "en/train.norm", norm_text([[("RT", "rt"), ("Bob", "bob")]] * 20))
    warnings = raysweep_json("data", "check", corpus)["warnings"]
    assert [warning[:3] for warning in warnings if "is lowercased" in warning] == ["en:"]


def test_the_demo_is_labelled_synthetic():
    assert "synthetic" in raysweep("data", "check", "demo")


def test_split_writes_what_trials_use_and_labels_a_held_out_test(tmp_path):
    norm(tmp_path / "corpus")
    raysweep("data", "split", tmp_path / "corpus", "--to", tmp_path / "splits")
    languages = load_corpus(tmp_path / "corpus").languages
    for name, split in [
        ("en/test.norm", languages["en"].test),
        ("no/test.held-out.norm", languages["no"].test),
    ]:
        assert list(all_pairs(read_file(tmp_path / "splits" / name))) == [
            split.pairs[i] for i in split.tokens
        ]
    with pytest.raises(RaysweepError, match="already holds"):
        raysweep("data", "split", "demo", "--to", tmp_path / "corpus")
