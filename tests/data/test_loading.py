import subprocess
import sys

import pytest

from raysweep.data.loading import load_corpus
from raysweep.errors import RaysweepError
from raysweep.trainers.lookup import lookup_table, score_table
from tests.data.savers import masked, norm, norm_text, parquet_shards, put, sentences


def numbered(tag, count):
    return [[(f"{tag}{i}", "x"), (".", f"{tag}{i}")] for i in range(count)]


def tokens(split):
    return [split.pairs[i] for i in split.tokens]


@pytest.mark.parametrize(
    ("files", "sizes", "source"),
    [
        (["train", "dev", "test"], [100, 20, 30], "official"),
        (["train", "test"], [90, 10, 30], "official"),
        (["train", "dev"], [100, 10, 10], "held-out"),
        (["train"], [80, 10, 10], "held-out"),
    ],
)
def test_the_split_rule_keeps_sentences_whole_and_loses_none(files, sizes, source, tmp_path):
    given = {name: numbered(name, {"train": 100, "dev": 20, "test": 30}[name]) for name in files}
    for name, split in given.items():
        put(tmp_path / "xx" / f"{name}.norm", norm_text(split))
    language = load_corpus(tmp_path).languages["xx"]
    splits = [tokens(split) for split in (language.train, language.dev, language.test)]
    assert [len(split) // 2 for split in splits] == sizes
    assert language.test_source == source
    found = [split[i : i + 2] for split in splits for i in range(0, len(split), 2)]
    assert sorted(found) == sorted(sentence for split in given.values() for sentence in split)


def test_held_out_sentences_and_the_demo_never_change_since_trial_ids_depend_on_them(tmp_path):
    put(tmp_path / "xx/train.norm", norm_text(numbered("s", 20)))
    language = load_corpus(tmp_path).languages["xx"]
    assert [raw for raw, _ in tokens(language.dev)[::2] + tokens(language.test)[::2]] == [
        "s10",
        "s18",
        "s14",
        "s16",
    ]
    assert load_corpus("demo").languages["synth-d"].digest.startswith("dbaf85fcc3ffd606")


def test_stray_blank_lines_do_not_make_sentences_of_a_word_list(tmp_path):
    lines = [f"w{i}\tx\n" + "\n" * (i in (4, 9)) for i in range(500)]
    put(tmp_path / "xx/train.norm", "".join(lines))
    language = load_corpus(tmp_path).languages["xx"]
    assert [len(split) for split in (language.train, language.dev, language.test)] == [400, 50, 50]


def test_a_sweep_inside_the_corpus_folder_is_passed_over(tmp_path):
    put(tmp_path / "xx/train.norm", norm_text(numbered("s", 20)))
    for name in ("raysweep.json", "results/0.json"):
        put(tmp_path / "outputs/sweep" / name, "{}")
    assert load_corpus(tmp_path).notices == ()


def test_raw_words_with_a_space_are_pointed_out(tmp_path):
    put(tmp_path / "xx/train.csv", "raw,norm\n" + "ok,ok\n" * 300 + "u r,you are\n")
    (notice,) = load_corpus(tmp_path).notices
    assert notice.startswith("xx: 1 changed word(s) hold a space, such as 'u r'")


def test_a_one_column_test_file_is_masked_whatever_its_name(tmp_path):
    put(tmp_path / "en/train.norm", norm_text(sentences("a", 8)))
    put(tmp_path / "en/test.norm", norm_text(masked(sentences("b", 8)), between=""))
    english = load_corpus(tmp_path).languages["en"]
    assert english.test_source == "held-out"
    assert not any(raw.startswith("b") for raw, _ in english.test.pairs)


def test_languages_are_chosen_by_either_name_and_decide_the_vocabulary(tmp_path):
    norm(tmp_path)
    put(tmp_path / "zz/train.norm", b"not chosen, so never read \xff")
    put(tmp_path / "el/train.norm", norm_text(sentences("ω", 8)))
    corpus = load_corpus(tmp_path, ["tur_deu", "no"])
    assert list(corpus.languages) == ["no", "trde"]
    assert "ω" not in corpus.vocabulary.symbols
    with pytest.raises(RaysweepError, match="no data for ja; it has el, en, no, trde, zz"):
        load_corpus(tmp_path, ["en", "ja"])
    with pytest.raises(RaysweepError, match="`languages` names none"):
        load_corpus(tmp_path, [])


def test_one_languages_folder_is_a_corpus(tmp_path):
    norm(tmp_path)
    assert (
        load_corpus(tmp_path / "en").languages["en"].digest
        == load_corpus(tmp_path, ["en"]).languages["en"].digest
    )


def test_a_second_copy_adds_nothing_and_a_different_one_is_refused(tmp_path):
    put(tmp_path / "en/train.norm", norm_text(sentences("a", 8)))
    alone = load_corpus(tmp_path).languages["en"].digest
    put(tmp_path / "eng/train.tsv", "raw\tnorm\n" + norm_text(sentences("a", 8)))
    assert load_corpus(tmp_path).languages["en"].digest == alone
    put(tmp_path / "eng/train.tsv", "raw\tnorm\n" + norm_text(sentences("b", 8)))
    with pytest.raises(RaysweepError, match=r"en/train\.norm and .*eng/train\.tsv both hold"):
        load_corpus(tmp_path)


def test_a_missing_shard_is_refused(tmp_path):
    parquet_shards(tmp_path)
    (tmp_path / "data/train-00001-of-00002.parquet").unlink()
    with pytest.raises(RaysweepError, match="one of 2 shards, but 1"):
        load_corpus(tmp_path)


@pytest.mark.parametrize(
    ("name", "count", "cause"),
    [
        ("en/dev.norm", 9, "no training split for en"),
        ("en/train.norm", 1, "too few to hold out"),
        ("en/words.norm", 9, "holds no corpus"),
        ("en+de/train.norm", 9, "cannot be a language code"),
    ],
)
def test_folders_that_make_no_corpus_say_why(name, count, cause, tmp_path):
    put(tmp_path / name, norm_text(numbered("s", count)))
    with pytest.raises(RaysweepError, match=cause):
        load_corpus(tmp_path)


def test_the_demos_languages_share_spellings_with_conflicting_labels():
    languages = load_corpus("demo").languages.values()
    pooled = lookup_table([language.train for language in languages])
    for language in languages:
        alone = score_table(lookup_table([language.train]), language.dev).err
        assert 0.3 < score_table(pooled, language.dev).err < alone < 1


def test_loading_norm_files_imports_nothing_heavy(tmp_path):
    norm(tmp_path)
    program = "import sys, raysweep.data.loading as l; l.load_corpus(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert not {"pyarrow", "pandas", "pooch", "torch"}.intersection(modules)


@pytest.mark.parametrize(("usual", "slip"), [("en", "en."), ("xx", "XX"), ("en", "ｅｎｇ")])
def test_a_slip_in_typing_founds_no_language(usual, slip, tmp_path):
    put(tmp_path / "train.csv", "raw,norm,lang\n" + f"u,you,{usual}\n" * 9 + f"u,you,{slip}\n" * 3)
    with pytest.raises(RaysweepError, match="look alike"):
        load_corpus(tmp_path)


def test_a_corpus_folder_with_spaces_in_its_name_still_names_its_language(tmp_path):
    put(tmp_path / "My tweets (2)/train.norm", norm_text(sentences("a", 8)))
    assert list(load_corpus(tmp_path / "My tweets (2)").languages) == ["My_tweets_(2)"]


def test_the_home_of_an_unknown_user_is_a_missing_folder():
    with pytest.raises(RaysweepError, match="is not a folder"):
        load_corpus("~no-such-user/corpus")
