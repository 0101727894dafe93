import json
import random
import subprocess
import sys

import pytest

from raysweep.data.comparison import score
from raysweep.errors import RaysweepError
from tests.data.command import raysweep, raysweep_json
from tests.data.savers import norm_text, put, records

GOLD = "u\tyou\nsome\tsomething\nthing\nok\tok\n\ni\tI\nu\tyou\nlol\tlol\nme\tme\n"
PRED = "u\tyou\nsome\tsome\nthing\t\nok\tOK\n\ni\ti\nu\tyour\nlol\tlol\nme\tme\n"


@pytest.fixture
def gold(tmp_path):
    return put(tmp_path / "gold.norm", GOLD)


def test_the_metrics_of_a_small_example(gold, tmp_path):
    predictions = put(tmp_path / "system.out", PRED)
    scores = raysweep_json("score", gold, predictions)
    names = ["lai", "accuracy", "err", "precision", "recall"]
    assert [scores[name] for name in names] == [3 / 8, 4 / 8, 1 / 5, 2 / 4, 2 / 5]
    assert scores["errors"][0] == {"raw": "some", "gold": "something", "predicted": "some", "count": 1}
    scores = raysweep_json("score", gold, predictions, "--ignore-case")
    assert [scores[name] for name in names] == [4 / 8, 6 / 8, 2 / 4, 2 / 3, 2 / 4]
    assert "ERR:         20.00" in raysweep("score", gold, predictions)


@pytest.mark.parametrize("ignore_case", [False, True])
def test_equals_the_shared_tasks_formula_on_random_files(ignore_case, tmp_path):
    rng = random.Random(0)
    words = ["a", "A", "ß", "SS", "é", "e\u0301", "a b", ""]  # neither case folding nor NFC may be applied
    rows = [(rng.choice(words[:6]), rng.choice(words), rng.choice(words)) for _ in range(500)]
    gold = put(tmp_path / "gold.norm", norm_text([[(raw, gold) for raw, gold, _ in rows]]))
    predictions = put(tmp_path / "pred.norm", norm_text([[(raw, guess) for raw, _, guess in rows]]))
    if ignore_case:
        rows = [[word.lower() for word in row] for row in rows]
    lai = sum(raw == gold for raw, gold, _ in rows) / len(rows)
    accuracy = sum(gold == guess for _, gold, guess in rows) / len(rows)
    scores = score(gold, predictions, ignore_case=ignore_case)
    assert [scores["lai"], scores["accuracy"], scores["err"]] == pytest.approx(
        [lai, accuracy, (accuracy - lai) / (1 - lai)]
    )
    counts = [error["count"] for error in scores["errors"]]
    assert counts == sorted(counts, reverse=True) and len(counts) == 10


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            PRED.replace("lol\tlol\n", ""),
            r"pred.norm, line 8: found the raw word 'me', but .*gold.norm, line 8",
        ),
        (PRED.replace("ok\tOK\n", ""), r"pred.norm, line 4: found the end of the sentence"),
        (PRED.replace("\n\n", "\n"), r"pred.norm, line 5: .* has the end of the sentence"),
        (PRED.split("\n\n")[0], r"gold.norm, line 6: .*pred.norm ends before"),
        (PRED + "\nmore\tmore\n", r"pred.norm, line 11: .*gold.norm ends before"),
        (PRED.replace("lol\t", "LOL\t"), "line 8.*--ignore-case"),
        ("u\nsome\nthing\nok\n\ni\nu\nlol\nme\n", "holds no predictions"),
    ],
)
def test_a_mismatch_is_refused_with_its_line(content, message, gold, tmp_path):
    with pytest.raises(RaysweepError, match=message):
        score(gold, put(tmp_path / "pred.norm", content))


def test_a_mismatch_ends_the_command_with_a_failure_and_no_traceback(gold, tmp_path):
    command = [sys.executable, "-m", "raysweep", "score", gold, put(tmp_path / "pred.norm", "u\tyou\n")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "line 2" in done.stderr and "Traceback" not in done.stderr


def test_errors_are_listed_where_the_terminal_cannot_show_their_words(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    files = [put(tmp_path / "gold.norm", "cafe\tcafé\n"), put(tmp_path / "pred.norm", "cafe\tcafe\n")]
    assert rb"gold 'caf\xe9'" in subprocess.check_output([sys.executable, "-m", "raysweep", "score", *files])


def test_masked_gold_is_not_scored_as_merges(tmp_path):
    predictions = put(tmp_path / "pred.norm", "u\tyou\nok\tok\n")
    for gold in (
        put(tmp_path / "test.norm.masked", "u\nok\n"),
        put(tmp_path / "test.json", json.dumps([{"raw": ["u", "ok"], "norm": ["", ""], "lang": "en"}])),
    ):
        with pytest.raises(RaysweepError, match="is masked"):
            score(gold, predictions)


def test_gold_with_no_changed_word_has_no_err(tmp_path):
    same = put(tmp_path / "gold.norm", "ok\tok\n")
    scores = raysweep_json("score", same, same)
    assert (scores["accuracy"], scores["err"], scores["precision"], scores["recall"]) == (1, None, None, None)
    assert "there is no ERR" in raysweep("score", same, same)


def test_records_are_scored_by_their_pred_column_and_by_language(tmp_path):
    rows = records([[("u", "you")]], lang="en", pred=["you"]) + records(
        [[("u", "und")]], lang="deu", pred=["u"]
    )
    rows += [rows[0], *records([[("ok", "ok")]], lang="no", pred=["ok"])]
    both = put(tmp_path / "predictions.json", json.dumps(rows))
    scores = score(both, both)
    assert (scores["err"], scores["mean_err"]) == (2 / 3, 1 / 2)
    assert {code: own["err"] for code, own in scores["languages"].items()} == {"en": 1, "de": 0, "no": None}


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("pred.csv", "raw,gold,output\nu,you,u\nr,are,are\n", "output"),
        ("pred.tsv", "raw\tnorm\tprediction\nu\tyou\tu\nr\tare\tare\n", "prediction"),
        ("pred.txt", "raw\tnorm\tmine\nu\tyou\tu\nr\tare\tare\n", "mine"),
        ("pred.json", '[{"raw": ["u", "r"], "norm": ["you", "are"], "preds": ["u", "are"]}]', "preds"),
        ("pred.norm", "u\tyou\tu\nr\tare\tare\n", "3"),
    ],
)
def test_the_column_of_predictions_is_never_guessed(name, content, column, tmp_path):
    files = put(tmp_path / "gold.norm", "u\tyou\nr\tare\n"), put(tmp_path / name, content)
    with pytest.raises(RaysweepError, match=f"--columns (raw=1,)?pred={column}"):
        score(*files)
    assert raysweep_json("score", *files, "--columns", f"pred={column}")["err"] == 1 / 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pred.csv", "raw,norm,\nu,you,u\n\nr,are,are\n"),
        ("pred.jsonl", '{"raw": ["u"], "norm": ["you"], "pred": ["u"]}\n{"raw": ["r"], "norm": ["are"]}'),
        ("pred.jsonl", '{"raw": ["u"], "pred": ["u"]}\n{"raw": ["r"], "pred": null}'),
    ],
)
def test_predictions_that_are_unnamed_or_missing_are_not_made_up_from_the_gold(name, content, tmp_path):
    with pytest.raises(RaysweepError, match=rf"{name}, line \d"):
        score(put(tmp_path / "gold.norm", "u\tyou\n\nr\tare\n"), put(tmp_path / name, content))


def test_one_file_is_not_both_gold_and_predictions_by_the_same_one_of_several_columns(tmp_path):
    both = put(tmp_path / "both.csv", "raw,target,output\nu,you,u\nr,are,are\n")
    with pytest.raises(RaysweepError, match="--columns gold=target"):
        score(both, both, columns={"pred": "output"})
    assert score(both, both, columns={"gold": "target", "pred": "output"})["err"] == 1 / 2


@pytest.mark.parametrize("predictions", ["u\tu\nr\tare\n", ",raw,prediction\n0,u,u\n1,r,are\n"])
@pytest.mark.parametrize(
    ("gold", "columns"),
    [("a,b\nu,you\nr,are\n", {"raw": "a", "gold": "b"}), ("you,u\nare,r\n", {"raw": 2, "gold": 1})],
)
def test_predictions_need_not_share_the_golds_columns(gold, columns, predictions, tmp_path):
    name = "pred.csv" if "," in predictions else "pred.norm"
    files = put(tmp_path / "gold.csv", gold), put(tmp_path / name, predictions)
    assert score(*files, columns=columns)["err"] == 1 / 2


def test_languages_may_come_in_any_order_and_codabench_weighs_its_two_groups_equally(tmp_path):
    guesses = {"en": "you", "vi": "u", "de": "you", "nl": "you"}
    for code in guesses:
        put(tmp_path / "dev" / code / "dev.norm", f"u\tyou\n\n{code}\t{code}\n")
    rows = [{"raw": ["u"], "lang": code, "pred": [guess]} for code, guess in guesses.items()]
    rows += [{"raw": [code], "lang": code, "pred": [code]} for code in guesses]
    predictions = put(tmp_path / "predictions.json", json.dumps(rows))
    scores = score(tmp_path / "dev", predictions)
    assert (scores["mean_err"], scores["codabench_err"]) == (3 / 4, 1 / 2)
    assert "Codabench  50.00" in raysweep("score", tmp_path / "dev", predictions)
    with pytest.raises(RaysweepError, match="ends before this sentence, which is in nl"):
        score(tmp_path / "dev", put(predictions, json.dumps(rows[:-1])))


@pytest.mark.parametrize("predictions", ["u\tyou\nr\tr\n", "u\tyou\n\t,\nr\tr\n\n\t!\n"])
def test_inserted_words_are_not_scored(predictions, tmp_path):
    gold = put(tmp_path / "dev.txt", "u\tyou\n\t,\nr\tare\n\n\t!\n")
    scores = score(gold, put(tmp_path / "pred.norm", predictions))
    assert (scores["tokens"], scores["err"]) == (2, 1 / 2)


def test_the_remedy_for_predictions_without_a_header_works(gold, tmp_path):
    predictions = put(tmp_path / "pred.tsv", PRED)
    with pytest.raises(RaysweepError, match="--columns pred=2"):
        score(gold, predictions)
    assert score(gold, predictions, columns={"pred": 2})["err"] == 1 / 5


def test_words_that_only_look_equal_are_explained(tmp_path):
    with pytest.raises(RaysweepError, match="normal forms differ"):
        score(put(tmp_path / "gold.norm", "\xe9\te\n"), put(tmp_path / "pred.norm", "e\u0301\te\n"))


def test_the_predictions_beside_the_gold_are_not_called_unused(tmp_path):
    both = put(tmp_path / "both.csv", "raw,gold,pred,note\nu,you,u,\n")
    assert score(both, both)["notices"] == [f"{both}: the column 'note' is not used."]
