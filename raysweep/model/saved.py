"""An exported model on disk: JSON settings and safetensors weights, so loading one runs no code."""

import json
from pathlib import Path

from pydantic import ValidationError

from raysweep.data.vocabulary import Vocabulary
from raysweep.errors import RaysweepError
from raysweep.scoring import Counts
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
    vocabulary: Vocabulary
    trial_id: str
    trial: Trial
    best_step: int
    dev: Scores
    test: Scores
    test_source: str
    provenance: dict[str, str]
    weights_sha256: str


def read_settings(folder: Path) -> SavedModel:
    path = folder / SETTINGS
    if not path.is_file():
        raise RaysweepError(
            f"{folder} is not a model: it has no {SETTINGS}. Make one with `raysweep export`."
        )
    data = path.read_bytes()
    try:
        fields = json.loads(data)
        if fields["format"] > FORMAT:
            raise RaysweepError(
                f"{folder} has format {fields['format']}, and this raysweep reads up to {FORMAT}. "
                "Upgrade raysweep."
            )
        return SavedModel.model_validate(fields)
    except (ValidationError, ValueError, KeyError, TypeError):
        raise RaysweepError(f"{path} is damaged, or not raysweep's. Export the model again.") from None
