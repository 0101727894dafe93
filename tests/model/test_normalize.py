"""`format-1/` is an export of the first release, which every later one must read: never write it anew.

Its model knows by heart a few English and German pairs, among them u, r, gonna, some, thing (a merge), @u, #u
and u.ru. `Ω` is in the vocabulary through a third language that it was not trained on.
"""

import json
import pickle
import select
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep import Normalizer, RaysweepError
from raysweep.data.comparison import score
from raysweep.data.formats import text as text_format
from raysweep.model import normalizer as normalizer_module
from raysweep.model import streaming
from raysweep.model.decoding import Decoder
from raysweep.model.running_text import at_spaces
from raysweep.model.streaming import normalize
from tests.data.command import raysweep
from tests.data.savers import put, write_arrow

MODEL = Path(__file__).parent / "format-1"
LONG = "u" * 33


@pytest.fixture(scope="module")
def normalizer():
    return Normalizer(MODEL)


def test_words_are_replaced_split_merged_or_left(normalizer):
    words = ["u", "gonna", "some", "thing", "NA", "007", LONG, "ü", "u😀", "u"]
    assert normalizer.words(words) == [
        "you",
        "going to",
        "something",
        "",
        "NA",
        "007",
        LONG,
        "ü",
        "u😀",
        "you",
    ]
    assert normalizer.words([]) == []
    with pytest.raises(RaysweepError, match="use text"):
        normalizer.words("u r")


def test_the_language_decides_and_must_be_a_trained_one(normalizer):
    assert [normalizer.text("u", language) for language in (None, "de", "deu", "en")] == [
        "you",
        "und",
        "und",
        "you",
    ]
    assert Normalizer(MODEL, "de").text("u") == "und"
    with pytest.raises(RaysweepError, match="trained on de, en, not on xx"):
        Normalizer(MODEL, "xx")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u r gonna see", "you are going to see"),
        (" u\t\tr \r\n\nu\u00a0u\u2028u\u0085", " you\t\tare \r\n\nyou\u00a0you\u2028you\u0085"),
        ('"u", (r)... u!?', '"you", (are)... you!?'),
        ("thing", "thing"),
        ("", ""),
    ],
)
def test_running_text_keeps_all_but_its_words(text, expected, normalizer):
    assert normalizer.text(text) == expected


@pytest.mark.parametrize("chunk", ["@u", "(@u)", "#u", "u.ru", "http://u", "u@r", "Ωu", "üu", LONG, "..."])
def test_running_text_keeps_urls_mentions_and_what_the_model_cannot_know(chunk, normalizer):
    assert normalizer.text(f"u {chunk} u") == f"you {chunk} you"


def test_the_model_itself_would_change_them(normalizer):
    words = ["@u", "#u", "u.ru", "Ωu"]
    assert not set(words) & set(normalizer.words(words))


def test_malformed_predictions_stay_wrong_in_files_and_never_reach_running_text(monkeypatch, tmp_path):
    spelled = {"u": "you ", "r": "r" * 33}
    monkeypatch.setattr(Decoder, "decode", lambda _, words, language: [spelled[word] for word in words])
    assert Normalizer(MODEL).text("u r") == "you r"
    gold = put(tmp_path / "gold.norm", "u\tyou\nr\tr\n")
    normalize(MODEL, gold, output=tmp_path / "pred.norm")
    assert score(gold, tmp_path / "pred.norm")["correct"] == 0


@settings(derandomize=True, max_examples=60, database=None)
@given(st.lists(st.text("ab \n\u2028", min_size=1, max_size=4)))
def test_text_is_cut_only_at_white_space(pieces):
    cut = list(at_spaces(pieces))
    assert "".join(cut) == "".join(pieces)
    assert [word for piece in cut for word in piece.split()] == "".join(pieces).split()


def test_text_goes_from_standard_input_to_standard_output_whatever_the_pieces(monkeypatch):
    monkeypatch.setattr(text_format, "_PIECE_BYTES", 3)
    assert raysweep("normalize", MODEL, stdin="\ufeffgonna  ü\r\n\r\nu".encode()) == "going to  ü\r\n\r\nyou"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "some\tsomething\nthing\t\n@u\t@you\n\nu\tyou\n\n"),
        (["--format", "text"], "something @you\nyou\n"),
    ],
)
def test_a_masked_file_is_filled_in_word_for_word(options, expected, tmp_path):
    path = put(tmp_path / "test.norm.masked", "\ufeffsome\r\nthing\r\n@u\r\n\r\n\r\nu")
    assert raysweep("normalize", MODEL, path, *options) == expected


def test_a_files_folder_names_its_language_unless_the_user_does(tmp_path):
    path = put(tmp_path / "deu/test.norm.masked", "u\n")
    assert raysweep("normalize", MODEL, path) == "u\tund\n\n"
    assert raysweep("normalize", MODEL, path, "--language", "en") == "u\tyou\n\n"


def test_text_can_be_written_as_norm(tmp_path):
    normalize(MODEL, put(tmp_path / "in.txt", "u r!\n\n@u\n"), output=tmp_path / "out.norm.pred")
    assert (tmp_path / "out.norm.pred").read_text() == "u\tyou\nr!\tare!\n\n@u\t@u\n\n"


def test_a_hugging_face_split_becomes_a_codabench_zip_in_input_order(monkeypatch, tmp_path):
    monkeypatch.setattr(streaming, "_BATCH_TOKENS", 5)
    monkeypatch.setattr(normalizer_module, "_REMEMBERED_WORDS", 1)
    given = [("en", ["u", "r"]), ("it", ["u"]), ("de", ["u", "ü"]), ("en", []), ("en", ["thing", "u"])]
    rows = [{"raw": raw, "norm": [""] * len(raw), "lang": code} for code, raw in given]
    write_arrow(tmp_path / "test/data-00000-of-00001.arrow", rows)
    write_arrow(tmp_path / "test/cache-0a1b.arrow", rows)
    assert normalize(MODEL, tmp_path / "test", output=tmp_path / "out.zip") == {"it": 1}
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert archive.namelist() == ["predictions.json"]
        written = json.loads(archive.read("predictions.json"))
    assert [row.pop("pred") for row in written] == [["you", "are"], ["u"], ["und", "ü"], [], ["", "you"]]
    assert written == rows


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("missing.txt", {}, "does not exist"),
        ("in.txt", {"output": "in.txt"}, "is the input"),
        ("in.txt", {"output": "out.csv"}, "normalize writes text"),
        ("in.txt", {"format": "xml"}, "must be one of"),
        ("in.txt", {"format": "codabench"}, "Name it with --output"),
        ("latin.txt", {"output": "in.txt"}, "line 2: this is not UTF-8"),
        ("three.norm", {"output": "in.txt"}, "line 3: there is a third column"),
    ],
)
def test_bad_input_is_refused_and_no_file_is_harmed(file, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"in.txt": b"u r\n", "latin.txt": b"u\ncaf\xe9\n", "three.norm": b"u\n\na\tb\tc\n"}
    for name, content in files.items():
        put(tmp_path / name, content)
    with pytest.raises(RaysweepError, match=message):
        normalize(MODEL, file, **options)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.safetensors", lambda data: data[:-4], "missing or damaged"),
        ("model.safetensors", lambda data: pickle.dumps({"weights": data}), "missing or damaged"),
        ("model.safetensors", lambda _: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("settings.json", lambda data: data[:-9], "is damaged"),
        ("settings.json", lambda _: b"[]", "is damaged"),
        ("settings.json", lambda data: data.replace(b'"heads": 2', b'"heads": 4'), "edited"),
        ("settings.json", lambda data: data.replace("Ω".encode(), b""), "edited"),
        ("settings.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "Upgrade raysweep"),
    ],
)
def test_a_damaged_model_is_refused(name, change, message, tmp_path):
    path = shutil.copytree(MODEL, tmp_path / "model") / name
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(RaysweepError, match=message):
        Normalizer(path.parent)


def test_what_is_no_model_is_named(tmp_path):
    with pytest.raises(RaysweepError, match="is not a model"):
        Normalizer(tmp_path)
    with pytest.raises(RaysweepError, match="a model is a folder"):
        Normalizer(MODEL / "model.safetensors")


def test_a_model_that_went_through_windows_still_loads(tmp_path):
    path = shutil.copytree(MODEL, tmp_path / "model") / "settings.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Normalizer(path.parent).text("u") == "you"


def test_a_pipe_is_answered_line_by_line():
    command = [sys.executable, "-m", "raysweep", "normalize", MODEL]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"u r\n")
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline() == b"you are\n"
    assert process.returncode == 0


def test_using_a_model_imports_no_torch():
    program = "import sys, raysweep; raysweep.Normalizer(sys.argv[1]).text('u'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, MODEL], text=True).split()
    assert "numpy" in modules and "torch" not in modules
