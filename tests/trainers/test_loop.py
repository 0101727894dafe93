"""The loop around a user's trainer, without Ray."""

import io
import pickle
import subprocess
import sys
import zipfile
from collections import Counter
from dataclasses import astuple
from itertools import chain

import pytest

from raysweep.data.corpus import Corpus, Language, Split
from raysweep.data.sampling import training_sentences
from raysweep.errors import RaysweepError
from raysweep.scoring import Counts
from raysweep.store import Store
from raysweep.study.settings import TrainSettings
from raysweep.study.trial import Trial
from raysweep.trainers.loop import run_trial
from raysweep.trainers.source import TrainerSource

TRAIN = [[("u", "you"), ("go", "go")], [("r", "are"), ("u", "you"), ("ok", "ok")], [("lol", "lol")]]
DEV = [[("u", "you"), ("go", "go")], [("r", "are")]]
TEST = [[("u", "you"), ("r", "r"), ("r", "our")], [("tmrw", "tomorrow"), ("new", "new")]]
ENGLISH = Language(*map(Split.of_sentences, (TRAIN, DEV, TEST)), "official")
OTHER = Language(*[Split.of_sentences([[("u", "u"), ("x", "y")]])] * 3, "official")
CORPUS = Corpus({"en": ENGLISH, "hr": OTHER})

# It knows `u` from step 20 on, and forgets it from step 40 on.
SCRIPTED = """
class Scripted:
    calls = []

    def __init__(self, data, settings, seed, device):
        self.step = 0
        self.calls.append((data, settings, seed, device))

    def train(self, steps):
        self.step += steps
        self.calls.append(self.step)
        return 1 / self.step

    def predict(self, sentences, language):
        self.calls.append(sentences)
        return [["you" if w == "u" and 20 <= self.step < 40 else w for w in words] for words in sentences]

    def save(self, folder):
        (folder / "step").write_text(str(self.step))

    def load(self, folder):
        self.step = int((folder / "step").read_text())
"""
PLANS_ITSELF = "import raysweep; raysweep.plan({'data': 'demo', 'trainer': __file__ + ':Scripted'})"


def source_of(folder, code=SCRIPTED):
    (folder / "mine.py").write_text(f"# {folder}\n{code}")
    return TrainerSource.find("mine.py:Scripted", folder)


def start(store, source, train=None, **fields):
    train = TrainSettings(**{"max_steps": 100, "eval_every": 10, "patience": 30} | (train or {}))
    trial = Trial(**{"subset": ("en",), "train": train, "data": "", "trainer": "any"} | fields)
    return trial, run_trial(trial, CORPUS, store, source, "cpu", keep_weights=True, checkpoint_seconds=60)


def result_of(folder, source, train=None, **fields):
    store = Store(folder / "out")
    trial, progress = start(store, source, train, **fields)
    assert list(progress)[-1].state == "done"
    return store.read_result(trial.id)


def test_it_stops_early_and_tests_and_keeps_the_best_state(tmp_path):
    result = result_of(tmp_path, source_of(tmp_path))
    assert (result.best_step, result.steps) == (20, 50)
    assert (result.dev["en"], result.test["en"]) == (Counts(3, 2, 2), Counts(5, 3, 3))
    assert [point.loss for point in result.curve] == pytest.approx([1 / step for step in range(10, 60, 10)])
    weights = Store(tmp_path / "out").read_weights(result.trial.id)
    assert zipfile.ZipFile(io.BytesIO(weights)).read("step") == b"20"


def test_a_falling_schedule_runs_to_the_cap(tmp_path):
    assert result_of(tmp_path, source_of(tmp_path), {"schedule": "linear"}).steps == 100


def test_a_trainer_gets_sentences_and_its_own_keys_and_no_held_out_gold(tmp_path):
    source = source_of(tmp_path)
    result_of(tmp_path, source, own={"model": {"hidden": 7}})
    (data, settings, seed, device), *calls = source.load().calls
    assert (data, device) == ({"en": TRAIN}, "cpu")
    assert (settings["model"]["hidden"], settings["train"]["max_steps"]) == (7, 100)
    assert 0 <= seed < 2**31
    assert calls[-1] == [["u", "r", "r"], ["tmrw", "new"]]
    assert "tomorrow" not in repr(calls)


def test_a_closed_trial_resumes_where_it_was_on_a_node_without_the_file(tmp_path):
    source = source_of(tmp_path)
    whole = result_of(tmp_path / "whole", source)
    (tmp_path / "mine.py").unlink()
    source = pickle.loads(pickle.dumps(source))
    _, progress = start(Store(tmp_path / "out"), source)
    assert [next(progress).step for _ in range(3)] == [10, 20, 30]
    progress.close()
    source.load().calls.clear()
    assert result_of(tmp_path, source) == whole
    assert [call for call in source.load().calls if isinstance(call, int)] == [40, 50]


def test_a_link_in_a_saved_state_comes_back_as_what_it_points_to(tmp_path):
    saving = '(folder / "step").write_text(str(self.step))'
    linked = f'(folder / "last").symlink_to("first"); (folder := folder / "first").mkdir(); {saving}'
    source = source_of(
        tmp_path, SCRIPTED.replace(saving, linked).replace('"step").read', '"last/step").read')
    )
    _, progress = start(Store(tmp_path / "out"), source)
    assert next(progress).step == 10
    progress.close()
    result = result_of(tmp_path, source)
    weights = Store(tmp_path / "out").read_weights(result.trial.id)
    assert (result.steps, zipfile.ZipFile(io.BytesIO(weights)).read("last/step")) == (50, b"20")


def test_a_checkpoint_that_the_trainer_cannot_load_is_named(tmp_path):
    source = source_of(tmp_path, SCRIPTED.replace('"step").read', '"other").read'))
    trial, progress = start(Store(tmp_path / "out"), source)
    next(progress), progress.close()
    (ending,) = start(Store(tmp_path / "out"), source)[1]
    assert ending.cause.endswith(f"delete {tmp_path}/out/checkpoints/{trial.id}.bin")


def test_the_lookup_table_with_zero_shot_scores_and_errors(tmp_path):
    result = result_of(tmp_path, None, {"max_steps": 1}, zero_shot=("hr",))
    assert result.test == {"en": Counts(5, 3, 2), "hr": Counts(2, 1, 0)}
    assert (list(result.dev), list(result.curve[0].dev)) == (["en", "hr"], ["en"])
    # tokens, changed, missed, wrong, broken
    assert astuple(result.errors["en"]) == ((3, 2, 0, 1, 1), (2, 1, 1, 0, 0))
    assert result.curve[0].loss is None


def test_a_test_sample_is_scored(tmp_path):
    assert result_of(tmp_path, None, {"max_steps": 1}, test_sample=2).test["en"].tokens == 2


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("return 1 / self.step", "return 1 / 0", "Scripted.train raised ZeroDivisionError"),
        ("return 1 / self.step", "raise SystemExit(0)", "Scripted.train raised SystemExit"),
        ("return 1 / self.step", "return float('nan')", "a loss of nan"),
        ("return 1 / self.step", "return {}", "returned a dict"),
        ("for w in words]", "for w in words[1:]]", "1 predictions for the 2 words of sentence 1 of en"),
        ("for words in sentences]", "for words in sentences[1:]]", "1 sentences for 2 sentences"),
        ("return [[", "return [' '.join(s) for s in sentences] or [[", "no list for the 2 words"),
        ("else w for", "else None for", "of type NoneType"),
        ("return [[", "[[", "a NoneType for 2 sentences"),
        ("seed, device)", "seed)", "Scripted.__init__ raised TypeError"),
    ],
)
def test_a_faulty_trainer_fails_with_a_message(tmp_path, old, new, said):
    _, progress = start(Store(tmp_path / "out"), source_of(tmp_path, SCRIPTED.replace(old, new, 1)))
    (ending,) = progress
    assert (ending.state, ending.retry) == ("failed", False)
    assert said in ending.cause


def test_a_load_that_restores_nothing_gives_no_score(tmp_path):
    forgetful = source_of(tmp_path, SCRIPTED.replace("self.step = int(", "int("))
    ending = list(start(Store(tmp_path / "out"), forgetful)[1])[-1]
    assert ending.state == "failed" and "load did not bring back the best state" in ending.cause


def test_a_librarys_exception_is_placed_at_the_users_line(tmp_path):
    source = source_of(tmp_path, SCRIPTED.replace("1 / self.step", "__import__('json').loads('')"))
    (ending,) = start(Store(tmp_path / "out"), source)[1]
    assert "raised JSONDecodeError" in ending.cause and "(mine.py, line 13)" in ending.cause


def test_the_traceback_shows_the_users_line_where_the_file_is_missing(tmp_path):
    source = source_of(tmp_path, SCRIPTED.replace("1 / self.step", "1 / 0"))
    (tmp_path / "mine.py").unlink()
    (ending,) = start(Store(tmp_path / "out"), source)[1]
    assert "mine.py, line 13" in ending.cause
    assert "return 1 / 0" in ending.traceback


@pytest.mark.parametrize(
    ("spec", "code", "said"),
    [
        ("mine.py", SCRIPTED, "my_model.py:Class"),
        ("other.py:Scripted", SCRIPTED, "there is no file"),
        ("mine.py:Other", SCRIPTED, "has no class Other"),
        ("mine.py:Scripted", "class Scripted:\n  def train(self): ...", "lacks predict, save, load"),
        ("mine.py:Scripted", "import no_such_module", "ModuleNotFoundError"),
        ("mine.py:Scripted", "class Scripted(", "SyntaxError"),
        ("no_such_module:Scripted", "", "ModuleNotFoundError"),
        ("__main__:Scripted", "", "Name the class by its file"),
        ("mine.py:Scripted", f"{SCRIPTED}{PLANS_ITSELF}", 'Put that under `if __name__ == "__main__":`'),
    ],
)
def test_a_broken_trainer_is_refused_when_it_is_planned(tmp_path, spec, code, said):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(RaysweepError, match=said):
        TrainerSource.find(spec, tmp_path)


def test_the_digest_follows_the_source(tmp_path):
    assert source_of(tmp_path).digest == source_of(tmp_path).digest
    assert source_of(tmp_path).digest != source_of(tmp_path, f"{SCRIPTED}# more").digest
    assert TrainerSource.find("raysweep.trainers.lookup:Lookup", tmp_path).load().__name__ == "Lookup"


def test_the_modules_that_it_imports_from_its_folder_count_in_the_digest_and_travel(tmp_path):
    files = {
        "helpers.py": "import os, mine, raysweep; from nets import *; from nets.small import Net",
        "nets/__init__.py": "__all__ = ['starred']",
        "nets/starred.py": "",
        "nets/small.py": "from . import layers; Net = 1",
        "nets/layers.py": "def later():\n    from .deep.last import x",
        "nets/deep/last.py": "x = 1",
    }
    for name, text in {**files, "unused.py": "", "raysweep/__init__.py": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    sources = [source_of(tmp_path, f"import helpers{SCRIPTED}")]
    for name in ["unused.py", "raysweep/__init__.py", *files]:
        (tmp_path / name).write_text(files.get(name, "") + "\n# edited")
        sources.append(source_of(tmp_path, f"import helpers{SCRIPTED}"))
    assert sources[0] == sources[2] and len(set(sources)) == 1 + len(files)

    (tmp_path / "helpers.py").unlink()  # as on a node that lacks it
    (scratch := tmp_path / "scratch").mkdir()
    script = "import pickle, sys; source, scratch = pickle.load(sys.stdin.buffer); source.install(scratch)"
    script += "; source.load(); (scratch / 'nets/deep/last.py').write_text('x = 2')"
    script += "; import nets.deep.last as last; print(last.x, last.__file__, end='')"
    said = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps((sources[0], scratch)))
    assert said.decode() == f"1 {tmp_path}/nets/deep/last.py"


def test_an_installed_trainers_digest_follows_its_own_package(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/mine.py").write_text(f"import library; from . import utils{SCRIPTED}")
    script = (
        "from raysweep.trainers.source import *; print(TrainerSource.find('own.mine:Scripted', None).digest)"
    )
    digests = []
    for library, utils in [("", ""), ("# later", ""), ("", "# later")]:
        (tmp_path / "library.py").write_text(library)
        (tmp_path / "own/utils.py").write_text(utils)
        digests.append(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert digests[0] == digests[1] != digests[2]


def test_a_budget_takes_sentences_up_to_the_share_and_samples_nest():
    small, large = (
        list(chain.from_iterable(training_sentences(CORPUS, ["en"], budget, 0)["en"])) for budget in (2, 5)
    )
    assert (len(small), len(large), large[:2]) == (2, 5, small)
    assert Counter(large) <= Counter(chain.from_iterable(TRAIN))
