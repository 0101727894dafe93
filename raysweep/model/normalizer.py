"""An exported model, ready to use."""

from collections.abc import Iterable
from pathlib import Path

from raysweep.data.codes import canonical_code
from raysweep.data.vocabulary import MAX_WORD
from raysweep.errors import RaysweepError
from raysweep.model.decoding import Decoder
from raysweep.model.running_text import SPACES, split_chunk
from raysweep.model.saved import ModelFolder

_REMEMBERED_WORDS = 200_000


class Normalizer:
    """Normalizes words and text with the model that `raysweep export` wrote to `folder`, a path or a URI.

    `language` is one of `languages`, those that it was trained on; by default the one it was exported for.
    """

    def __init__(self, folder: str | Path, language: str | None = None) -> None:
        self.settings, weights = ModelFolder(folder).read()
        self.languages = self.settings.trial.subset
        self.language = self._trained(language or self.settings.language)
        self._decoder = Decoder(weights, self.settings.trial.model, self.settings.vocabulary)
        self._familiar = frozenset(self.settings.trained_characters)
        self._remembered: dict[str, dict[str, str]] = {code: {} for code in self.languages}

    def words(self, words: Iterable[str], language: str | None = None) -> list[str]:
        """One prediction for each word, as trials are scored: with a space for a split, empty for a merge."""
        if isinstance(words, str):
            raise RaysweepError("words() takes a list of words. For running text, use text().")
        words = list(words)
        code = self._trained(language or self.language)
        known = self._remembered[code]
        if len(known) > _REMEMBERED_WORDS:
            known = self._remembered[code] = {}
        new = [word for word in dict.fromkeys(words) if word not in known and len(word) <= MAX_WORD]
        known.update(zip(new, self._decoder.decode(new, code), strict=True))
        return [known.get(word, word) for word in words]

    def text(self, text: str, language: str | None = None) -> str:
        """Replaces the words, and keeps white space, punctuation, URLs, mentions and hashtags as they are."""
        parts = SPACES.split(text)
        replaced = self.chunks(parts[::2], language)
        parts[::2] = [replaced[chunk] for chunk in parts[::2]]
        return "".join(parts)

    def chunks(self, chunks: Iterable[str], language: str | None = None) -> dict[str, str]:
        """What each stretch of running text between white space becomes."""
        split = {chunk: split_chunk(chunk) for chunk in dict.fromkeys(chunks)}
        # The vocabulary is the whole sweep's: it has characters, such as capitals, that this model never met.
        words = [word for _, word, _ in split.values() if word and self._familiar.issuperset(word)]
        predicted = zip(words, self.words(words, language), strict=True)
        # A word stays if the model never ends it, or merges it: without context, no neighbour takes it in.
        edits = {word: new.strip(" ") for word, new in predicted if new.strip(" ") and len(new) <= MAX_WORD}
        return {
            chunk: before + edits.get(word, word) + after for chunk, (before, word, after) in split.items()
        }

    def _trained(self, language: str) -> str:
        if (code := canonical_code(language)) not in self.languages:
            raise RaysweepError(f"This model was trained on {', '.join(self.languages)}, not on {language}.")
        return code
