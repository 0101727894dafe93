import random

import pytest

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.errors import RaysweepError
from raysweep.tasks import get_task

G2P, INFLECTION, NORMALIZATION = map(get_task, ("g2p", "inflection", "normalization"))


def vocabulary(task, *pairs):
    return Corpus({"xx": Language(*[Split.of(pairs)] * 3, "official")}, task).vocabulary


def test_a_phone_is_one_symbol_and_hangul_is_its_letters():
    words = vocabulary(G2P, G2P.pair("가감", " k a̠  ɡ a̠ m"))
    assert len(words.encode_source("감")) == 3 + 1
    assert len(words.encode_target("a̠ m")) == 2 + 1
    assert words.decode(words.encode_target("k a̠ m")) == "k a̠ m"


def test_hangul_forms_come_back_whole_and_tags_are_symbols():
    raw, gold = INFLECTION.pair("가다", "갔다", "V;PST;NOM(3,PL)")
    assert INFLECTION.source_symbols(raw)[4:] == ["[V]", "[PST]", "[NOM(]", "[3]", "[PL]"]
    words = vocabulary(INFLECTION, (raw, gold))
    assert len(words.encode_target(gold)) == 5 + 1
    assert words.decode(words.encode_target(gold)) == "갔다"


def test_a_joined_tag_is_read_if_training_had_its_parts():
    words = vocabulary(INFLECTION, ("a\tMASC", "a"), ("a\tFEM+NEUT", "a"))
    assert words.encode_source("a\tMASC+NEUT") == words.encode_source("a\tMASC;NEUT") is not None
    assert words.encode_source("a\tMASC+DUAL") is None


def test_arabic_marks_keep_the_order_that_the_file_has():
    form = "\u0628\u0651\u064e"  # NFC would put the shadda last
    raw, gold = INFLECTION.pair(form, form, "N")
    words = vocabulary(INFLECTION, (raw, gold))
    assert words.decode(words.encode_target(gold)) == form


@pytest.mark.parametrize(("task", "limit"), [(NORMALIZATION, 32), (G2P, 63), (INFLECTION, 63)])
def test_the_longest_word(task, limit):
    words = vocabulary(task, ("a", "a"))
    assert len(words.encode_source("a" * limit)) == words.positions == limit + 1
    assert words.encode_source("a" * (limit + 1)) is None


def test_g2p_counts_wrong_words_and_phones():
    figures = G2P.figures(["a b c d", "t͡ʃ a", "o"], ["d", "t͡ʃ a", "o"])
    assert figures == pytest.approx({"accuracy": 2 / 3, "wer": 1 / 3, "per": 3 / 7})


def test_normalization_adds_the_right_words_that_it_lacks():
    pairs = [("u", "you"), ("you", "you"), ("gonna", "going to"), ("x", "")]
    assert list(NORMALIZATION.augment(pairs, random.Random(0))) == [(2, ("going",) * 2), (2, ("to",) * 2)]


def test_invented_stems_keep_their_parents_ending_and_tags():
    pairs = [INFLECTION.pair(*row) for row in [("walk", "walked", "V;PST"), ("box", "boxes", "N;PL")]]
    made = list(INFLECTION.augment(pairs, random.Random(0)))
    assert len(set(made)) > 10
    for parent, (raw, gold) in made:
        lemma, tags = raw.split("\t")
        assert (lemma[-2:], gold, tags) == [("lk", f"{lemma}ed", "V;PST"), ("ox", f"{lemma}es", "N;PL")][
            parent
        ]


def test_an_unknown_task_lists_the_known():
    with pytest.raises(RaysweepError, match="normalization, g2p, inflection"):
        get_task("ner")
