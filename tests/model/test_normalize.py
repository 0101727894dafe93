"""`format-1/` is an export of the first release, which every later one must read: never write it anew.

Its model knows by heart a few English and German pairs, among them u, r, gonna, some, thing (a merge), @u, #u
and u.ru. `Ω` is in the vocabulary through a third language that it was not trained on.
"""

import io
import json
import pickle
import select
import shutil
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from raysweep import Normalizer, RaysweepError
from raysweep.data.comparison import score
from raysweep.data.formats import text as text_format
from raysweep.model import memo, running_text, streaming
from raysweep.model.decoding import Decoder
from raysweep.model.streaming import normalize
from tests.data.command import raysweep
from tests.data.savers import put, write_arrow
from tests.tuning.processes import until

MODEL = Path(__file__).parent / "format-1"
LONG = "u" * 33


@pytest.fixture(scope="module")
def normalizer():
    return Normalizer(MODEL)


def submission(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["predictions.json"]
        return json.loads(archive.read("predictions.json"))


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
        ("some thing", "some thing"),
        ("'gonna u gonna' ‘u gonna’", "'gonna you gonna' ‘you gonna’"),
        ("u❤️ 🇩🇰r u:D u<3", "you❤️ 🇩🇰are you:D you<3"),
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


@pytest.mark.parametrize(
    ("file", "option", "label", "predicted"),
    [
        ("deu/test.norm.masked", None, "de", "und"),
        ("deu/test.norm.masked", "en", "en", "you"),
        ("german/in.txt", None, "de", "und"),
        ("Downloads/test.norm", None, "en", "you"),
        ("in/test.norm", None, "en", "you"),
        ("fr/test.norm", None, "fr", "u"),
        ("fr/in.txt", None, "fr", "u"),
        ("trde/test.norm", None, "trde", "u"),
        ("fr/test.norm", "deu", "de", "und"),
        ("de/test.norm", "fr", "fr", "u"),
        ("de/in.txt", "fr", "fr", "u"),
        ("fr/in.txt", "German", "de", "und"),
        ("jpn/test.norm", None, "ja", "u"),
        ("Downloads/ukr_test.norm", None, "ukr", "u"),
        ("ger/test.norm", None, "de", "und"),
        ("spanish-ps16/test.norm", None, "es", "u"),
        ("run/test.norm", None, "en", "you"),
        ("my_data/my_test.norm", None, "en", "you"),
    ],
)
def test_the_option_names_the_language_before_the_folder_and_an_untrained_one_is_copied(
    file, option, label, predicted, tmp_path, capsys
):
    copied = normalize(MODEL, put(tmp_path / file, "u\n"), output=tmp_path / "out.zip", language=option)
    assert [(row["lang"], row["pred"]) for row in submission(tmp_path / "out.zip")] == [(label, [predicted])]
    assert copied == ({label: 1} if predicted == "u" else {})
    notice = capsys.readouterr().err
    assert (f"not trained on {label}: 1 words" in notice) == bool(copied)
    assert ("comes from the input's path" in notice) == bool(copied and not option)


def test_a_record_names_its_language_before_the_option_and_the_option_before_a_subfolder(tmp_path):
    records = '{"raw": ["u"], "lang": "deu"}\n{"raw": ["u"], "lang": "ita"}\n{"raw": ["u"], "lang": "German"}'
    normalize(MODEL, put(tmp_path / "en/a.jsonl", records), output=tmp_path / "out.zip", language="en")
    assert [(row["lang"], *row["pred"]) for row in submission(tmp_path / "out.zip")] == [
        ("deu", "und"),
        ("ita", "u"),
        ("German", "und"),
    ]
    for code in ("de", "krl"):
        put(tmp_path / f"test/{code}/test.norm", "u\n")
    assert raysweep("normalize", MODEL, tmp_path / "test", "--format", "text") == "und\nu\n"
    assert (
        raysweep("normalize", MODEL, tmp_path / "test", "--format", "text", "--language", "en")
        == "you\nyou\n"
    )
    assert raysweep("normalize", MODEL, "--language", "it", stdin="u r\n") == "u r\n"


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("test.csv", ",original,normalized\n0,u r,you are too\n", []),
        (
            "test.csv",
            "id,informal,formal\n0,u,x\n1,r,y\n",
            ["--columns", "raw=informal", "--task", "normalization"],
        ),
        ("dev.txt", "u\tu\nr\tu\n", []),
    ],
)
def test_gold_is_ignored_however_it_is_saved(name, content, options, tmp_path):
    assert raysweep("normalize", MODEL, put(tmp_path / name, content), *options) == "u\tyou\nr\tare\n\n"


def test_every_folder_and_file_inside_the_input_names_its_language(tmp_path):
    for name in ("a/jpn/test.norm", "a/krl/test.norm", "b/krl_test.norm", "b/de_test.norm"):
        put(tmp_path / name, "u\n")
    for folder, expected in (("a", [("ja", "u"), ("krl", "u")]), ("b", [("de", "und"), ("krl", "u")])):
        normalize(MODEL, tmp_path / folder, output=tmp_path / "out.zip")
        assert [(row["lang"], *row["pred"]) for row in submission(tmp_path / "out.zip")] == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", 'id,text\n1,u\n2,r\n3,\n4,"u r\nu"\n5,r\n'),
        ("in.jsonl", "\n".join(json.dumps({"text": text}) for text in ("u", "r", "", "u r\nu", "r"))),
    ],
)
def test_each_message_gets_one_line_be_it_short_empty_or_of_two_lines(name, content, tmp_path):
    options = "--columns", "raw=text", "--format", "text"
    lines = raysweep("normalize", MODEL, put(tmp_path / name, content), *options).splitlines()
    assert lines == ["you", "are", "", "you are you", "are"]


def test_a_column_of_languages_is_not_passed_over_in_silence(tmp_path, capsys):
    path = put(tmp_path / "in.csv", "raw,locale\nu r,de\n")
    with pytest.raises(RaysweepError, match="no column named 'locael'"):
        normalize(MODEL, path, columns={"lang": "locael"})
    normalize(MODEL, path, output=tmp_path / "out.norm")
    assert "the column 'locale' is not used" in capsys.readouterr().err


def test_tweet_ids_do_not_make_a_file_english(tmp_path):
    path = put(tmp_path / "test_data.json", '[{"tid": "1", "index": "1", "input": ["u"]}]')
    assert raysweep("normalize", MODEL, path, "--language", "de") == "u\tund\n\n"


@pytest.mark.parametrize(
    ("name", "unit", "output", "expected"),
    [
        ("in.txt", "u r ", "out.txt", "you are "),
        ("in.txt", "uuuu", "out.txt", "uuuu"),
        ("in.txt", "u r ", "out.norm", "u\tyou\nr\tare\n"),
        ("in.norm", "u\nr\n", "out.norm", "u\tyou\nr\tare\n"),
    ],
)
def test_memory_does_not_grow_with_one_endless_sentence(name, unit, output, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(text_format, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(running_text, "_LONGEST_PASSAGE", 1000)
    monkeypatch.setattr(streaming, "_BATCH_TOKENS", 1000)
    peaks = []
    for repeats in (2_000, 2_000, 20_000):
        path = put(tmp_path / name, unit * repeats)
        tracemalloc.start()
        normalize(MODEL, path, output=tmp_path / output)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (tmp_path / output).read_text() == expected * repeats + "\n" * (output == "out.norm")
    assert peaks[2] < 1.5 * peaks[1]


def test_a_notebook_gets_the_output_as_text(tmp_path):
    with redirect_stdout(io.StringIO()) as printed:
        normalize(MODEL, put(tmp_path / "in.txt", "u ü\n"))
    assert printed.getvalue() == "you ü\n"


def test_text_can_be_written_as_norm(tmp_path):
    normalize(MODEL, put(tmp_path / "in.txt", "u r!\n\n@u\n"), output=tmp_path / "out.norm.pred")
    assert (tmp_path / "out.norm.pred").read_text() == "u\tyou\nr!\tare!\n\n@u\t@u\n\n"


def test_a_hugging_face_split_becomes_a_codabench_zip_in_input_order(monkeypatch, tmp_path):
    monkeypatch.setattr(streaming, "_BATCH_TOKENS", 5)
    monkeypatch.setattr(memo, "_REMEMBERED_WORDS", 1)
    given = [("en", ["u", "r"]), ("it", ["u"]), ("de", ["u", "ü"]), ("en", []), ("en", ["thing", "u"])]
    rows = [{"raw": raw, "norm": [""] * len(raw), "lang": code} for code, raw in given]
    write_arrow(tmp_path / "test/data-00000-of-00001.arrow", rows)
    write_arrow(tmp_path / "test/cache-0a1b.arrow", rows)
    assert normalize(MODEL, tmp_path / "test", output=tmp_path / "out.zip") == {"it": 1}
    written = submission(tmp_path / "out.zip")
    assert [row.pop("pred") for row in written] == [["you", "are"], ["u"], ["und", "ü"], [], ["", "you"]]
    assert written == rows


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("missing.txt", {}, "does not exist"),
        ("in.txt", {"output": "in.txt"}, "is in the input"),
        (".", {"output": "in.txt"}, "is in the input"),
        ("in.txt", {"output": "file:///out.txt"}, "Only the model may be a URI"),
        ("in.txt", {"output": "out.csv"}, "a normalizer writes"),
        ("in.txt", {"format": "xml"}, "must be one of"),
        ("in.txt", {"format": "codabench"}, "Name it with --output"),
        ("in.txt", {"task": "g2p"}, "is for normalization, not for g2p"),
        ("latin.txt", {"output": "in.txt"}, "line 2: this is not UTF-8"),
    ],
)
def test_bad_input_is_refused_and_no_file_is_harmed(file, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"in.txt": b"u r\n", "latin.txt": b"u\ncaf\xe9\n"}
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


def test_units_and_placeholders_stay():
    normalizer = Normalizer(MODEL)
    for safe in ("5 r", "$1,299.95 r", "12:30 u!", "{u} <r>"):
        assert normalizer.text(f"u {safe} u") == f"you {safe} you"
    assert normalizer.text("@x1 u, 5 gonna, (u r)") == f"@x1 you, 5 {normalizer.text('gonna')}, (you are)"


def test_a_terminated_command_leaves_no_file(tmp_path):
    command = [sys.executable, "-m", "raysweep", "normalize", MODEL, "--output", tmp_path / "out.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        until(lambda: list(tmp_path.iterdir()))
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
