import random
import re
import subprocess
import sys

import pytest

from raysweep import Normalizer, RaysweepError
from raysweep.model.export import export
from raysweep.model.prediction import predict
from raysweep.model.predictor import Predictor
from tests.data.command import raysweep, raysweep_json
from tests.data.savers import norm_text, put, sentences
from tests.model.sweeps import counts_of, train

SPACE = {
    "seeds": [0],
    "model": {"width": 32, "layers": 1, "heads": 2, "feedforward": 32, "dropout": 0, "language_tag": True},
    "train": {"max_steps": 120, "batch_size": 32, "lr": 0.01, "eval_every": 120},
}
PHONES = {"가": "k a̠", "나": "n a̠", "한": "h a̠ n"}
TRAINER = """
import pathlib
pathlib.Path(__file__).with_name("was-run").touch()

class Copy:
    def __init__(self, data, settings, seed, device): pass
    def train(self, steps): pass
    def predict(self, sentences, language): return sentences
    def save(self, folder): pass
    def load(self, folder): pass
"""


def line(task, word):
    if task == "g2p":
        return f"{word}\t{' '.join(PHONES.get(syllable, '?') for syllable in word)}\n"
    return f"{word}\t{word}한\tV;PST\n"


@pytest.fixture(scope="module", params=["g2p", "inflection"])
def study(request, tmp_path_factory):
    """Test has an unknown symbol, a word that only the limit of 63 symbols allows, and a longer one."""
    task, root, rng = request.param, tmp_path_factory.mktemp("task"), random.Random(0)
    for code in ("kor", "jje"):
        for split, size in {"train": 60, "dev": 8, "test": 20}.items():
            words = ["".join(rng.choices(list(PHONES), k=rng.randint(1, 2))) for _ in range(size)]
            words += ["é", "가" * 20, "가" * 40] * (split == "test")
            put(root / f"corpus/{code}_{split}.tsv", "".join(line(task, word) for word in words))
    store = train(root / "sweep", SPACE | {"task": task, "data": str(root / "corpus"), "k": "all"})
    export(store.location, root / "model")
    return task, root, next(store.results())


def test_export_predict_and_score_give_the_stored_counts(study, tmp_path):
    task, root, result = study
    gold, output = root / "corpus/kor_test.tsv", tmp_path / "pred.tsv"
    raysweep("predict", root / "model", gold, "--output", output, "--task", task)
    scores = raysweep_json("score", gold, output, "--task", task)
    same = sum(
        a == b for a, b in zip(*(path.read_text().splitlines() for path in (gold, output)), strict=True)
    )
    assert scores["correct"] == same == result.test["kor"].correct > 10
    assert scores["tokens"] == result.test["kor"].tokens == 23
    assert [bool(row.split("\t")[1]) for row in output.read_text().splitlines()[-3:]] == [False, True, False]
    assert f"{result.trial.metric.of(result.test['kor']):.4f} |" in (root / "model/README.md").read_text()


def test_empty_answers_are_counted(study, capsys):
    root = study[1]
    predict(root / "model", root / "corpus/kor_test.tsv")
    assert re.search(r"empty answer: 2, such as 'é.*kor_test.tsv, line 21\)", capsys.readouterr().err)


def test_a_masked_list_goes_through_a_pipe_and_hangul_comes_back_whole(study):
    task, root, _ = study
    raw = "가" if task == "g2p" else "가\tV;PST"
    command = [sys.executable, "-m", "raysweep", "predict", root / "model", "--language", "ko"]
    assert subprocess.check_output(command, input=f"{raw}\n".encode()).decode() == line(task, "가")
    assert Predictor(root / "model", "kor").words([raw]) == [line(task, "가").split("\t")[1].strip()]


def test_what_a_model_cannot_serve_is_refused(study, tmp_path):
    task, root, _ = study
    with pytest.raises(RaysweepError, match=r"trained on jje, kor, not on ukr.*give --language"):
        predict(root / "model", put(tmp_path / "ukr_test.tsv", line(task, "가")))
    with pytest.raises(RaysweepError, match="serves jje, kor"):  # the folder is no language
        predict(root / "model", put(tmp_path / "word/words.tsv", line(task, "가")))
    with pytest.raises(RaysweepError, match="Apply it with `raysweep predict`"):
        Normalizer(root / "model")


def test_a_stored_trial_shows_its_predictions_beside_the_gold(study, tmp_path):
    task, root, result = study
    output = tmp_path / "pred.tsv"
    predict(root / "sweep", trial=result.trial.id, language="jje", split="test", output=output)
    scores = raysweep_json("score", output, output, "--task", task)
    assert (scores["tokens"], scores["correct"]) == (23, result.test["jje"].correct)


@pytest.fixture(scope="module")
def trainers(tmp_path_factory):
    root = tmp_path_factory.mktemp("trainers")
    for code in ("aa", "bb"):
        for split in ("train", "dev", "test"):
            put(root / f"corpus/{code}/{split}.norm", norm_text(sentences(code + split, 9)))
    arms = {
        "network": {"train": {"max_steps": 30}},
        "table": {"trainer": "lookup", "budget": 20},
        "own": {"trainer": f"{put(root / 'own.py', TRAINER)}:Copy"},
    }
    space = SPACE | {"data": str(root / "corpus"), "subsets": [["aa"]], "score": "all", "arms": arms}
    store = train(root / "sweep", space)
    (root / "was-run").unlink(missing_ok=True)
    return root, {result.trial.trainer: result for result in store.results()}


@pytest.mark.parametrize("trainer", ["transformer", "lookup"])
@pytest.mark.parametrize(("code", "split"), [("aa", "dev"), ("bb", "test")])
def test_a_built_in_trainer_repeats_its_stored_counts_zero_shot_too(trainer, code, split, trainers, tmp_path):
    root, results = trainers
    result = results[trainer]
    printed = raysweep(
        "predict", root / "sweep", "--trial", result.trial.id, "--language", code, "--split", split
    )
    assert printed.startswith("raw\tgold\tpred\n")
    scores = raysweep_json("score", root / f"corpus/{code}/{split}.norm", put(tmp_path / "pred.tsv", printed))
    assert counts_of(scores) == getattr(result, split)[code]


def test_only_a_transformer_is_exported_and_an_own_trainer_is_never_run(trainers, tmp_path):
    root, results = trainers
    own = results["Copy"].trial.id
    with pytest.raises(RaysweepError, match="your own trainer, Copy"):
        predict(root / "sweep", trial=own, language="aa", split="dev")
    with pytest.raises(RaysweepError, match="your own trainer, Copy"):
        export(root / "sweep", tmp_path, trial=own)
    with pytest.raises(RaysweepError, match="is a lookup table"):
        export(root / "sweep", tmp_path, trial=results["lookup"].trial.id)
    assert export(root / "sweep", tmp_path).trial == results["transformer"].trial
    assert not (root / "was-run").exists()


@pytest.mark.parametrize("options", [{"trial": "x"}, {"split": "dev"}, {"trial": "x", "split": "train"}])
def test_a_trial_needs_its_id_and_a_split(options, trainers):
    with pytest.raises(RaysweepError, match="give --trial ID and --split dev"):
        predict(trainers[0] / "sweep", **options)
