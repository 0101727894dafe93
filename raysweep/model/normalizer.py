"""An exported normalizer, ready to use on running text too."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from raysweep.errors import RaysweepError
from raysweep.model.predictor import Predictor
from raysweep.model.running_text import SPACES, Chunk, is_number, is_plain, split_chunk

_LEAST_NUMBER_EDITS = 5
_LONGEST_UNIT = 3  # letters of a word after a number, as in 5 pm and 20 kr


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
            spelled = self._spell(filter(self._is_readable, set(chain.from_iterable(tokens))), code)
            predicted = [[spelled.get(token, token) for token in line] for line in tokens]
        return [
            list(self._reassemble(line, _without_merges(raw, new), code))
            for line, raw, new in zip(split, tokens, predicted, strict=True)
        ]

    def _is_readable(self, word: str) -> bool:
        # The vocabulary is the whole sweep's: it has characters, such as capitals, that this model never met.
        return self._familiar.issuperset(word) and is_plain(word)

    def _reassemble(self, chunks: list[Chunk], predicted: list[str], code: str) -> Iterator[str]:
        tokens, previous = iter(predicted), ""
        for before, word, after in chunks:
            _, new, _ = (part and next(tokens) for part in (before, word, after))
            is_unit = len(word) <= _LONGEST_UNIT and is_number(previous)
            edited = new != word and not is_unit and self._is_trusted(word, new, code)
            yield (previous := before + (new.strip(" ") if edited else word) + after)

    def _is_trusted(self, word: str, new: str, code: str) -> bool:
        seen = self._guard.times_seen(word, new, code) if self._guard else 0
        if word.isdecimal():  # one tweet's 20 was part of 20-jährigen
            return seen >= _LEAST_NUMBER_EDITS
        if (bare := word.strip("'’")) != word:  # goin' is a word, but in 'dont go' they are quotes
            return seen > 0 and new != bare
        return len(new) <= self.task.max_symbols  # a longer spelling never ended


def _without_merges(words: list[str], predicted: list[str]) -> list[str]:
    """White space stays, so a merged word does too, and the word before it cannot take it in."""
    merged = [not new.strip(" ") for new in predicted] + [False]
    return [word if merged[i] or merged[i + 1] else predicted[i] for i, word in enumerate(words)]
