import json

import pytest

from raysweep.data.comparison import score
from raysweep.data.loading import load_corpus
from raysweep.data.reading import Reader
from tests.data.savers import put

TWEET = {"tid": "1", "input": ["RT", "@Bob", "U", "Rock"], "output": ["rt", "@bob", "you", "rock"]}


def edits(language):
    return [pair for pair in language.train.pairs if pair[0] != pair[1]]


def test_wnut_2015s_lowercased_gold_makes_no_capital_an_edit_and_that_is_said(tmp_path):
    put(tmp_path / "train_data.json", json.dumps([TWEET] * 10))
    put(tmp_path / "test_truth.json", json.dumps([TWEET]))
    put(tmp_path / "test_data.json", json.dumps([{"tid": "1", "input": TWEET["input"]}]))
    corpus = load_corpus(tmp_path)
    assert corpus.languages["en"].test_source == "official"
    assert edits(corpus.languages["en"]) == [("u", "you")]
    assert [notice[:29] for notice in corpus.notices] == ["en: both sides are lowercased"]


def test_each_language_is_judged_on_all_of_its_own_gold(tmp_path):
    def rows(code, raw, gold, count):
        return [{"input": [raw], "output": [gold], "lang": code}] * count

    train = rows("aa", "LOL", "lol", 300) + rows("bb", "NEIN", "nein", 300) + rows("cc", "JA", "ja", 300)
    put(tmp_path / "train.json", json.dumps(train + rows("bb", "haus", "Haus", 1)))
    put(tmp_path / "dev.json", json.dumps(rows("cc", "huis", "Huis", 2)))
    corpus = load_corpus(tmp_path)
    assert [edits(language)[:1] for language in corpus.languages.values()] == [
        [],
        [("NEIN", "nein")],
        [("JA", "ja")],
    ]
    assert [notice[:3] for notice in corpus.notices] == ["aa:"]


@pytest.mark.parametrize(
    "record",
    [
        {"raw": ["NEIN"], "norm": ["nein"]},
        {"input": ["NEIN"], "norm": ["nein"]},
        {"tid": "1", "input": ["NEIN", "Bob"], "output": ["nein", "Bob"]},
    ],
)
def test_other_corpora_keep_their_case(record, tmp_path):
    put(tmp_path / "de/train.json", json.dumps([record] * 10))
    assert edits(load_corpus(tmp_path).languages["de"]) == [("NEIN", "nein")]


def test_wnuts_masked_file_is_lowercased_like_its_gold_and_names_no_language(tmp_path):
    path = put(tmp_path / "xx/test_data.json", json.dumps([{"tid": "1", "input": ["RT", "U"]}]))
    reader = Reader(purpose="input")
    assert [(s.words, s.language, s.named) for s in reader.split(path)] == [(["rt", "u"], None, "xx")]
    assert "lowercased" in reader.notices[0]


def test_the_gold_alone_decides_whether_predictions_are_lowercased(tmp_path):
    cased = {"input": TWEET["input"], "output": ["RT", "@Bob", "you", "Rock"]}
    wnut, other = put(tmp_path / "a.json", json.dumps([TWEET])), put(tmp_path / "b.json", json.dumps([cased]))
    assert score(wnut, other)["accuracy"] == 1
    assert score(other, wnut)["accuracy"] == 1 / 4
