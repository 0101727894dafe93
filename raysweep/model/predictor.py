"""An exported model of any task, ready to use on tokenized input."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from raysweep.data.codes import find_code
from raysweep.errors import RaysweepError
from raysweep.model.decoding import Decoder
from raysweep.model.guard import Guard
from raysweep.model.memo import Memo
from raysweep.model.saved import ModelFolder


class Predictor:
    """Applies the model that `raysweep export` wrote to `model`, a path or a URI.

    `language` is one of `languages`, those that it was trained on; by default the one it was exported for.
    With `model_only`, the network answers without its guard, as trials are scored.
    """

    def __init__(self, model: str | Path, language: str | None = None, *, model_only: bool = False) -> None:
        folder = ModelFolder(model)
        self.settings = folder.settings
        vocabulary = self.settings.full_vocabulary()
        self.task, self.languages = vocabulary.task, self.settings.trial.subset
        self.language = self.settings.language
        if language:
            self.language = self.find_language(language)
        self._decoder = Decoder(folder.read_weights(), self.settings.trial.model, vocabulary)
        guard = None if model_only else folder.read_guard()
        self._guard = Guard(guard, self._decoder) if guard else None
        self._spelled = {code: Memo[str]() for code in self.languages}

    def words(self, words: Iterable[str], language: str | None = None) -> list[str]:
        """One prediction for each word of a sentence: with a space for a split, empty for a merge."""
        return self.sentences([words], language)[0]

    def sentences(self, sentences: Iterable[Iterable[str]], language: str | None = None) -> list[list[str]]:
        """`words` for many sentences at once, which is faster."""
        code, texts = self.find_language(language), list(map(_listed, sentences))
        if self._guard:
            return self._guard.predict(texts, code)
        spelled = self._spell(chain.from_iterable(texts), code)
        return [[spelled[word] for word in text] for text in texts]

    def _spell(self, words: Iterable[str], code: str) -> Mapping[str, str]:
        return self._spelled[code].get(words, lambda new: self._decoder.decode(new, code))

    def find_language(self, language: str | None = None) -> str:
        """The model's own code for `language`, or else the default one."""
        language = language or self.language
        trained = ", ".join(self.languages)
        if language is None:
            raise RaysweepError(
                f"This model serves {trained}. Name one of them with --language, or language= in Python."
            )
        if (code := find_code(language, self.languages)) is None:
            raise RaysweepError(f"This model was trained on {trained}, not on {language}.")
        return code


def _listed(words: Iterable[str]) -> list[str]:
    if isinstance(words, str):
        raise RaysweepError("A sentence is a list of words, not one string. For running text, use text().")
    return list(words)
