"""An exported model: JSON and safetensors, so loading one runs no code."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import AliasChoices, Field, field_validator

from raysweep.data.formats import refuse_lfs_pointer
from raysweep.data.vocabulary import Vocabulary
from raysweep.errors import RaysweepError
from raysweep.model.guard import SavedGuard
from raysweep.scoring import Counts, Errors
from raysweep.store.files import Disk, open_files
from raysweep.study.settings import Frozen
from raysweep.study.trial import Trial
from raysweep.tasks import get_task

FORMAT = 2
SETTINGS, WEIGHTS, GUARD, CARD = "settings.json", "model.safetensors", "guard.json", "README.md"


class Scores(Frozen):
    """Of one split. Only a task that edits text has more than the network's."""

    model: Counts  # the network alone, as the trial stored it
    lookup: Counts | None = None  # the most frequent replacement in the language's own training split
    guarded: Counts | None = None
    guarded_errors: Errors | None = None  # a word is seen if the language's table has it


class LanguageScores(Frozen):
    dev: Scores
    test: Scores
    test_source: str


class SavedVocabulary(Frozen):
    symbols: tuple[str, ...] = Field(validation_alias=AliasChoices("symbols", "characters"))
    languages: tuple[str, ...]

    @field_validator("symbols", mode="before")
    @classmethod
    def _from_one_string(cls, symbols: object) -> object:
        return tuple(symbols) if isinstance(symbols, str) else symbols  # as format 1 has them


class SavedModel(Frozen):
    format: int = FORMAT
    # The language for input that names none, and its scores. A model for all its languages has none.
    language: str | None
    dev: Scores | None = None
    test: Scores | None = None
    test_source: str | None = None
    languages: dict[str, LanguageScores] = Field(default_factory=dict)
    vocabulary: SavedVocabulary
    trained_characters: str  # those that stood in this trial's training words
    trial_id: str
    trial: Trial
    best_step: int
    provenance: dict[str, str]
    weights_sha256: str
    guard_sha256: str | None = None

    def full_vocabulary(self) -> Vocabulary:
        return Vocabulary(self.vocabulary.symbols, self.vocabulary.languages, get_task(self.trial.task))


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class ModelFolder:
    """A folder or a URI."""

    def __init__(self, location: str | Path) -> None:
        self._files = open_files(location)
        self.name = self._files.label
        if isinstance(self._files, Disk) and self._files.root.is_file():
            raise RaysweepError(f"{location} is a file, but a model is a folder.")

    def check_free(self, trial_id: str, language: str | None, weights: bytes) -> None:
        """An export may be repeated, but no other model or file is written over."""
        present = {name for name in self._files.entries("") if not name.startswith(".")}
        if SETTINGS in present:
            old = self.settings
            same = (FORMAT, trial_id, language, checksum(weights))
            if (old.format, old.trial_id, old.language, old.weights_sha256) == same:
                return
        if present:
            raise RaysweepError(f"{self.name} already holds other files. Choose a new or empty folder.")

    def write(self, saved: SavedModel, weights: bytes, guard: bytes | None, card: str) -> None:
        """A card that is there stays, as its owner may have edited it."""
        if self._files.read(SETTINGS) and self.settings.guard_sha256 != saved.guard_sha256:
            raise RaysweepError(f"{self.name} holds this trial with another guard. Choose a new folder.")
        self._files.write(SETTINGS, saved.model_dump_json(indent=2).encode())
        self._files.write(WEIGHTS, weights)
        if guard:
            self._files.write(GUARD, guard)
        if self._files.read(CARD) is None:
            self._files.write(CARD, card.encode())

    @cached_property
    def settings(self) -> SavedModel:
        data = self._files.read(SETTINGS)
        if data is None:
            raise RaysweepError(
                f"{self.name} is not a model: it has no {SETTINGS}. Make one with `raysweep export`."
            )
        try:
            fields = json.loads(data)
            if fields["format"] > FORMAT:
                raise RaysweepError(
                    f"{self.name} has format {fields['format']}, and this raysweep reads up to {FORMAT}. "
                    "Upgrade raysweep."
                )
            saved = SavedModel.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise self._damage() from None
        if saved.trial.id != saved.trial_id or not {*saved.trial.subset} <= {*saved.vocabulary.languages}:
            raise self._damage()
        return saved

    def read_weights(self) -> dict[str, NDArray[np.float32]]:
        weights = safetensors.numpy.load(self._read_whole(WEIGHTS, self.settings.weights_sha256))
        if len(weights["characters.weight"]) != len(self.settings.full_vocabulary()):
            raise self._damage()
        return weights

    def read_guard(self) -> SavedGuard | None:
        """Format 1 has none, nor has a task that does not edit text."""
        if self.settings.guard_sha256 is None:
            return None
        return SavedGuard.model_validate_json(self._read_whole(GUARD, self.settings.guard_sha256))

    def _read_whole(self, name: str, sha256: str) -> bytes:
        data = self._files.read(name) or b""
        refuse_lfs_pointer(data, f"{self.name}/{name}")
        if checksum(data) != sha256:
            raise RaysweepError(f"{self.name}/{name} is missing or damaged. Copy or export the model again.")
        return data

    def _damage(self) -> RaysweepError:
        return RaysweepError(
            f"{self.name}/{SETTINGS} is damaged, edited, or from a later raysweep. "
            "Export the model again, or upgrade."
        )
