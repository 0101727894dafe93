import json
import random
import shutil
from pathlib import Path

import pytest
import safetensors.torch

from raysweep import Normalizer, RaysweepError
from raysweep.data.loading import read_releases
from raysweep.data.sampling import test_split as scored_split
from raysweep.model.card import model_card
from raysweep.model.export import export
from raysweep.model.network import Network
from raysweep.scoring import Marks
from raysweep.store import Store
from raysweep.trainers.lookup import lookup_table, score_table
from tests.data.command import raysweep, raysweep_json
from tests.data.savers import AWKWARD, masked, norm_text, put
from tests.model.sweeps import counts_of, train
from tests.store.s3 import s3_server

SPACE = {
    "k": [1, 2],
    "seeds": [0],
    "model": {"width": 32, "layers": 1, "heads": 2, "feedforward": 32, "dropout": 0},
    "train": {"max_steps": 150, "batch_size": 48, "lr": 0.01, "eval_every": 50},
    "arms": {
        "plain": {},
        "informed": {"k": [2], "test_sample": 200, "model": {"language_tag": True, "adapter": 4}},
    },
}
TRAINED = [("ka", ""), ("mi", "mi na"), ("k" * 33, "k"), ("ko", "k" * 33)] + [(w, w) for w in AWKWARD]
UNSEEN = [("k" * 33, "k" * 33), ("😀", "😀"), ("😀", "ka"), ("ki", "😀")]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two of the demo's languages with every awkward kind of pair. `no` has no test gold."""
    root, rng = tmp_path_factory.mktemp("corpus"), random.Random(0)
    for code, release in zip(["en", "no"], read_releases(None).languages.values(), strict=False):
        for name, sentences in release.gold.items():
            rare = TRAINED if name == "train" else TRAINED + UNSEEN
            split = [[*sentence.pairs, rng.choice(rare)] for sentence in sentences]
            put(root / code / f"{name}.norm", norm_text(split))
        put(root / code / "test.norm.masked", norm_text(masked(split), between=""))
    (root / "no/test.norm").unlink()
    return root


@pytest.fixture(scope="module")
def store(corpus, tmp_path_factory):
    return train(tmp_path_factory.mktemp("sweep"), SPACE | {"data": str(corpus)})


def test_scoring_without_decoding_equals_real_greedy_decoding(store, tmp_path):
    languages, results = store.read_corpus().languages, list(store.results())
    assert len(results) == 4
    for result in results:
        export(
            store.location,
            trial=result.trial.id,
            language=result.trial.subset[0],
            to=tmp_path / result.trial.id,
        )
        normalizer = Normalizer(tmp_path / result.trial.id, model_only=True)
        for code in result.trial.subset:
            test = scored_split(languages[code], result.trial.test_sample)
            for split, stored in [(languages[code].dev, result.dev), (test, result.test)]:
                words = [raw for raw, _ in split.pairs]
                assert (
                    Marks.of(split.pairs, normalizer.words(words, code), split.counts).counts()
                    == stored[code]
                )
                assert 0.2 < stored[code].correct / stored[code].tokens < 1


@pytest.mark.parametrize("output", ["predictions.norm", "submission.zip"])
def test_export_normalize_and_score_give_the_stored_err(output, corpus, store, tmp_path):
    result = next(result for result in store.results() if result.trial.subset == ("en",))
    saved = raysweep_json("export", store.location, "--trial", result.trial.id, "--to", tmp_path / "model")
    guarded = counts_of(saved["test"]["guarded"])
    for command, options, expected in [
        ("normalize", ["--model-only"], result.test["en"]),
        ("normalize", [], guarded),
        ("predict", [], guarded),
    ]:
        raysweep(
            command, tmp_path / "model", corpus / "en/test.norm.masked", "-o", tmp_path / output, *options
        )
        assert counts_of(raysweep_json("score", corpus / "en/test.norm", tmp_path / output)) == expected
    assert guarded.err > result.test["en"].err > 0


def test_a_held_out_test_is_labelled_and_can_be_scored_again(corpus, store, tmp_path):
    result = next(result for result in store.results() if result.trial.subset == ("no",))
    printed = raysweep("export", store.location, "--trial", result.trial.id, "--to", tmp_path / "model")
    assert "test (held-out)" in printed and "test (held-out)" in (tmp_path / "model/README.md").read_text()
    raysweep("data", "split", corpus, "--to", tmp_path / "splits")
    gold = tmp_path / "splits/no/test.held-out.norm"
    raysweep("normalize", tmp_path / "model", gold, "-o", tmp_path / "pred.norm", "--model-only")
    assert counts_of(raysweep_json("score", gold, tmp_path / "pred.norm")) == result.test["no"]


def test_the_best_on_dev_is_taken_and_its_card_sets_it_beside_the_lookup_table(corpus, store, tmp_path):
    saved = export(store.location, language="eng", to=tmp_path)
    errs = [result.dev["en"].err for result in store.results() if "en" in result.dev]
    assert saved.dev.model.err == max(errs) > min(errs)
    english = store.read_corpus().languages["en"]
    lookup, card = (
        score_table(lookup_table([english.train]), english.dev),
        (tmp_path / "README.md").read_text(),
    )
    assert f"| {saved.dev.guarded.err:.4f} | {max(errs):.4f} | {lookup.err:.4f} |" in card
    unseen = saved.test.guarded_errors.unseen
    assert f"| {unseen.broken / (unseen.tokens - unseen.changed):.2%} |" in card
    assert "holds words of the corpus" in card
    files = {"README.md", "guard.json", "model.safetensors", "settings.json"}
    assert {path.name for path in tmp_path.iterdir()} == files
    Network(saved.trial.model, saved.full_vocabulary()).load_state_dict(
        safetensors.torch.load_file(tmp_path / "model.safetensors")
    )


def test_the_card_says_when_scores_came_from_bf16_and_keeps_names_as_text(store, tmp_path):
    saved = export(store.location, language="en", to=tmp_path)
    assert "bf16" not in model_card(saved, "", synthetic=False)
    other = saved.model_copy(update={"provenance": {"step": "fused bfloat16"}, "language": "<b>|*"})
    card = model_card(other, "", synthetic=True)
    assert "computed in bf16" in card and "synthetic" in card and r"\<b\>\|\*" in card


def test_an_export_can_be_repeated_but_overwrites_nothing_else(store, tmp_path):
    export(store.location, language="en", to=tmp_path / "model")
    card = put(tmp_path / "model/README.md", "my notes")
    (tmp_path / "model/model.safetensors").unlink()
    export(store.location, language="en", to=tmp_path / "model")
    assert Normalizer(tmp_path / "model").language == "en"
    for folder in (tmp_path / "model", tmp_path):
        with pytest.raises(RaysweepError, match="already holds other files"):
            export(store.location, language="no", to=folder)
    assert card.read_text() == "my notes"
    settings = tmp_path / "model/settings.json"
    put(
        settings,
        json.dumps(json.loads(settings.read_text()) | {"guard_sha256": "as another processor fits it"}),
    )
    with pytest.raises(RaysweepError, match="with another guard"):  # which the card would not describe
        export(store.location, language="en", to=tmp_path / "model")


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "has the languages en, no. Name one"),
        ({"language": "de"}, "has the languages en, no"),
        ({"trial": "0123"}, "no finished trial 0123"),
    ],
)
def test_a_wrong_choice_says_what_there_is(choice, message, store, tmp_path):
    with pytest.raises(RaysweepError, match=message):
        export(store.location, to=tmp_path / "model", **choice)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("lost", "message"), [("weights", "has no weights"), ("results", "No trial with en")]
)
def test_a_sweep_with_nothing_to_export_says_why(lost, message, store, tmp_path):
    copy = shutil.copytree(store.folder, tmp_path / "sweep", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(RaysweepError, match=message):
        export(copy, language="en", to=tmp_path / "model")


def test_a_trial_of_an_earlier_vocabulary_is_not_exported_with_the_present_one(corpus, store, tmp_path):
    earlier = next(result.trial.id for result in store.results() if result.trial.subset == ("en",))
    copy = shutil.copytree(store.folder, tmp_path / "sweep")
    train(
        copy,
        {
            "data": str(corpus),
            "languages": ["en"],
            "seeds": [0],
            "model": SPACE["model"],
            "train": {"max_steps": 1},
        },
    )
    with pytest.raises(RaysweepError, match="trained on other data"):
        export(copy, trial=earlier, to=tmp_path / "model")
    assert export(copy, to=tmp_path / "model").trial_id != earlier


def test_a_split_with_no_changed_word_has_no_err_and_no_say_in_early_stopping(corpus, tmp_path):
    shutil.copytree(corpus / "en", tmp_path / "corpus/en")
    for name, pair in {"train": ("u", "you"), "dev": ("u", "u"), "test": ("u", "u")}.items():
        put(tmp_path / f"corpus/flat/{name}.norm", norm_text([[pair]]))
    store = train(tmp_path / "sweep", SPACE | {"data": str(tmp_path / "corpus"), "arms": {"a": {"k": [2]}}})
    (result,) = store.results()
    assert result.best_step == max(result.curve, key=lambda point: point.dev["en"].err).step > 50
    printed = raysweep("export", store.location, "--language", "flat", "--to", tmp_path / "model")
    assert "none" in printed and "| none | none |" in (tmp_path / "model/README.md").read_text()


def test_a_sweep_of_one_trial_needs_no_language_and_its_model_serves_them_all(corpus, tmp_path):
    space = SPACE | {"data": str(corpus), "arms": {"a": {"k": [2], "train": {"max_steps": 1}}}}
    store = train(tmp_path / "sweep", space)
    printed = raysweep("export", store.location, "--to", tmp_path / "model")
    assert all(row in printed for row in ("en test (official)", "no test (held-out)", "mean"))
    normalizer = Normalizer(tmp_path / "model")
    assert [normalizer.text("mi", code) for code in ("en", "no")] == ["mi na", "sona"]
    assert raysweep("normalize", tmp_path / "model", put(tmp_path / "no/in.txt", "mi")) == "sona"
    with pytest.raises(RaysweepError, match=r"serves en, no\. Name one of them with --language"):
        raysweep("normalize", tmp_path / "model", stdin="mi")


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    """With too little dev data for a gate."""
    root = tmp_path_factory.mktemp("table")
    pairs = [("2", "to")] * 5 + [("20", "20-year"), ("goin'", "going"), ("girls'", "girls"), ("u", "you")]
    for split in ("train", "dev", "test"):
        put(root / f"corpus/icelandic/{split}.norm", norm_text([pairs]))
    space = {"data": str(root / "corpus"), "seeds": [0], "model": SPACE["model"], "train": {"max_steps": 1}}
    export(train(root / "sweep", space).location, root / "model")
    return root / "model"


def test_running_text_edits_numbers_and_words_in_quotes_only_as_training_did(table_model):
    normalizer = Normalizer(table_model)
    assert normalizer.text("goin' 2 'the 20 girls'") == "going to 'the 20 girls'"
    assert normalizer.words(["20"]) == ["20-year"]


@pytest.mark.parametrize(("language", "expected"), [("is", "you"), ("Icelandic", "you"), ("fo", "u")])
def test_a_language_that_a_corpus_spells_out_is_found_by_its_code(language, expected, table_model):
    assert raysweep("normalize", table_model, "--language", language, stdin="u") == expected


def test_a_sweep_of_format_1_exports_with_a_guard(tmp_path):
    stored = Path(__file__).parents[1] / "store/format-1/sweep"
    sweep = shutil.copytree(stored, tmp_path / "sweep")
    saved = export(sweep, tmp_path / "model", language="en")
    train_split = Store(sweep).read_corpus().languages["en"].train
    words, table = [raw for raw, _ in train_split.pairs], lookup_table([train_split])
    assert train_split.lengths is None and table
    assert Normalizer(tmp_path / "model").words([*words, "new"]) == [*(table.get(w, w) for w in words), "new"]
    assert saved.test.guarded == saved.test.lookup


def test_a_damaged_guard_is_refused(store, tmp_path):
    export(store.location, tmp_path, language="en")
    put(tmp_path / "guard.json", (tmp_path / "guard.json").read_text().replace("mi na", "mi no"))
    with pytest.raises(RaysweepError, match=r"guard\.json is missing or damaged"):
        Normalizer(tmp_path)


def test_sweep_and_model_may_lie_in_a_bucket(store, tmp_path):
    local = export(store.location, language="en", to=tmp_path)
    with s3_server() as server:
        bucket = server.new_bucket()
        remote = Store(f"{bucket}/sweep")
        for path in filter(lambda path: path.is_file(), store.folder.rglob("*")):
            remote.write_file(str(path.relative_to(store.folder)), path.read_bytes())
        printed = raysweep_json("export", f"{bucket}/sweep", "--language", "en", "--to", f"{bucket}/model")
        assert printed == json.loads(local.model_dump_json())
        text = "ka ko mi sa tuu\n"
        assert raysweep("normalize", f"{bucket}/model", stdin=text) == Normalizer(tmp_path).text(text)
        with pytest.raises(RaysweepError, match="already holds other files"):
            export(f"{bucket}/sweep", language="en", to=f"{bucket}/sweep")
