import hashlib
import os
from pathlib import Path

import pytest

from raysweep.audit import check
from raysweep.data.folders import SPLITS
from raysweep.data.formats import read_file
from raysweep.data.loading import load_corpus, read_releases
from raysweep.data.paper import PUBLISHED, WITHOUT_DEV
from tests.data.savers import put

DATA = Path(os.environ.get("RAYSWEEP_TEST_DATA", ""))
pytestmark = pytest.mark.skipif("RAYSWEEP_TEST_DATA" not in os.environ, reason="needs RAYSWEEP_TEST_DATA")


@pytest.fixture(scope="module")
def audit():
    found = check(DATA / "multilexnorm")
    assert [warning[:26] for warning in found["warnings"] + found["errors"]] == ["id: the gold is lowercased"]
    return found["languages"]


def test_the_lookup_baseline_has_its_known_values(audit):
    known = {
        "de": 0.3024,
        "en": 0.6193,
        "hr": 0.3636,
        "iden": 0.6291,
        "nl": 0.2983,
        "sl": 0.5462,
        "sr": 0.4423,
    }
    assert {code: round(audit[code]["lookup_err"]["dev"], 4) for code in known} == known
    assert round(audit["en"]["lookup_err"]["test"], 4) == 0.6493


def test_the_counts_are_the_papers(audit):
    assert len(audit) == 17
    for code, published in PUBLISHED.items():
        ours = audit[code]
        changed = round(100 * ours["train_changed"] / ours["train_tokens"], 1)
        assert (ours["train_tokens"], ours["files"]["test"]["tokens"], changed) == published
        assert ("dev" not in ours["files"]) == (code in WITHOUT_DEV)
    assert [code for code in audit if audit[code]["test"] == "official"] == ["en"]


def test_turkish_keeps_its_merges():
    sentences = read_file(DATA / "multilexnorm/tr/train.norm")
    assert sum(not gold for sentence in sentences for _, gold in sentence.pairs) == 109


def test_hugging_faces_copy_has_the_same_dev_words_and_a_masked_test():
    saved = read_releases(DATA / "hf-saved").languages
    assert all("test" in release.masked and "test" not in release.gold for release in saved.values())
    with_dev = {code for code, release in saved.items() if "dev" in release.gold}
    assert len(with_dev) == 12
    for code in with_dev - {"ko"}:  # the two releases hold different Korean sentences
        plain = read_file(DATA / "multilexnorm" / code / "dev.norm")
        assert [s.pairs for s in saved[code].gold["dev"]] == [s.pairs for s in plain]


def test_english_as_a_bare_tsv_is_the_same_corpus(tmp_path):
    for name in ("train", "dev", "test"):
        put(
            tmp_path / f"en/{name}.tsv", b"raw\tnorm\n" + (DATA / f"multilexnorm/en/{name}.norm").read_bytes()
        )
    theirs, plain = (load_corpus(root, ["en"]).languages["en"] for root in (tmp_path, DATA / "multilexnorm"))
    assert theirs.digest == plain.digest


def test_multilexnorm_keeps_its_digests_since_trial_ids_depend_on_them():
    corpus = load_corpus(DATA / "multilexnorm")
    digests = "".join(code + language.digest for code, language in corpus.languages.items())
    assert (
        hashlib.md5((digests + corpus.vocabulary.digest).encode()).hexdigest().startswith("2e0a7a21622eb302")
    )


@pytest.mark.parametrize(
    ("folder", "task", "languages", "count", "sizes"),
    [
        ("g2p-2020", "g2p", None, 15, {"jpn": (3600, 450, 450), "vie": (3600, 450, 450)}),
        ("inflection-2022", "inflection", ["ang_small", "tur"], 2, {"ang": (700, 866, 1969)}),
        ("inflection-2023", "inflection", None, 1, {"fra": (10_000, 1000, 1000)}),
        (
            "histnorm",
            "normalization",
            None,
            3,
            {"icelandic": (52_440, 6443, 6384), "spanish-ps16": (6715, 787, 847)},
        ),
    ],
)
def test_other_corpora_load_as_published(folder, task, languages, count, sizes):
    found = load_corpus(DATA / folder, languages, task=task).languages
    assert len(found) == count
    assert {language.test_source for language in found.values()} == {"official"}
    assert {code: tuple(len(getattr(found[code], name)) for name in SPLITS) for code in sizes} == sizes
