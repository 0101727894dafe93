import pytest

from raysweep.data.loading import load_corpus, read_releases
from raysweep.errors import RaysweepError
from tests.data.savers import put


def files_read(root, names):
    """Each file holds its own name as its only word."""
    for name in names:
        put(root / name, f"{name}\tx\n")
    releases, notices = read_releases(root)
    read = {
        sentences[0].words[0]: f"{code} {split}"
        for code, release in releases.items()
        for split, sentences in release.gold.items()
    }
    unread = sorted(notice.removeprefix(f"{root}/").partition(" is not used")[0] for notice in notices)
    return read, unread


@pytest.mark.parametrize(
    "expected",
    [
        {"en/train.norm": "en train", "en/test.txt": "en test", "es/train.txt": "es train"},
        {"en/train.norm": "en train", "fr/fr_train.norm": "fr train", "en/eng_dev.norm": "en dev"},
        {
            "de/tweets_train.norm": "de train",
            "de/tweets.dev.txt": "de dev",
            "nl/tweets-train.norm": "nl train",
        },
        {"deu_train.norm": "de train", "xx.dev": "xx dev", "dev/deu_dev.txt": "de dev"},
        {
            "norse/norse-sagas.train.txt": "norse train",
            "latin/latin-a.train.txt": "latin-a train",
            "latin/latin-b.train.txt": "latin-b train",
        },
    ],
)
def test_plain_names_give_the_language_and_the_split(expected, tmp_path):
    assert files_read(tmp_path, expected) == (expected, [])


def test_every_other_file_is_named_and_never_taken_for_the_corpus(tmp_path):
    others = [
        "all_train.norm",
        "backup/en_train.norm",
        "en/bert_test.norm",
        "en/dev.gold",
        "en/dev.norm.gz",
        "en/dev.xlsx",
        "en/train.txt",
        "en/train_part2.norm",
        "en/train_small.norm",
        "output/en_test.norm",
    ]
    put(tmp_path / "en/test.txt", "Running text, and no corpus.\n")
    put(tmp_path / "README.md", "No data.")
    (tmp_path / "fr").symlink_to(tmp_path / "unmounted")
    (tmp_path / "loop").symlink_to(tmp_path)
    read, unread = files_read(tmp_path, ["en/train.norm", *others])
    assert read == {"en/train.norm": "en train"}
    assert unread == sorted([*others, "en/test.txt", "fr", "loop"])


def test_a_dangling_link_with_a_splits_name_is_refused(tmp_path):
    put(tmp_path / "en/train.norm", "u\tyou\n" * 9)
    (tmp_path / "en/test.norm").symlink_to(tmp_path / "gone")
    with pytest.raises(RaysweepError, match=r"test\.norm does not exist"):
        load_corpus(tmp_path)


def test_a_missing_split_is_explained_by_the_file_that_was_not_read(tmp_path):
    put(tmp_path / "en/dev.norm", "u\tyou\n" * 9)
    put(tmp_path / "en/training.norm", "u\tyou\n" * 9)
    with pytest.raises(RaysweepError, match=r"no training split for en.*\n.*training\.norm is not used"):
        load_corpus(tmp_path)


def test_a_word_list_is_held_out_by_line(tmp_path):
    put(tmp_path / "en/train.norm", "".join(f"u{number}\tyou\n" for number in range(120)))
    english = load_corpus(tmp_path).languages["en"]
    assert [len(split) for split in (english.train, english.dev, english.test)] == [96, 12, 12]
    assert len({*english.train.pairs, *english.dev.pairs, *english.test.pairs}) == 120
