"""The tasks whose files hold an item a line: g2p and inflection."""

import csv
import io
import json

import pytest

from raysweep.data.comparison import score
from raysweep.data.loading import load_corpus
from raysweep.data.reading import Reader
from raysweep.data.writing import write_items
from raysweep.errors import RaysweepError
from raysweep.tasks import get_task
from tests.data.command import raysweep, raysweep_json
from tests.data.savers import put

SPOKEN = [("word", "w ɝ d"), ("an khang", "ʔ aː n x aː ŋ"), ("NA", "n a"), ("가", "k a̠")]
INFLECTED = [("word", "words", "N;PL"), ("input", "input", "V;COND;NOM(1,PL)"), ("DJ", "DJ", "N;SG")]
PAIRS = tuple((f"{lemma}\t{tags}", form) for lemma, form, tags in INFLECTED)


def lines(rows, order=(0, 1, 2)):
    return "".join("\t".join(row[i] for i in order if i < len(row)) + "\n" for row in rows)


def as_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("{split}/jpn_{split}.tsv", "jpn"),
        ("high/eng_us_{split}.tsv", "eng_us"),
        ("kor_{split}.tsv", "kor"),
        ("tur/{split}.tsv", "tur"),
    ],
)
def test_g2p_files_keep_their_own_codes(name, code, tmp_path):
    for split in ("train", "dev", "test"):
        put(tmp_path / name.format(split=split), lines(SPOKEN))
    corpus = load_corpus(tmp_path, task="g2p")
    assert {own: language.test.pairs for own, language in corpus.languages.items()} == {code: tuple(SPOKEN)}
    assert not corpus.notices


def test_either_spelling_chooses_a_language(tmp_path):
    put(tmp_path / "jpn_train.tsv", lines(SPOKEN))
    put(tmp_path / "ko_train.tsv", lines(SPOKEN))
    assert list(load_corpus(tmp_path, ["ja", "kor"], task="g2p").languages) == ["jpn", "ko"]


@pytest.mark.parametrize(
    ("names", "code", "order"),
    [
        ("ang_small.train ang.dev ang.gold ang.test", "ang", (0, 1, 2)),
        ("fra.trn fra.dev fra.tst fra.covered.tst", "fra", (0, 2, 1)),
        ("tibetic/bod.trn tibetic/bod.dev GOLD-TEST/bod.tst tibetic/bod.tst", "bod", (0, 1, 2)),
        (
            "old-irish-train-high old-irish-dev old-irish-uncovered-test old-irish-covered-test",
            "old-irish",
            (0, 1, 2),
        ),
    ],
)
def test_inflection_files_load_as_published_and_masked_ones_are_never_gold(names, code, order, tmp_path):
    train, dev, gold, masked = (tmp_path / name for name in names.split())
    for path in (train, dev, gold):
        put(path, lines(INFLECTED, order))
    put(masked, lines(INFLECTED, (0, 2)))
    language = load_corpus(tmp_path, task="inflection").languages[code]
    assert (language.train.pairs, language.test.pairs, language.test_source) == (PAIRS, PAIRS, "official")
    with pytest.raises(RaysweepError, match="is masked"):
        score(masked, gold, task="inflection")
    gold.unlink()
    for columns in (None, dict(zip(("raw", "gold", "features"), (i + 1 for i in order), strict=True))):
        assert (
            load_corpus(tmp_path, task="inflection", columns=columns).languages[code].test_source
            == "held-out"
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.csv", as_csv(INFLECTED)),
        ("train.csv", as_csv(INFLECTED, delimiter=";")),
        ("train.csv", as_csv([("My words",), ("Lemma", "Form", "Tags"), *INFLECTED])),
        ("train.csv", as_csv([(0, 1, 2), *INFLECTED])),
        ("train.tsv", as_csv(INFLECTED, delimiter="\t", quoting=csv.QUOTE_ALL)),
        ("train.txt", "\ufeff\n" + lines(INFLECTED).replace("\n", "\t\r\n\r\n")),
        ("train.json", json.dumps([{"lemma": a, "form": b, "tags": c.split(";")} for a, b, c in INFLECTED])),
    ],
)
def test_a_word_list_is_the_same_however_it_is_saved(name, content, tmp_path):
    sentences = Reader(get_task("inflection")).split(put(tmp_path / name, content))
    assert tuple(pair for sentence in sentences for pair in sentence.pairs) == PAIRS


def test_languages_chooses_between_training_sets(tmp_path):
    for name, count in [("ang_small", 10), ("ang_large", 30), ("ara_small", 20)]:
        put(tmp_path / f"{name}.train", lines(INFLECTED[:1] * count))

    def sizes(*languages):
        corpus = load_corpus(tmp_path, languages or None, task="inflection")
        return {code: len(language.train) for code, language in corpus.languages.items()}

    assert sizes("ang_small", "ara") == {"ang": 8, "ara": 16}
    assert sizes("ang_large", "ara_small") == {"ang": 24, "ara": 16}
    assert sizes("ara") == {"ara": 16}
    for languages, cause in [
        ((), "ang_small and ang_large.*--set languages=ang_small,ara "),
        (("ang",), "several training sets"),
        (("ang_small", "ang_large"), "two training sets"),
        (("ara_large",), "no large training set"),
    ]:
        with pytest.raises(RaysweepError, match=cause):
            sizes(*languages)
    audit = raysweep_json("data", "check", tmp_path, "--task", "inflection", "--languages", "ang_large")
    assert audit["languages"]["ang"]["train_tokens"] == 30


@pytest.mark.parametrize(
    ("task", "content", "columns", "cause"),
    [
        ("inflection", "cat\tpl\tcats\n", None, "line 1.*--columns raw=1,features=2,gold=3"),
        ("inflection", "cat\tN;PL\tcats\n", {"gold": 2, "features": 3}, "line 1.*Swap"),
        ("inflection", lines(INFLECTED) + "dog\tdogs\n", None, "line 4: the tags are missing"),
        ("inflection", "cat\n", None, "no column of tags"),
        ("g2p", lines(SPOKEN) + "cat\n", None, "line 5: this word has no gold"),
        ("g2p", lines(SPOKEN) + "\tk a t\n", None, "line 5: the word is missing"),
        ("g2p", lines(INFLECTED), None, "3 columns, and g2p has 2.*gold=2"),
        ("g2p", "word\ttranscription\n" + lines(SPOKEN), None, "line 1.*--columns gold=transcription"),
        ("g2p", "Spelling\tIPA\n" + lines(SPOKEN), None, "line 1.*--columns raw=Spelling"),
        ("inflection", "lemma\tinflected\tmsd\n" + lines(INFLECTED), None, "features=NAME,gold=NAME"),
        ("g2p", "Word\tIPA transcription\n" + lines(SPOKEN), None, "line 1.*--columns gold=NAME"),
        ("inflection", "form\tforms\tN\n", None, "line 1.*--columns raw=1,gold=2,features=3"),
        ("g2p", lines(SPOKEN) + "cat\tk a\tt\n", None, "line 5: there are 3 columns"),
        ("inflection", "form\ttags\ncats\tN;PL\n", None, "no column named 'raw'"),
        ("inflection", 'lemma,form,tags\n"a\tb",c,N;PL\n', None, "line 2: a word holds no tab"),
        ("g2p", lines(SPOKEN), {"raw": 7}, "2 column"),
        ("normalization", lines(SPOKEN), None, "--task g2p"),
    ],
)
def test_unclear_word_lists_are_refused_with_the_remedy(task, content, columns, cause, tmp_path):
    put(tmp_path / "xx_train.tsv", content)
    with pytest.raises(RaysweepError, match=cause):
        load_corpus(tmp_path, task=task, columns=columns)


def test_the_audit_shows_words_of_more_than_63_symbols(tmp_path):
    long = [("a" * 63, "a " * 63), ("b" * 64, "b"), ("가" * 32, "k"), ("c", "tʃ " * 64)]
    put(tmp_path / "kor_train.tsv", lines(SPOKEN))
    put(tmp_path / "kor_test.tsv", lines(long))
    audit = raysweep_json("data", "check", tmp_path, "--task", "g2p")["languages"]["kor"]
    assert audit["splits"]["test"]["too_long_words"] == ["b" * 64, "가" * 32, "c"]
    assert (audit["lookup_err"], audit["paper"]) == ({}, None)
    printed = raysweep("data", "check", tmp_path, "--task", "g2p")
    assert "3 word(s) of the test split have more than 63 symbols" in printed and "ERR" not in printed


def test_split_writes_word_lists_that_read_back(tmp_path):
    put(tmp_path / "corpus/fra.trn", lines(INFLECTED * 4, (0, 2, 1)))
    raysweep("data", "split", tmp_path / "corpus", "--task", "inflection", "--to", tmp_path / "splits")
    written = Reader(get_task("inflection")).split(tmp_path / "splits/fra/train.tsv")
    train = load_corpus(tmp_path / "corpus", task="inflection").languages["fra"].train
    assert tuple(tuple(sentence.pairs) for sentence in written) == train.sentences


@pytest.mark.parametrize("first", [0, 1], ids=["word", "gold, as the official scorer takes it"])
def test_g2p_scores_are_wer_and_per(first, tmp_path):
    rows = [("abcd", "a b c d", "d"), ("cha", "tʃ a", "t a"), ("o", "o", "o"), ("ee", "e  e", "")]
    files = (
        put(tmp_path / "gold.tsv", lines(rows, (0, 1))),
        put(tmp_path / "pred.tsv", lines(rows, (first, 2))),
    )
    scores = raysweep_json("score", *files, "--task", "g2p")
    assert (scores["accuracy"], scores["wer"], scores["per"]) == (1 / 4, 3 / 4, (3 + 1 + 2) / 9)
    assert "err" not in scores and "WER:         75.00" in raysweep("score", *files, "--task", "g2p")
    with pytest.raises(RaysweepError, match="line 1: found the raw word"):
        score(files[0], put(files[1], lines(rows[::-1], (first, 2))), task="g2p")


def test_wer_is_averaged_over_languages(tmp_path):
    put(tmp_path / "test/jpn_test.tsv", lines(SPOKEN))
    put(tmp_path / "test/kor_test.tsv", "a\ta\n")
    scores = score(tmp_path / "test", put(tmp_path / "pred.tsv", lines(SPOKEN) + "a\tb\n"), task="g2p")
    assert (scores["wer"], scores["mean_wer"], list(scores["languages"])) == (1 / 5, 1 / 2, ["jpn", "kor"])


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_inflection_predictions_may_have_either_order(order, tmp_path):
    gold = put(tmp_path / "eng.gold", lines(INFLECTED))
    predictions = put(tmp_path / "eng.out", lines([("word", "word", "N;PL"), *INFLECTED[1:]], order))
    assert score(gold, predictions, task="inflection")["accuracy"] == 2 / 3


@pytest.mark.parametrize(
    ("task", "rows", "masked", "columns"),
    [
        ("g2p", SPOKEN, (0,), None),
        ("inflection", INFLECTED, (0, 2), None),
        ("inflection", [("a", "as", "pl"), ("b", "bs", "pl")], (0, 2), {"raw": 1, "gold": 2, "features": 3}),
    ],
)
def test_what_is_written_for_masked_input_scores_against_its_gold(task, rows, masked, columns, tmp_path):
    items = Reader(get_task(task), columns, "input").split(put(tmp_path / "xx.test", lines(rows, masked)))
    answers = [[""], *([row[1]] for row in rows[1:])]
    with (tmp_path / "pred.tsv").open("wb") as stream:
        write_items(zip(items, answers, strict=True), stream, get_task(task))
    scores = score(put(tmp_path / "xx.gold", lines(rows)), tmp_path / "pred.tsv", task=task, columns=columns)
    assert (scores["tokens"], scores["correct"]) == (len(rows), len(rows) - 1)


def test_empty_predictions_are_wrong_but_a_masked_file_has_none(tmp_path):
    gold = put(tmp_path / "gold.tsv", "a\ta\n" * 300)
    assert score(gold, put(tmp_path / "pred.tsv", "a\t\n" * 300), task="g2p")["wer"] == 1
    assert score(gold, put(tmp_path / "pred.tsv", "a\t\n" * 299 + "a\ta\n"), task="g2p")["correct"] == 1
    with pytest.raises(RaysweepError, match="holds no predictions"):
        score(gold, put(tmp_path / "pred.tsv", "a\n" * 300), task="g2p")


def test_phones_with_no_spaces_between_them_are_pointed_out(tmp_path):
    put(tmp_path / "eng_train.tsv", "w ɝ d z\twords\n" * 9)
    assert "'words' is read as one symbol" in load_corpus(tmp_path, task="g2p").notices[0]
    assert not load_corpus(tmp_path, task="g2p", columns={"raw": 2, "gold": 1}).notices


@pytest.mark.parametrize(
    ("content", "columns", "words"),
    [
        ("id,word\n1,cat\n", None, ["cat"]),
        (",word\n0,cat\n", None, ["cat"]),
        ("My list\nword\ncat\n", {"raw": "word"}, ["cat"]),
        ("an khang\n\nword\ncat\n", None, ["an khang", "word", "cat"]),
        ("word,w ɝ d\n", None, ["word"]),
        ("word,\ncat,k a t\n", None, ["word", "cat"]),
    ],
)
def test_every_line_of_input_is_an_item_unless_it_has_a_header(content, columns, words, tmp_path):
    items = Reader(get_task("g2p"), columns, "input").split(put(tmp_path / "words.csv", content))
    assert [word for item in items for word in item.words] == words
