import pytest

from raysweep.data.formats import read_file
from raysweep.data.loading import load_corpus
from raysweep.data.sentence import all_pairs
from raysweep.errors import RaysweepError
from tests.data.command import raysweep, raysweep_json
from tests.data.savers import norm, norm_text, put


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


def test_a_sample_too_small_to_split_is_counted_with_a_warning(tmp_path):
    put(tmp_path / "en/train.norm", "some\tsomething\nthing\n")
    audit = raysweep_json("data", "check", tmp_path)
    assert audit["languages"]["en"]["train_changed"] == 2
    assert "too few" in audit["warnings"][0]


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
