"""An exported model: JSON settings and safetensors weights, so loading one runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Annotated

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BeforeValidator, InstanceOf, PlainSerializer

from raysweep.data.formats import refuse_lfs_pointer
from raysweep.data.vocabulary import Vocabulary
from raysweep.errors import RaysweepError
from raysweep.scoring import Counts
from raysweep.store.files import Disk, open_files
from raysweep.study.settings import Frozen
from raysweep.study.trial import Trial

FORMAT = 1
SETTINGS, WEIGHTS, CARD = "settings.json", "model.safetensors", "README.md"


class Scores(Frozen):
    model: Counts
    lookup: Counts  # the most frequent replacement in the language's own training split


class SavedModel(Frozen):
    format: int = FORMAT
    language: str
    vocabulary: Annotated[
        InstanceOf[Vocabulary],
        BeforeValidator(
            lambda v: Vocabulary(tuple(v["characters"]), tuple(v["languages"])) if isinstance(v, dict) else v
        ),
        PlainSerializer(lambda v: {"characters": "".join(v.symbols), "languages": v.languages}),
    ]
    trained_characters: str  # those of the vocabulary that stood in this trial's training words
    trial_id: str
    trial: Trial
    best_step: int
    dev: Scores
    test: Scores
    test_source: str
    provenance: dict[str, str]
    weights_sha256: str


class ModelFolder:
    """A folder or a URI."""

    def __init__(self, location: str | Path) -> None:
        self._files = open_files(location)
        self._name = self._files.label
        if isinstance(self._files, Disk) and self._files.root.is_file():
            raise RaysweepError(f"{location} is a file, but a model is a folder.")

    def write(self, saved: SavedModel, weights: bytes, card: str) -> None:
        """An export may be repeated, but no other model or file is written over, nor an edited card."""
        present = {name for name in self._files.entries("") if not name.startswith(".")}
        if present and (SETTINGS not in present or self._settings() != saved):
            raise RaysweepError(f"{self._name} already holds other files. Choose a new or empty folder.")
        self._files.write(SETTINGS, saved.model_dump_json(indent=2).encode())
        self._files.write(WEIGHTS, weights)
        if CARD not in present:
            self._files.write(CARD, card.encode())

    def read(self) -> tuple[SavedModel, dict[str, NDArray[np.float32]]]:
        saved, data = self._settings(), self._files.read(WEIGHTS) or b""
        refuse_lfs_pointer(data, f"{self._name}/{WEIGHTS}")
        if hashlib.sha256(data).hexdigest() != saved.weights_sha256:
            raise RaysweepError(
                f"{self._name}/{WEIGHTS} is missing or damaged. Copy or export the model again."
            )
        weights = safetensors.numpy.load(data)
        if len(weights["characters.weight"]) != len(saved.vocabulary):
            raise self._damage()
        return saved, weights

    def _settings(self) -> SavedModel:
        data = self._files.read(SETTINGS)
        if data is None:
            raise RaysweepError(
                f"{self._name} is not a model: it has no {SETTINGS}. Make one with `raysweep export`."
            )
        try:
            fields = json.loads(data)
            if fields["format"] > FORMAT:
                raise RaysweepError(
                    f"{self._name} has format {fields['format']}, and this raysweep reads up to {FORMAT}. "
                    "Upgrade raysweep."
                )
            saved = SavedModel.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise self._damage() from None
        if saved.trial.id != saved.trial_id or not {*saved.trial.subset} <= {*saved.vocabulary.languages}:
            raise self._damage()
        return saved

    def _damage(self) -> RaysweepError:
        return RaysweepError(
            f"{self._name}/{SETTINGS} is damaged, edited or not raysweep's. Export the model again."
        )
