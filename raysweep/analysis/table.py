"""Reads a results table from any trainer, and refuses one whose rows could be misread."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.analysis import cells
from raysweep.analysis.arms import RUN, SETTINGS
from raysweep.analysis.diagnosis import MISTAKE_COLUMNS
from raysweep.analysis.scale import METRICS, Scale
from raysweep.data.codes import plain_spelling
from raysweep.data.formats.delimited import read_delimited
from raysweep.errors import RaysweepError
from raysweep.store.table import COLUMNS

_COUNTS = (
    *("k", "best_step", "steps", "step_cap", "train_tokens"),
    *("dev_tokens", "dev_changed", "test_tokens", "test_changed", *MISTAKE_COLUMNS),
)
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("arm", "language", "trial"), cells.label),
    **dict.fromkeys(("target", "task", "trainer", "device", "precision"), cells.optional_label),
    **dict.fromkeys(("seed", "repeat"), cells.identifier),
    **dict.fromkeys(("trained", "tuning"), cells.truth),
    "subset": cells.subset,
    "test_source": cells.test_source,
    "own": cells.own_settings,
}
_UNNAMED = re.compile(r"|unnamed:_\d+")  # the index that pandas writes
_NEARLY_ALL = 0.9  # a factor's runs may have holes
_FEW_VALUES = 8


class ResultsTable(NamedTuple):
    rows: pd.DataFrame
    scale: Scale
    unused: tuple[str, ...] = ()  # columns
    repeats_guessed: bool = False  # equal rows were taken for further runs


def parse_table(
    data: bytes, name: str, metric: str | None = None, lower_is_better: bool | None = None
) -> ResultsTable:
    """The checked results in the bytes of a CSV, TSV or Parquet file."""
    if not data.startswith(b"PAR1"):
        return _check(_read_text(data, name), name, "line", metric, lower_is_better)
    try:
        frame = pd.read_parquet(io.BytesIO(data))
    except (pa.ArrowException, OSError) as error:
        raise RaysweepError(f"{name} is a damaged Parquet file: {error}") from None
    return check_frame(frame, name, metric, lower_is_better)


def check_frame(
    frame: pd.DataFrame, name: str, metric: str | None = None, lower_is_better: bool | None = None
) -> ResultsTable:
    frame = frame.reset_index([level for level in frame.index.names if level and level not in frame])
    frame = frame.set_axis([_heading(str(column)) for column in frame.columns], axis=1)
    frame = frame.set_axis(range(1, len(frame) + 1)).dropna(how="all")
    return _check(frame, name, "row", metric, lower_is_better)


def choose_scale(columns: pd.Index, name: str, metric: str | None, lower_is_better: bool | None) -> Scale:
    """By default the first of the tasks' metrics that has a column."""
    measured = [column.removeprefix("test_") for column in columns if column.startswith("test_")]
    measured = [each for each in measured if each in METRICS or f"test_{each}" not in COLUMNS]
    if metric is None:
        metric = next((each for each in METRICS if each in measured), next(iter(METRICS)))
    scale = Scale.named(_heading(metric).removeprefix("test_"), lower_is_better)
    required = ["subset", "language", f"test_{scale.name}"]
    if missing := [column for column in required if column not in columns]:
        remedy = f"A table needs a header with {', '.join(required)}"
        if measured and missing == required[-1:]:
            remedy = f"For test_{measured[0]}, give --metric {measured[0]}"
        raise RaysweepError(f"{name} has no column {', '.join(missing)}. {remedy}")
    return scale


def _heading(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.strip().lower())


def _read_text(data: bytes, name: str) -> pd.DataFrame:
    """The cells as text, indexed by line number."""

    def known(cell: str) -> bool:
        return _heading(cell) in COLUMNS or bool(re.fullmatch(r"(dev|test)_\w+", _heading(cell)))

    table = read_delimited(io.BytesIO(data), name, known)
    header = [_heading(cell) for cell in table.names]
    if not {"subset", "language"} <= set(header):
        return pd.DataFrame(columns=header)
    language = header.index("language")
    # Joined files repeat the header.
    rows = {line: row for line, row in table.rows if any(row) and row[language].lower() != "language"}
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=object)


def _check(
    raw: pd.DataFrame, name: str, unit: str, metric: str | None, lower_is_better: bool | None
) -> ResultsTable:
    where = f"{name}, {unit}"
    scale = choose_scale(raw.columns, name, metric, lower_is_better)
    table = _convert(raw, scale, name, where)
    table = table[~table["tuning"].astype(bool)] if "tuning" in table else table
    table = table.assign(arm=table.get("arm", "default"), seed=table.get("seed", "0"))

    def refuse(wrong: Any, problem: str) -> None:
        if np.any(wrong):
            row = table[np.asarray(wrong)].iloc[0]
            raise RaysweepError(f"{where} {row.name}: {problem.format_map(row.to_dict())}")

    for column in ("arm", "language"):
        _refuse_lookalikes(table[column], where)
    unused = [
        (heading, raw.iloc[:, index].loc[table.index])
        for index, heading in enumerate(raw.columns)
        if heading not in table and heading not in COLUMNS
    ]
    for heading, values in unused:
        _refuse_factor(values.astype(str), table, f"{name}: the column {heading!r}")
    guessed = "repeat" not in table and "trial" not in table
    if "repeat" not in table:
        table["repeat"] = _number_repeats(table)
    if guessed := guessed and bool(table["repeat"].any()):
        for heading in table.columns.intersection(["steps", "step_cap", "train_tokens"]):  # as of checkpoints
            _refuse_factor(
                table[heading].astype(str), table.drop(columns="repeat"), f"{name}: the column {heading!r}"
            )
    _check_subsets(table, refuse)
    refuse(
        table.duplicated(["arm", *RUN, "language"]),
        "a second result for {language} in the same run of {subset}: delete it, or tell the runs apart "
        "in the column 'arm', 'seed' or 'repeat'",
    )
    if "target" not in table:
        table["target"] = table["arm"].map(_common_languages(table))
    return ResultsTable(
        table,
        scale.fitted_to(table.filter([f"dev_{scale.name}", f"test_{scale.name}"])),
        tuple(dict.fromkeys(heading for heading, _ in unused if not _UNNAMED.fullmatch(heading))),
        guessed,
    )


def _convert(raw: pd.DataFrame, scale: Scale, name: str, where: str) -> pd.DataFrame:
    scores = (f"test_{scale.name}", f"dev_{scale.name}")
    raw = raw.loc[:, raw.columns.isin([*_READERS, *scores, *_COUNTS, *SETTINGS])]
    if raw.columns.has_duplicates:
        raise RaysweepError(
            f"{name} has two columns named {raw.columns[raw.columns.duplicated()][0]}: remove one"
        )
    decimal = "," if any("," in cell for cell in raw[scores[0]].tolist() if isinstance(cell, str)) else "."
    readers: dict[str, Callable[[str], Any]] = {
        **dict.fromkeys(SETTINGS, partial(cells.setting, decimal=decimal)),
        **dict.fromkeys(_COUNTS, partial(cells.count, decimal=decimal)),
        **_READERS,
    }
    return pd.DataFrame(
        {
            column: cells.scores(raw[column], scale.reduction, where)
            if column in scores
            else cells.convert(raw[column], readers[column], where)
            for column in raw.columns
        }
    )


def _check_subsets(table: pd.DataFrame, refuse: Callable[[Any, str], None]) -> None:
    """Holds the other columns against the subset, and fills in `trained`."""
    members = {subset: set(subset.split("+")) for subset in table["subset"].unique()}
    sets = [members[subset] for subset in table["subset"].tolist()]
    k = np.array([len(each) for each in sets], int)

    def in_subset(column: str) -> np.ndarray:
        return np.array([code in each for code, each in zip(table[column].tolist(), sets, strict=True)], bool)

    inside = in_subset("language")
    if "trained" in table:
        zero_shot = ~table["trained"].astype(bool)
        refuse(zero_shot & inside, "trained is false, but {language!r} is in the subset {subset!r}")
    else:
        # A slip in a code or in the subset leaves one of the run's own languages without a row.
        own_rows = table.assign(own=inside).groupby(["arm", *RUN])["own"].transform("sum")
        zero_shot = own_rows >= k
    refuse(
        ~inside & ~zero_shot,
        "the language {language!r} is not in its subset {subset!r}, which must be codes joined by '+'. "
        "If this is a zero-shot score, add a column 'trained' that is false there",
    )
    table["trained"] = inside
    if "k" in table:
        refuse(
            table["k"].notna() & (table["k"] != k),
            "k is {k:g}, which is not the number of languages in {subset!r}",
        )
    if "target" in table:
        refuse(
            table["target"].notna() & ~in_subset("target"),
            "the target {target!r} is not in the subset {subset!r}",
        )


def _common_languages(table: pd.DataFrame) -> dict[Any, str]:
    """For each arm, the one language that all its subsets hold, if it was trained with and without others."""
    targets = {}
    for arm, subsets in table.groupby("arm")["subset"].unique().items():
        common = set.intersection(*(set(subset.split("+")) for subset in subsets))
        if len(subsets) > 1 and common & set(subsets):
            (targets[arm],) = common
    return targets


def _refuse_factor(values: pd.Series, table: pd.DataFrame, column: str) -> None:
    """Pooling runs across a column whose same few values recur for every subset would hide its effect."""
    for _, rows in table.filter(["arm", *RUN, "language"]).assign(value=values).groupby("arm"):
        levels = rows["value"].drop_duplicates()
        by_cell = rows.groupby(["subset", "language"])["value"].agg(["size", "nunique"])
        roomy = by_cell[by_cell["size"] >= len(levels)]
        # In a single subset, even a run time has the same values for every language.
        if roomy.index.get_level_values("subset").nunique() < 2:
            roomy = roomy[roomy["size"] >= 2 * len(levels)]
        if len(levels) < 2 or roomy.empty:
            continue
        recurs = (roomy["nunique"] == len(levels)).mean() >= _NEARLY_ALL
        # With many holes, a factor still shows by telling apart rows that are otherwise alike.
        tells_apart = rows.drop(columns="value").duplicated().any() and not rows.duplicated().any()
        if recurs or (tells_apart and len(levels) <= _FEW_VALUES):
            shown = ", ".join(map(repr, levels[:3])) + (", ..." if len(levels) > 3 else "")
            raise RaysweepError(
                f"{column} has the same values for every subset ({shown}), so its runs cannot be pooled "
                "blindly. Call it 'arm' if they are settings to compare, or 'repeat' if they are repeats "
                "of one setting. If there is such a column already, join the two"
            )


def _refuse_lookalikes(names: pd.Series, where: str) -> None:
    """A slip in typing would otherwise found an arm or a language of its own."""
    seen: dict[str, str] = {}
    for line, name in names.drop_duplicates().items():
        first = seen.setdefault(plain_spelling(name), name)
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
