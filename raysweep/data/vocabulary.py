"""The characters and languages that every model of a sweep shares."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

PAD, START, END = 0, 1, 2
FIRST_CHARACTER = 3
MAX_WORD = 32  # characters; END takes one more position


@dataclass(frozen=True)
class Vocabulary:
    characters: str  # sorted and distinct; characters[i] has the id FIRST_CHARACTER + i
    languages: tuple[str, ...]  # sorted; a language's place here picks its tag and its adapters

    def __len__(self) -> int:
        return FIRST_CHARACTER + len(self.characters)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {character: i for i, character in enumerate(self.characters, FIRST_CHARACTER)}

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.characters, self.languages]).encode()).hexdigest()

    def encode(self, word: str) -> list[int] | None:
        """The word's ids and END, or None if a model can neither read nor spell it.

        A raw word without ids is left as it is, in scoring and in use alike.
        """
        if len(word) > MAX_WORD:
            return None
        try:
            return [*map(self._ids.__getitem__, word), END]
        except KeyError:
            return None
