"""The cells of a results table, as people and spreadsheets write them."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from raysweep.errors import RaysweepError

_BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}  # never for a language or an arm
_LARGEST = 1e15
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def convert(cells: pd.Series, read: Callable[[str], Any], where: str) -> pd.Series:
    """Reads each distinct cell once. `read` raises ValueError with the end of a sentence about the cell."""
    if len(cells) and isinstance(cells.iloc[0], list | tuple | np.ndarray):
        cells = cells.map(lambda codes: "+".join(map(str, codes)))
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = []
    for code, cell in enumerate(distinct.tolist()):
        text = "" if pd.isna(cell) else unicodedata.normalize("NFC", str(cell).strip())
        try:
            values.append(read(text))
        except ValueError as error:
            line = cells.index[codes == code][0]
            raise RaysweepError(f"{where} {line}: {cells.name} is {text!r}, {error}") from None
    return pd.Series(values).take(codes).set_axis(cells.index)


def label(text: str) -> str:
    if not text:
        raise ValueError("but every row needs one")
    return text


def optional_label(text: str) -> str | None:
    return None if text.lower() in _BLANK else text


def identifier(text: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", label(text))


def truth(text: str) -> bool:
    word = identifier(text).lower()
    if word not in _TRUTHS:
        raise ValueError("but must be true or false")
    return _TRUTHS[word]


def test_source(text: str) -> str:
    source = re.sub(r"^held[ _]?out$", "held-out", text.lower())
    if source not in ("official", "held-out", ""):
        raise ValueError("but must be 'official' or 'held-out'")
    return source


def subset(text: str) -> str:
    codes = sorted(code.strip() for code in label(text).split("+"))
    if "" in codes or len(set(codes)) < len(codes):
        raise ValueError("but must be different language codes joined by '+'")
    return "+".join(codes)


def own_settings(text: str) -> str | None:
    if text.lower() in _BLANK:
        return None
    try:
        return json.dumps({key: dict(values) for key, values in json.loads(text).items()}, sort_keys=True)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise ValueError('but must be JSON such as {"model": {"hidden": 64}}') from None


def _number(text: str) -> float:
    if text.lower() in _BLANK:
        return np.nan
    try:
        value = float(text.replace("−", "-").replace(",", "."))
    except ValueError:
        value = np.inf
    if not abs(value) < _LARGEST:
        raise ValueError("which is not a number")
    return value


def scores(cells: pd.Series, is_reduction: bool, where: str) -> pd.Series:
    """Nearly every score is distinct, so a column of sound numbers is not read cell by cell."""
    if cells.dtype == np.float64 and not (
        cells.abs().max() >= _LARGEST or (is_reduction and cells.max() > 1)
    ):
        return cells
    return convert(cells, _reduction if is_reduction else _score, where)


def _score(text: str) -> float:
    return _number(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)


def _reduction(text: str) -> float:
    if (value := _score(text)) > 1 + 1e-6:
        raise ValueError("but ERR is a fraction, at most 1: divide percentages by 100")
    return value


def _ungrouped(text: str, decimal: str) -> str:
    """Without thousands separators, which are any mark but the decimal one of the table's scores."""
    marks = "[" + r".,'’\s".replace(decimal, "") + "]"
    grouped = re.fullmatch(rf"[1-9]\d{{0,2}}({marks}\d{{3}})+([.,]0+)?", text)
    return re.sub(marks, "", text) if grouped else text


def count(text: str, decimal: str) -> float:
    value = _number(_ungrouped(text, decimal))
    if value < 0 or value % 1 > 0:
        raise ValueError("which is not a whole number")
    return value


def setting(text: str, decimal: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return _number(_ungrouped(text, decimal))
    except ValueError:
        return text
