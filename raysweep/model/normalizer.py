"""An exported normalizer, ready to use on running text too."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from raysweep.errors import RaysweepError
from raysweep.model.predictor import Predictor
from raysweep.model.running_text import SPACES, Chunk, is_plain, split_chunk


class Normalizer(Predictor):
    """Normalizes words and text with the model that `raysweep export` wrote to `model`, a path or a URI.

    `language` is one of `languages`, those that it was trained on; by default the one it was exported for.
    With `model_only`, the network answers without its guard, as trials are scored.
    """

    def __init__(self, model: str | Path, language: str | None = None, *, model_only: bool = False) -> None:
        super().__init__(model, language, model_only=model_only)
        if not self.task.edits_text:
            raise RaysweepError(f"This is a model for {self.task.name}. Apply it with `raysweep predict`.")
        self._familiar = frozenset(self.settings.trained_characters)

    def text(self, text: str, language: str | None = None) -> str:
        """Replaces the words, and keeps white space, punctuation, emoji, numbers and addresses."""
        lines = [SPACES.split(line) for line in text.splitlines(keepends=True)]
        for parts, chunks in zip(lines, self.chunks([parts[::2] for parts in lines], language), strict=True):
            parts[::2] = chunks
        return "".join(chain.from_iterable(lines))

    def chunks(self, lines: Iterable[Iterable[str]], language: str | None = None) -> list[list[str]]:
        """What each stretch of running text between white space becomes. A line is a sentence."""
        code, split = self.find_language(language), [list(map(split_chunk, line)) for line in lines]
        tokens = [list(filter(None, chain.from_iterable(line))) for line in split]
        if self._guard:
            predicted = self._guard.predict(tokens, code)
        else:
            spelled = self._spell(filter(self._is_safe, set(chain.from_iterable(tokens))), code)
            predicted = [[spelled.get(token, token) for token in line] for line in tokens]
        return [
            list(self._reassemble(line, _without_merges(raw, new)))
            for line, raw, new in zip(split, tokens, predicted, strict=True)
        ]

    def _is_safe(self, word: str) -> bool:
        # The vocabulary is the whole sweep's: it has characters, such as capitals, that this model never met.
        return self._familiar.issuperset(word) and is_plain(word)

    def _reassemble(self, chunks: list[Chunk], predicted: list[str]) -> Iterator[str]:
        tokens = iter(predicted)
        for before, word, after in chunks:
            _, new, _ = (part and next(tokens) for part in (before, word, after))
            # A spelling that never ended is no edit, and an apostrophe at a word's edge can be a quote.
            stays = len(new) > self.task.max_symbols or new == word.strip("'’")
            yield before + (word if stays else new.strip(" ")) + after


def _without_merges(words: list[str], predicted: list[str]) -> list[str]:
    """White space stays, so a merged word does too, and the word before it cannot take it in."""
    merged = [not new.strip(" ") for new in predicted] + [False]
    return [word if merged[i] or merged[i + 1] else predicted[i] for i, word in enumerate(words)]
