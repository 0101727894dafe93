"""How far each language lies from the others in URIEL's syntax, read from lang2vec's data (CC BY-SA 4.0)."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from raysweep.analysis.estimate import Floats, Unavailable
from raysweep.data.codes import canonical_code
from raysweep.errors import RaysweepError

# A code-switched set counts as one of its two languages. These choices give the paper's values.
CODE_SWITCHED = {"iden": "ind", "trde": "deu"}


def uriel_codes(languages: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The ISO 639-3 code of each language that URIEL knows. `chosen` overrides; an empty code drops one."""
    vectors, two_letter = _uriel()
    codes = {}
    for language in languages:
        code = chosen.get(language, CODE_SWITCHED.get(canonical_code(language), language)).lower()
        code = two_letter.get(code, code)
        if code in vectors:
            codes[language] = code
        elif chosen.get(language):
            raise RaysweepError(
                f"URIEL has no language {chosen[language]!r}: give an ISO 639 code for {language}"
            )
    return codes


def isolation(codes: Mapping[str, str]) -> dict[str, float]:
    """Each language's mean cosine distance to the others."""
    if len(codes) < 2:
        raise Unavailable("URIEL knows fewer than two of these language codes")
    vectors = np.array([_uriel()[0][code] for code in codes.values()], float)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = 1 - unit @ unit.T
    return dict(zip(codes, distances.sum(1) / (len(codes) - 1), strict=True))


@cache
def _uriel() -> tuple[dict[str, Floats], dict[str, str]]:
    """The `syntax_knn` vectors by ISO 639-3 code, and those codes by ISO 639-1 code."""
    # lang2vec cannot be imported: it needs pkg_resources, and its script shadows the package.
    try:
        folder = Path(str(metadata.distribution("lang2vec").locate_file("lang2vec/data")))
        two_letter = json.loads((folder / "letter_codes.json").read_bytes())
        with np.load(folder / "feature_predictions.npz") as uriel:
            syntax = uriel["data"][:, np.char.startswith(uriel["feats"], "S_"), 0]
            return dict(zip(uriel["langs"].tolist(), syntax, strict=True)), two_letter
    except (metadata.PackageNotFoundError, FileNotFoundError):
        raise Unavailable("lang2vec's data was not found (pip install lang2vec==1.1.2)") from None
