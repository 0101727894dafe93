"""How far each language lies from the others in URIEL's syntax, read from lang2vec's data (CC BY-SA 4.0)."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from iso639 import Lang, is_language

from raysweep.analysis.estimate import Floats, Unavailable
from raysweep.data.codes import canonical_code
from raysweep.errors import RaysweepError

# A code-switched set counts as one of its two languages. These choices give the paper's values.
CODE_SWITCHED = {"iden": "ind", "trde": "deu"}


def uriel_codes(languages: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """The ISO 639-3 code of each language that URIEL knows. `chosen` overrides; an empty code drops one."""
    codes = {}
    for language in languages:
        code = _iso_code(chosen.get(language, CODE_SWITCHED.get(canonical_code(language), language)))
        if code in _uriel():
            codes[language] = code
        elif chosen.get(language):
            raise RaysweepError(
                f"URIEL has no language {chosen[language]!r}: give an ISO 639 code for {language}"
            )
    return codes


def _iso_code(name: str) -> str:
    """From any ISO 639 code or English name, with or without a variety: `fr`, `fre`, `french`, `fra_qc`."""
    language = re.split("[-_]", name.lower())[0]
    # Some languages' names are the codes of others: En, Ga.
    language = language if len(language) <= 3 else language.capitalize()
    return Lang(language).pt3 if is_language(language) else language


def isolation(codes: Mapping[str, str]) -> dict[str, float]:
    """Each language's mean cosine distance to the others."""
    if len(codes) < 2:
        raise Unavailable("URIEL knows fewer than two of these language codes")
    vectors = np.array([_uriel()[code] for code in codes.values()], float)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = 1 - unit @ unit.T
    return dict(zip(codes, distances.sum(1) / (len(codes) - 1), strict=True))


@cache
def _uriel() -> dict[str, Floats]:
    """The `syntax_knn` vectors by ISO 639-3 code."""
    # lang2vec cannot be imported: it needs pkg_resources, and its script shadows the package.
    try:
        folder = Path(str(metadata.distribution("lang2vec").locate_file("lang2vec/data")))
        with np.load(folder / "feature_predictions.npz") as uriel:
            syntax = uriel["data"][:, np.char.startswith(uriel["feats"], "S_"), 0]
            return dict(zip(uriel["langs"].tolist(), syntax, strict=True))
    except (metadata.PackageNotFoundError, FileNotFoundError):
        raise Unavailable("lang2vec's data was not found (pip install lang2vec==1.1.2)") from None
