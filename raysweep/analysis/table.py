"""Reads a results table from any trainer, as programs and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.analysis.arms import RUN, SETTINGS
from raysweep.errors import RaysweepError

REQUIRED = ("subset", "language", "test_err")
LABELS = ("arm", "subset", "language", "seed", "repeat", "trial", "test_source")
SCORES = ("test_err", "dev_err")
COUNTS = ("k", "best_step", "steps", "step_cap", "train_tokens", "test_tokens", "test_changed")
KNOWN = (*LABELS, *SCORES, *COUNTS, *SETTINGS)
BLANK = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"}  # only where a number belongs
REPEATS_GUESSED = "repeats_guessed"  # in `attrs`: equal rows were taken for further runs
HEADER_WITHIN = 20  # lines, so that a title may stand above it


def parse_table(data: bytes, name: str) -> pd.DataFrame:
    """The checked results in the bytes of a CSV, TSV or Parquet file."""
    if data.startswith(b"PAR1"):
        try:
            return check_frame(pd.read_parquet(io.BytesIO(data)), name)
        except (pa.ArrowException, OSError) as error:
            raise RaysweepError(f"{name} is a damaged Parquet file: {error}") from None
    try:
        return _check(_read_csv(data.decode("utf-8-sig"), name), f"{name}, line")
    except UnicodeDecodeError:
        raise RaysweepError(f"{name} is neither Parquet nor UTF-8 text: save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise RaysweepError(f"{name} is not valid CSV ({error}): look for a stray quote") from None


def check_frame(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame = frame.set_axis([_heading(str(column)) for column in frame.columns], axis=1)
    if not set(REQUIRED) <= set(frame.columns):
        raise _lacks_columns(name, list(frame.columns))
    return _check(frame.set_axis(range(1, len(frame) + 1)).dropna(how="all"), f"{name}, row")


def _heading(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def _lacks_columns(name: str, found: list[str]) -> RaysweepError:
    missing = ", ".join(column for column in REQUIRED if column not in found)
    return RaysweepError(f"{name} has no column {missing}: a table needs a header with {', '.join(REQUIRED)}")


def _read_csv(text: str, name: str) -> pd.DataFrame:
    """The cells as text, indexed by line number. The header's line shows the delimiter."""
    lines = io.StringIO(text, newline="").readlines()
    headers = [
        ([_heading(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])], start, delimiter)
        for start, line in enumerate(lines[:HEADER_WITHIN] or [""], 1)
        for delimiter in ",;\t|"
    ]
    header, start, delimiter = max(headers, key=lambda found: len(set(found[0]) & set(REQUIRED)))
    if not set(REQUIRED) <= set(header):
        raise _lacks_columns(name, header)

    width = max(index for index, heading in enumerate(header, 1) if heading)
    language = header.index("language")
    # Strict, or a quote that is never closed would swallow the rest of the file.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    for cells in reader:
        line = start + reader.line_num
        if "".join(cells[width:]).strip():
            raise RaysweepError(
                f"{name}, line {line}: there are {len(cells)} cells under a header of {width}. "
                f"A cell that holds {delimiter!r} must be quoted"
            )
        cells = cells[:width] + [""] * (width - len(cells))
        if "".join(cells).strip() and cells[language].strip().lower() != "language":  # joined files repeat it
            rows[line] = cells
    return pd.DataFrame(list(rows.values()), list(rows), header[:width], dtype=object)


def _check(raw: pd.DataFrame, where: str) -> pd.DataFrame:
    raw = raw.loc[:, raw.columns.isin(KNOWN)]
    if raw.columns.has_duplicates:
        twice = raw.columns[raw.columns.duplicated()][0]
        raise RaysweepError(f"{where.rpartition(',')[0]} has two columns named {twice}: remove one")
    commas = any("," in cell for cell in raw["test_err"].tolist() if isinstance(cell, str))
    decimal = "," if commas else "."

    table = pd.DataFrame(index=raw.index)
    for column in raw.columns:
        table[column] = _convert(raw[column], _converter(column, decimal), where)

    def refuse(wrong: Any, problem: str) -> None:
        if np.any(wrong):
            row = table[np.asarray(wrong)].iloc[0]
            raise RaysweepError(f"{where} {row.name}: {problem.format_map(row.to_dict())}")

    subsets = table["subset"].tolist()
    members = {subset: set(subset.split("+")) for subset in set(subsets)}
    refuse(
        [
            code not in members[subset]
            for code, subset in zip(table["language"].tolist(), subsets, strict=True)
        ],
        "the language {language!r} is not in its subset {subset!r}, which must be codes joined by '+'",
    )
    if "k" in table:
        wrong_k = table["k"].notna() & (table["k"] != [len(members[subset]) for subset in subsets])
        refuse(wrong_k, "k is {k:g}, which is not the number of languages in {subset!r}")

    table = table.assign(arm=table.get("arm", "default"), seed=table.get("seed", "0"))
    for column in ("arm", "language"):
        _refuse_lookalikes(table[column], where)
    if "repeat" not in table:
        table["repeat"] = _number_repeats(table)
        table.attrs[REPEATS_GUESSED] = "trial" not in table and bool(table["repeat"].any())
    refuse(
        table.duplicated(["arm", *RUN, "language"]),
        "a second result for {language} in the same run of {subset}: delete it, or tell the runs apart "
        "in the column 'arm', 'seed' or 'repeat'",
    )
    return table


def _refuse_lookalikes(names: pd.Series, where: str) -> None:
    """A slip in typing would otherwise found an arm or a language of its own."""
    seen: dict[str, str] = {}
    for line, name in names.drop_duplicates().items():
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            raise RaysweepError(
                f"{where} {line}: {names.name} {name!r} looks like {first!r} above. Spell them alike, or "
                "give them names that differ more"
            )


def _number_repeats(table: pd.DataFrame) -> pd.Series:
    """Rows that repeat a subset and seed are further runs: by `trial` where there is one, else in order."""
    if "trial" in table:
        return table.groupby(["arm", "subset", "seed"])["trial"].rank(method="dense").astype(int) - 1
    return table.groupby(["arm", "subset", "seed", "language"]).cumcount()


def _convert(cells: pd.Series, convert: Callable[[str], Any], where: str) -> pd.Series:
    """Converts each distinct cell once."""
    if len(cells) and isinstance(cells.iloc[0], list | tuple | np.ndarray):
        cells = cells.map(lambda codes: "+".join(map(str, codes)))
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = []
    for code, cell in enumerate(distinct.tolist()):
        text = "" if pd.isna(cell) else unicodedata.normalize("NFC", str(cell).strip())
        try:
            values.append(convert(text))
        except ValueError as error:
            line = cells.index[codes == code][0]
            raise RaysweepError(f"{where} {line}: {cells.name} is {text!r}, {error}") from None
    return pd.Series(values).take(codes).set_axis(cells.index)


def _converter(column: str, decimal: str) -> Callable[[str], Any]:
    if column in SCORES:
        return _score
    if column in COUNTS:
        return lambda text: _count(text, decimal)
    if column in SETTINGS:
        return lambda text: _setting(text, decimal)
    return {"subset": _subset, "seed": _id, "repeat": _id, "test_source": _test_source}.get(column, _label)


def _label(text: str) -> str:
    if not text:
        raise ValueError("but every row needs one")
    return text


def _id(text: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", _label(text))


def _test_source(text: str) -> str:
    source = re.sub(r"^held[ _]?out$", "held-out", text.lower())
    if source not in ("official", "held-out", ""):
        raise ValueError("but must be 'official' or 'held-out'")
    return source


def _subset(text: str) -> str:
    codes = sorted(code.strip() for code in _label(text).split("+"))
    if "" in codes or len(set(codes)) < len(codes):
        raise ValueError("but must be different language codes joined by '+'")
    return "+".join(codes)


def _number(text: str) -> float:
    if text.lower() in BLANK:
        return np.nan
    try:
        value = float(text.replace("−", "-").replace(",", "."))
    except ValueError:
        value = np.inf
    if not abs(value) < 1e15:
        raise ValueError("which is not a number")
    return value


def _score(text: str) -> float:
    value = _number(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    if value > 1 + 1e-6:
        raise ValueError("but ERR is a fraction, at most 1: divide percentages by 100")
    return value


def _ungrouped(text: str, decimal: str) -> str:
    """Without thousands separators, which are any mark but the one that the table's ERRs use for decimals."""
    marks = "[" + r".,'’\s".replace(decimal, "") + "]"
    grouped = re.fullmatch(rf"[1-9]\d{{0,2}}({marks}\d{{3}})+([.,]0+)?", text)
    return re.sub(marks, "", text) if grouped else text


def _count(text: str, decimal: str) -> float:
    value = _number(_ungrouped(text, decimal))
    if value < 0 or value % 1 > 0:
        raise ValueError("which is not a whole number")
    return value


def _setting(text: str, decimal: str) -> Any:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return _number(_ungrouped(text, decimal))
    except ValueError:
        return text
