"""Which language each part of an input is in, and what becomes of one that the model lacks."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from raysweep.data.codes import canonical_code, common_code, find_code, is_multilexnorm_code, spell_code
from raysweep.data.folders import language_of
from raysweep.data.sentence import Sentence
from raysweep.errors import RaysweepError
from raysweep.model.predictor import Predictor


class Labeller:
    """A record's own field decides, then the user's `language`, then the path, then the exported language."""

    def __init__(self, predictor: Predictor, language: str | None, source: Path | None) -> None:
        self._predictor, self._source = predictor, source
        self._language = language and (self._trained_code(language) or spell_code(language, predictor.task))
        self._from_path = lru_cache(maxsize=64)(self._judge)
        self._named_by_paths: set[str] = set()
        self.copied: Counter[str] = Counter()  # words, by their language

    def of(self, sentence: Sentence) -> str:
        return sentence.language or self._language or self._from_path(sentence.named, sentence.location.path)

    def of_text(self) -> str:
        named = self._source and language_of(self._source, self._predictor.task)
        return self._language or self._from_path(named, self._source or "")

    def trained(self, label: str) -> str | None:
        """The model's code for the label. None means that the words are copied, which only text can be."""
        code = self._trained_code(label)
        if code is None and not self._predictor.task.edits_text:
            trained = ", ".join(self._predictor.languages)
            raise RaysweepError(
                f"This model was trained on {trained}, not on {label}.{self._advice([label])}"
            )
        return code

    @property
    def notices(self) -> list[str]:
        if not self.copied:
            return []
        codes, words = ", ".join(self.copied), self.copied.total()
        left = f"{words:,} words are left as they are"
        return [f"The model was not trained on {codes}: {left}.{self._advice(self.copied)}"]

    def _advice(self, labels: Iterable[str]) -> str:
        if self._named_by_paths.isdisjoint(labels):
            return ""
        return " That name comes from the input's path. If it is no language, give --language."

    def _trained_code(self, name: str) -> str | None:
        return find_code(self._usual_code(name) or name, self._predictor.languages)

    def _usual_code(self, name: str) -> str | None:
        """The sweep's or MultiLexNorm's code, by any of a language's names. Another common one keeps its."""
        sweep = self._predictor.settings.vocabulary.languages
        if code := find_code(name, sweep):
            return code
        code = canonical_code(name) if is_multilexnorm_code(name) else common_code(name)
        if not code:
            return None
        alike = (own for own in sweep if own.isalpha() and common_code(own) == code)
        return next(alike, code if is_multilexnorm_code(code) else name)

    def _judge(self, name: str | None, path: Path | str) -> str:
        """`de/test.norm` is German, but `Downloads/test.norm` is not in a language called Downloads."""
        label = name and (self._usual_code(name) or (name if self._is_label(name, Path(path)) else None))
        if not label:
            return self._predictor.find_language()
        self._named_by_paths.add(label)
        return label

    def _is_label(self, name: str, path: Path) -> bool:
        """Whether it stands where only a language would: in `ukr_test.tsv`, or inside the input folder."""
        source = self._source
        if source and source.is_dir() and name in path.parent.relative_to(source).parts:
            return True
        in_file_name = re.match(rf"{re.escape(name)}(?![^._-])", path.name)
        return bool(in_file_name) and (path != source or not self._predictor.task.edits_text)
