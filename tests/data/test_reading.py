import io
import json
import tracemalloc
import zipfile

import pytest

from raysweep.data import writing
from raysweep.data.reading import Reader, is_tokenized
from raysweep.errors import RaysweepError
from tests.data.savers import put


def read_input(path, columns=None):
    return Reader(columns=columns, purpose="input").split(path)


def written(write, path):
    stream = io.BytesIO()
    write(((sentence, [word.upper() for word in sentence.words]) for sentence in read_input(path)), stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("test.csv", ",original,normalized\n0,c u,see you soon\n", None),
        ("test.csv", "text,label\nc u,7\n", {"raw": "text"}),
        ("test.csv", "raw,pos\nc,V\nu,N\n", None),
        ("test.norm", "c\tsee\tV\n\t,\nu\n", None),
        ("test.txt", "1\tc\n2\tu\n", {"raw": 2}),
        ("test.json", '[{"raw": ["c", "u"], "norm": [null, 7]}]', None),
        ("test.json", '[{"raw": ["c", "u"], "norm": ["see"]}]', None),
    ],
)
def test_gold_is_no_reason_to_refuse_input(name, content, columns, tmp_path):
    assert [s.words for s in read_input(put(tmp_path / name, content), columns)] == [["c", "u"]]


@pytest.mark.parametrize(
    ("name", "language"),
    [
        ("de/test.norm", "de"),
        ("original_languages/de/dev/words.norm", "de"),
        ("downloads/deu_test.norm", "deu"),
        ("norse/norse-sagas.test.txt", "norse"),
    ],
)
def test_a_path_names_the_language_of_input(name, language, tmp_path):
    assert [(s.language, s.named) for s in read_input(put(tmp_path / name, "u\n"))] == [(None, language)]


@pytest.mark.parametrize("count", [1024, 2048, 2050])
@pytest.mark.parametrize("header", ["", "raw\n"])
def test_a_long_sentence_comes_in_pieces_and_is_written_whole(header, count, tmp_path):
    path = put(tmp_path / ("test.csv" if header else "test.norm"), header + "u\n" * count + "\nr\n")
    assert max(len(sentence.pairs) for sentence in read_input(path)) == 1024
    assert written(writing.write_norm, path).decode() == "u\tU\n" * count + "\nr\tR\n\n"
    assert written(writing.write_text, path).decode() == " ".join("U" * count) + "\nR\n"
    with zipfile.ZipFile(io.BytesIO(written(writing.write_codabench, path))) as archive:
        assert [len(record["pred"]) for record in json.loads(archive.read("predictions.json"))] == [count, 1]


def test_a_sentence_too_long_for_one_record_is_refused(tmp_path):
    with pytest.raises(RaysweepError, match="too many for a Codabench record"):
        written(writing.write_codabench, put(tmp_path / "test.norm", "u\n" * 100_001))


@pytest.mark.parametrize(
    ("name", "start", "unit", "end"),
    [
        ("test.norm", "", "u\tyou\n", ""),
        ("test.tsv", "raw\tnorm\n", "u\tyou\n", ""),
        ("test.json", "[", '{"raw": ["u"]},', '{"raw": ["u"]}]'),
    ],
)
def test_memory_does_not_grow_with_the_input(name, start, unit, end, tmp_path, monkeypatch):
    monkeypatch.setattr("raysweep.data.formats.text._PIECE_BYTES", 4096)
    peaks = []
    for count in (3000, 15_000):
        path = put(tmp_path / name, start + unit * count + end)
        tracemalloc.start()
        assert sum(len(sentence.pairs) for sentence in read_input(path)) >= count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("ka\tnako\ntisuu\ttisu\n", True),
        ("ka\tnako\t\ntisuu\ttisu\tN\n", True),
        ("c u soon\nok\n", False),
        ("1\tc u\n2\tr u ok\n", False),
        ("", False),
    ],
)
def test_word_pairs_in_a_text_file_are_told_from_running_text(content, expected, tmp_path):
    assert is_tokenized(put(tmp_path / "dev.txt", content)) == expected


@pytest.mark.parametrize("content", ["text\nmy\noriginal\nsong\n", "id,text\n1,my\n2,original\n3,song\n"])
def test_a_word_that_could_be_a_header_costs_no_input(content, tmp_path):
    path = put(tmp_path / "test.csv", content)
    with pytest.raises(RaysweepError, match=r"whether 'original' is a word.*--columns raw=NAME"):
        list(read_input(path))
    assert [s.words for s in read_input(path, {"raw": "text"})] == [["my", "original", "song"]]
