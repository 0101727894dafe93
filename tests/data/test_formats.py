import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.data.formats import read_file, text
from raysweep.data.loading import load_corpus, read_releases
from raysweep.errors import RaysweepError
from raysweep.study.planning import plan
from tests.data.command import raysweep
from tests.data.savers import (
    CORPUS,
    SAVERS,
    TEXT_SAVERS,
    norm,
    norm_text,
    put,
    sentences,
    write_arrow,
)


def pairs_in(path):
    return [sentence.pairs for sentence in read_file(path)]


def assert_is_the_corpus(root):
    releases = read_releases(root).languages
    read = {
        code: {name: [s.pairs for s in split] for name, split in (release.masked | release.gold).items()}
        for code, release in releases.items()
    }
    assert read == CORPUS
    assert [code for code, release in releases.items() if "test" in release.gold] == ["en"]


@pytest.mark.parametrize("saver", SAVERS)
def test_every_format_gives_the_same_words_and_trial_ids(saver, tmp_path):
    SAVERS[saver](tmp_path / "theirs")
    norm(tmp_path / "plain")
    assert_is_the_corpus(tmp_path / "theirs")
    theirs, plain = (plan({"data": str(tmp_path / name), "seeds": [0]}) for name in ("theirs", "plain"))
    assert [trial.id for trial in theirs.trials] == [trial.id for trial in plain.trials]


HABITS = {
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "doubled blank lines": lambda data: b"\n" + data.replace(b"\n\n", b"\n\n \n\n") + b"\n\n",
    "no last newline": lambda data: data.rstrip(b"\n"),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("saver", TEXT_SAVERS)
def test_the_habits_of_editors_change_nothing(saver, habit, tmp_path):
    TEXT_SAVERS[saver](tmp_path)
    for path in tmp_path.rglob("*.*"):
        path.write_bytes(HABITS[habit](path.read_bytes()))
    assert_is_the_corpus(tmp_path)


@settings(derandomize=True, max_examples=60, database=None)
@given(st.text("aé😀\r\n\u2028", max_size=20), st.integers(1, 4))
def test_lines_do_not_depend_on_where_the_bytes_are_cut(content, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_PIECE_BYTES", size)
        lines = list(text.read_lines(io.BytesIO(content.encode("utf-8-sig")), "name"))
    assert "\n".join(lines).rstrip("\n") == re.sub("\r\n?", "\n", content).rstrip("\n")


GOOD_RECORD = '{"raw": ["a"], "norm": ["a"]}'
REFUSED = [
    ("train.norm", b"a\ta\n\ncaf\xe9\tx\n", "line 3", "not UTF-8"),
    ("train.norm", "a\ta\n".encode("utf-16"), "line 1", "not UTF-8"),
    ("train.norm", "a\ta\n".encode("utf-16-le"), "line 1", "not UTF-8"),
    ("train.csv", b"raw,norm\ncaf\xe9,x\n", "line 2", "not UTF-8"),
    ("train.jsonl", GOOD_RECORD.encode() + b'\n{"raw": ["\xe9"]}', "line 2", "not UTF-8"),
    ("train.jsonl", '{"raw": ["\\ud83d"], "norm": ["a"]}', "line 1", "not UTF-8"),
    ("train.norm", "a\ta\nb\tb\tNOUN\n", "line 2", "third column"),
    ("train.norm", "\ta\n\tb\n", "", "no raw words"),
    pytest.param("train.norm", "a\ta\n" + "b" * 4_000_001, "line 2", "more than 4,000,000", id="long line"),
    pytest.param("train.json", '[{"raw": "' + "b" * 4_300_000, "line 1", "4,000,000", id="long record"),
    ("train.csv", 'raw,norm,note\na,a,"two\nlines"\n"b\nb",b,\n', "line 4", "no line break"),
    pytest.param("train.csv", "raw,norm" + ",x" * 20_000, "line 1", "16,384 columns", id="wide"),
    ("train.tsv", "informal\tformal\nu\tyou\n", "line 1", "--columns raw=informal,gold=formal"),
    ("train.json", '[{"src": ["u"], "tgt": ["you"]}]', "line 1", "--columns raw=src"),
    ("train.json", f"[{GOOD_RECORD}]\n[{GOOD_RECORD}]", "line 2", "more after the array"),
    ("train.norm", "u you\nr are\n", "line 1", "tab, not spaces"),
    ("train.csv", "raw,norm\n" + "ok,ok\n" * 4 + "im ok,i am ok\n", "line 6", "unaligned"),
    ("train.norm", "a\nb\n\nc\n", "line 1", "has no gold"),
    ("train.norm", "a\ta\n\nb\t\nc\t\nd\t\n", "line 3", "no gold, though others have"),
    ("train.csv", "raw,norm\na,a\n1,5,1.5\n", "line 3", "more columns"),
    ("train.tsv", "raw\tnorm\na\ta\tNOUN\n", "line 2", "more columns"),
    ("train.csv", "raw,norm\na,a\n,,,\n", "line 3", "is quoted"),
    ("train.csv", 'raw,norm\na,a\n","\n', "line 3", "is quoted"),
    ("train.csv", 'raw,norm\n"a,a\nb,b\n', "line 2", "is quoted"),
    ("train.tsv", 'raw\tnorm\n"a\nb"\tc\n', "line 2", "no line break"),
    ("train.csv", "u,you\nr,are\n", "line 1", "no header"),
    ("train.csv", "raw,target\nu,you\n", "line 1", "--columns gold=target"),
    ("train.csv", "raw,norm,norm\nu,you,yo\n", "line 1", "twice"),
    ("train.csv", "original,normalized\nu r,you are\nim ok,i am ok\n", "line 3", "unaligned"),
    ("train.csv", "raw,norm\n['u' 'r'],['you' 'are']\n", "line 2", "printed list"),
    ("train.csv", 'raw,norm\n"[""u"",""r""]","[""you"",""are""]"\n', "line 2", "printed list"),
    ("train.jsonl", json.dumps({"raw": "['u', 'r']", "norm": "['you', 'are']"}), "line 1", "printed list"),
    ("train.jsonl", GOOD_RECORD + '\n\n{"raw": ["a", "b"], "norm": ["a"]}', "line 3", "unequal lengths"),
    ("train.json", f'[\n{GOOD_RECORD},\n\n{{"raw": ["a"], "norm": []}}]', "line 4", "unequal lengths"),
    ("train.json", '[{"raw": "im ok", "norm": "i am ok"}]', "line 1", "unaligned"),
    ("train.json", '[{"raw": [7], "norm": ["7"]}]', "line 1", "not a string"),
    ("train.json", '[{"raw": ["NA"], "norm": [null]}]', "line 1", "not a string"),
    ("train.json", json.dumps({"raw": dict.fromkeys(range(9), "u")}), "line 1", r"\.\.\.}\. From pandas"),
    pytest.param("train.json", "[" * 100_000, "line 1", "nested too deeply", id="deep"),
    pytest.param("train.jsonl", '{"raw": ' + "9" * 5000 + "}", "line 1", "huge number", id="huge"),
    ("train.json", '[["u", "you"]]', "line 1", "not a record"),
    ("train.json", f"[\n{GOOD_RECORD},\n", "line 3", "neither a JSON array"),
    ("train.jsonl", f"{GOOD_RECORD}\n{{'raw'", "line 2", "neither a JSON array"),
    ("train.jsonl", f'{{"raw": ["a"], "norm": ["a"], "lang": "en"}}\n{GOOD_RECORD}', "line 2", "no lang"),
    ("train.norm", "\n", "", "holds no words"),
]


@pytest.mark.parametrize(("name", "content", "line", "cause"), REFUSED)
def test_bad_files_are_refused_with_file_line_and_cause(name, content, line, cause, tmp_path):
    path = put(tmp_path / name, content)
    with pytest.raises(RaysweepError, match=cause) as refusal:
        load_corpus(tmp_path)
    assert str(refusal.value).startswith(f"{path}, {line}" if line else str(path))


def test_unequal_lists_in_a_binary_file_are_refused_with_the_record(tmp_path):
    write_arrow(tmp_path / "train.arrow", [{"raw": ["a"], "norm": ["a"]}, {"raw": ["a", "b"], "norm": ["a"]}])
    with pytest.raises(RaysweepError, match=r"train\.arrow, record 2: .*unequal lengths"):
        load_corpus(tmp_path)


@pytest.mark.parametrize("name", ["data/train-00000-of-00001.parquet", "train/0.arrow", "en/train.norm"])
def test_a_git_lfs_pointer_is_named_as_one(name, tmp_path):
    put(tmp_path / name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5240476\n")
    with pytest.raises(RaysweepError, match="Git LFS pointer"):
        load_corpus(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.norm.txt", " u \t you \n"),
        ("train.csv", "raw, norm\n u , you \n"),
        ("train.json", '[{"raw": [" u "], "norm": [" you "]}]'),
    ],
)
def test_spaces_around_a_word_are_no_part_of_it(name, content, tmp_path):
    put(tmp_path / "en" / name, content)
    assert [s.pairs for s in read_releases(tmp_path).languages["en"].train] == [[("u", "you")]]


def test_a_spreadsheet_may_have_a_title_other_columns_and_a_language_column(tmp_path):
    content = "My corpus,,,\n,,,\n,Norm,lang,Raw\n0,you,en,u\n1,are,en,r\n2,ich,de,i\n"
    found = [(s.language, s.pairs) for s in read_file(put(tmp_path / "train.csv", content))]
    assert found == [("en", [("u", "you"), ("r", "are")]), ("de", [("i", "ich")])]


def test_aligned_sentence_pairs_become_word_pairs(tmp_path):
    path = put(tmp_path / "train.csv", "original,normalized\nu r,you are\nok  lol,ok lol\n")
    assert pairs_in(path) == [[("u", "you"), ("r", "are")], [("ok", "ok"), ("lol", "lol")]]


def test_quotes_that_no_spreadsheet_would_write_belong_to_the_word(tmp_path):
    path = put(tmp_path / "train.tsv", 'raw\tnorm\n"hi"\t"hi"\n""\t""\n')
    assert pairs_in(path) == [[('"hi"', '"hi"'), ('""', '""')]]


def test_a_rare_raw_word_with_a_space_stays_one_word(tmp_path):
    split = [*sentences("a", 1), [("a b", "ab")]]
    assert pairs_in(put(tmp_path / "train.norm", norm_text(split))) == split
    assert pairs_in(put(tmp_path / "train.tsv", "raw\tnorm\n" + norm_text(split))) == split


@pytest.mark.parametrize("delimiter", ",\t;")
def test_an_unused_cell_may_hold_line_breaks_and_its_column_is_named(delimiter, tmp_path):
    rows = [("raw", "norm", "context"), *[("u", "you", 'c u\n\nsoon, "ok"'), ("r", "are", ""), ()] * 5]
    with put(tmp_path / "en/train.csv", "").open("w", newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(rows)
    sentences = list(read_file(tmp_path / "en/train.csv"))
    assert [sentence.pairs for sentence in sentences] == [[("u", "you"), ("r", "are")]] * 5
    assert sentences[1].location.describe(1).endswith("line 10")
    assert load_corpus(tmp_path).notices == (f"{tmp_path}/en/train.csv: the column 'context' is not used.",)


@settings(derandomize=True, max_examples=60, database=None)
@given(
    st.lists(st.lists(st.text('a"\\\n],é', min_size=1), max_size=3), max_size=4),
    st.sampled_from([None, 1, "lines"]),
    st.integers(1, 9),
)
def test_json_records_do_not_depend_on_where_the_bytes_are_cut(tmp_path_factory, raws, indent, size):
    rows = [{"raw": raw, "id": 1.5e3, "ok": True} for raw in raws]
    content = "\n".join(map(json.dumps, rows)) if indent == "lines" else json.dumps(rows, indent=indent)
    path = put(tmp_path_factory.getbasetemp() / "cut.json", content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_PIECE_BYTES", size)
        assert [sentence.words for sentence in read_file(path)] == raws


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("train.tsv", "Informal\tpos\tFormal\nu\tX\tyou\n", {"raw": "informal", "gold": "FORMAL"}),
        ("train.txt", "informal\tformal\nu\tyou\n", {"raw": "informal", "gold": "formal"}),
        ("train.txt", "raw\tnorm\nu\tyou\n", None),
        ("train.csv", "input,output\nyou,u\n", {"raw": "output", "gold": "input"}),
        ("train.csv", "raw,norm,second\nu,yo,you\n", {"gold": "second"}),
        ("train.csv", "u,you\n", {"raw": 1, "gold": 2}),
        ("train.csv", "7;you;u\n", {"raw": 3, "gold": 2}),
        ("train.norm", "u\tPRON\tyou\n", {"gold": 3}),
        ("train.jsonl", '{"src": ["u"], "tgt": ["you"]}', {"raw": "src", "gold": "tgt"}),
    ],
)
def test_columns_are_chosen_by_name_or_number(name, content, columns, tmp_path):
    put(tmp_path / "en" / name, content)
    release = read_releases(tmp_path, columns=columns).languages["en"]
    assert [sentence.pairs for sentence in release.train] == [[("u", "you")]]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("gold=formall", "no column named 'formall'"),
        ("lang=code", "no column named 'code'"),
        ("source=raw", "'source' is not one of raw"),
        ("raw=0", "a number from 1"),
        ("raw=norm,gold=norm", "two roles"),
        ("features=formal", "no features"),
        ("raw", "must name each column once"),
    ],
)
def test_a_wrong_choice_of_columns_is_refused(columns, cause, tmp_path):
    put(tmp_path / "en/train.csv", "raw,norm,formal\n" + "u,yo,you\n" * 9)
    with pytest.raises(RaysweepError, match=cause):
        raysweep("data", "check", tmp_path, "--columns", columns)


WORD_ROWS = [("u", "you"), ("gonna", "going to"), ("thing", "")]


@pytest.mark.parametrize("merge", ["", None])
def test_a_record_may_hold_one_word_with_its_split_or_merge(merge, tmp_path):
    write_arrow(tmp_path / "train.arrow", [{"raw": raw, "norm": gold or merge} for raw, gold in WORD_ROWS])
    assert pairs_in(tmp_path / "train.arrow") == [[pair] for pair in WORD_ROWS]


def test_a_record_of_one_string_is_masked_by_an_empty_one(tmp_path):
    path = put(tmp_path / "test.jsonl", '{"raw": "u r ok", "norm": ""}')
    assert pairs_in(path) == [[("u", ""), ("r", ""), ("ok", "")]]


@pytest.mark.parametrize("name", ["train.txt", "train.tsv"])
def test_neither_a_title_nor_the_header_of_a_joined_file_is_a_word(name, tmp_path):
    path = put(tmp_path / name, "My corpus\t\nraw\tnorm\nu\tyou\nraw\tnorm\nr\tare\n")
    assert pairs_in(path) == [[("u", "you")], [("r", "are")]]
