"""Which language each part of an input is in, and what becomes of one that the model lacks."""

import locale
from collections import Counter
from functools import lru_cache
from pathlib import Path

from raysweep.data.codes import canonical_code, find_code
from raysweep.data.folders import language_of
from raysweep.data.paper import PUBLISHED
from raysweep.data.sentence import Sentence
from raysweep.model.predictor import Predictor


class Labeller:
    """A record's own field decides, then the user's `language`, then the path, then the exported language."""

    def __init__(self, predictor: Predictor, language: str | None, source: Path | None) -> None:
        self._predictor, self._source = predictor, source
        self._language = language and (find_code(language, predictor.languages) or canonical_code(language))
        self._from_path = lru_cache(maxsize=64)(self._judge)
        self.copied: Counter[str] = Counter()  # words, by their language

    def of(self, sentence: Sentence) -> str:
        return sentence.language or self._language or self._from_path(sentence.named, sentence.location.path)

    def of_text(self) -> str:
        named = self._source and language_of(self._source, self._predictor.task)
        return self._language or self._from_path(named, self._source or "")

    def trained(self, label: str) -> str | None:
        """The model's code for the label. None means that the words are copied, which only text can be."""
        if self._predictor.task.edits_text:
            return find_code(label, self._predictor.languages)
        return self._predictor.find_language(label)

    @property
    def notices(self) -> list[str]:
        if not self.copied:
            return []
        codes, words = ", ".join(self.copied), self.copied.total()
        return [f"The model was not trained on {codes}: {words:,} words are left as they are."]

    def _judge(self, name: str | None, path: Path | str) -> str:
        """`de/test.norm` is German, but `Downloads/test.norm` is not in a language called Downloads."""
        predictor, source, path = self._predictor, self._source, Path(path)
        if not name:
            return predictor.find_language()
        if code := find_code(name, predictor.settings.vocabulary.languages) or find_code(name, PUBLISHED):
            return code
        # As in fr, pt_BR and icelandic. `in` once meant Indonesian, but as a folder it holds input.
        if "_" in (known := locale.normalize(name)) and name not in (known, "in"):
            return known.partition("_")[0]
        subfolders = path.parent.relative_to(source).parts if source and source.is_dir() else ()
        in_file_name = not predictor.task.edits_text and path.name.startswith(name)
        return name if in_file_name or name in map(canonical_code, subfolders) else predictor.find_language()
