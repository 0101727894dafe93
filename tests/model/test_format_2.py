"""`format-2/` is a guarded export and its answers, which every later release must give: never write it anew.

Its two invented languages are those of test_guard.py, where x mostly becomes ks.
"""

from pathlib import Path

import pytest

from raysweep import Normalizer
from raysweep.model.streaming import normalize

FROZEN = Path(__file__).parent / "format-2"


@pytest.fixture(scope="module")
def normalizer():
    return Normalizer(FROZEN / "model", "aa")


def test_it_gives_the_answers_that_it_gave_when_it_was_exported(tmp_path):
    normalize(FROZEN / "model", FROZEN / "predictions.norm", output=tmp_path / "again.norm", language="aa")
    assert (tmp_path / "again.norm").read_text() == (FROZEN / "predictions.norm").read_text()


def test_each_line_of_running_text_is_a_sentence(normalizer):
    assert normalizer.text("the it ur cat\r\nit a it ur so 2") == "The it your cat\r\nIt a it you are so to"


@pytest.mark.parametrize(
    "kept", ["1.299,95", "2.", "$2", "2x", "2️⃣", "aTxa", "xd", "x)", "@ur", "#ur", "ur.de"]
)
def test_running_text_is_edited_around_what_must_stay(kept, normalizer):
    assert normalizer.text(f"🇩🇰 it {kept} (dbxcefa❤️)").endswith(f"t {kept} (dbkscefa❤️)")
