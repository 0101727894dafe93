import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep import RaysweepError
from raysweep.model import running_text
from raysweep.model.running_text import is_plain, passages, split_chunk, text_sentences

EMOJI = ["❤️", "👍🏽", "👨‍👩‍👧", "🇩🇰", "ℹ️", "🏴󠁧󠁢󠁳󠁣󠁴󠁿"]
UNSAFE = """
    1.299,95 $5 10kr 5pm 12:30 v2.1.0 mp3 3rd 50% 2️⃣ iPhone McDonald DVDs YouTube u😀r
    :D :-P ;) xD XD xd D: (y) <3 o_O o.O T_T B) *o* ^^ \\o/ @u #u u.ru http://u u@r.dk and/or
"""


@pytest.mark.parametrize("emoji", EMOJI)
def test_emoji_are_set_apart_whole(emoji):
    assert split_chunk(f"{emoji}fedt{emoji}{emoji}!") == (emoji, "fedt", f"{emoji}{emoji}!")
    assert split_chunk(emoji) == (emoji, "", "")


def test_only_plain_words_reach_the_network():
    assert [chunk for chunk in UNSAFE.split() if is_plain(split_chunk(chunk).word)] == []
    words = ["fedt", "Fedt", "FEDT", "goin'", "it’s", "e-mail", "çünkü", "a\u0301", "नमस्ते", "こんにちは"]
    assert all(is_plain(split_chunk(f"«{word}»,").word) for word in words)


def test_a_number_is_a_word_for_the_table_only_when_it_stands_bare():
    assert [split_chunk(chunk).word for chunk in ["4", "b4!", "4.", "<4", "(4)", "$4"]] == [
        "4",
        "b4",
        "",
        "",
        "",
        "",
    ]


@settings(derandomize=True, max_examples=150, database=None)
@given(st.lists(st.text("aab \n\r", min_size=1, max_size=9)))
def test_however_text_arrives_it_has_the_same_words_and_lines(pieces):
    text = "".join(pieces)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running_text, "_LONGEST_CHUNK", 2)
        patch.setattr(running_text, "_LONGEST_PASSAGE", 12)
        cut = list(passages(pieces))
        sentences = list(text_sentences(pieces, "")) if max(map(len, text.split()), default=0) <= 12 else None
    assert "".join(cut) == text
    short = [word for passage in cut for word in passage.split() if len(word) <= 2]
    assert short == [word for word in text.split() if len(word) <= 2]
    if sentences is not None:
        joined = "".join(" ".join(part.words) + (" " if part.continued else "\n") for part in sentences)
        assert joined.splitlines() == [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def test_an_endless_word_is_refused_where_it_would_have_to_be_held():
    with pytest.raises(RaysweepError, match=r"in\.txt, line 2.*no white space"):
        list(text_sentences(["a\n", *["a" * 50_000] * 9], "in.txt"))
