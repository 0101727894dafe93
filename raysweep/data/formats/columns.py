"""Which column holds what, by the header's names and the user's choice."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from raysweep.data.sentence import Location
from raysweep.errors import RaysweepError
from raysweep.tasks import Task

ColumnNames = Mapping[str, str | int]  # from a role to a name in the header, or to a number from 1
# What a file is read for. In "predictions" they take the gold's place; "input" needs no gold.
Purpose = Literal["gold", "predictions", "input"]

ROLES = ("raw", "gold", "features", "lang", "pred")
_NAMES = {
    "raw": ("raw", "orig", "original", "input"),
    "gold": ("norm", "gold", "normalized", "output"),
    "lang": ("lang", "language"),
    "pred": ("pred",),
}
_ITEM_NAMES = _NAMES | {
    "raw": (*_NAMES["raw"], "word", "lemma", "grapheme", "graphemes"),
    "gold": (*_NAMES["gold"], "form", "phones", "phoneme", "phonemes", "pronunciation", "ipa"),
    "features": ("features", "tags"),
}
_PREDICTION = re.compile("preds?|predict(ed|ions?)|hyp(othesis)?")
_ROW_NUMBER = re.compile(r"|t?id|index|unnamed: 0|__index_level_0__")


class Columns(NamedTuple):
    """Positions from 0."""

    raw: int
    gold: int | None  # or the predictions
    features: int | None
    lang: int | None


def check_columns(columns: ColumnNames | None) -> dict[str, str | int]:
    """The user's choice, with names as they are compared."""
    if not isinstance(columns, Mapping | None):
        raise RaysweepError(f"columns is a mapping such as {{'raw': 'informal'}}, not {columns!r}.")
    checked: dict[str, str | int] = {}
    for role, column in (columns or {}).items():
        if role not in ROLES:
            raise RaysweepError(f"columns: {role!r} is not one of {', '.join(ROLES)}.")
        if not ((isinstance(column, str) and column.strip()) or (type(column) is int and column > 0)):
            raise RaysweepError(f"columns: {role} takes a name or a number from 1, not {column!r}.")
        checked[role] = _fold(column) if isinstance(column, str) else column
    # Gold and predictions lie in two files, where one name or number may serve both.
    one_file = [column for role, column in checked.items() if role != "pred"]
    if len(set(one_file)) < len(one_file):
        raise RaysweepError(f"columns: {dict(columns or {})} gives one column two roles.")
    return checked


def _fold(name: str) -> str:
    return name.strip().lower()


def _quote(names: Sequence[str]) -> str:
    return ", ".join(map(reprlib.repr, names[:12])) + ", …" * (len(names) > 12)


class ColumnFinder:
    """Finds the columns of each file that is read for one purpose, and notes those that go unused."""

    def __init__(self, task: Task, columns: ColumnNames | None = None, purpose: Purpose = "gold") -> None:
        self.task, self.purpose = task, purpose
        self.met_answers = False  # whether any file had a column of gold or predictions, even an empty one
        self._used_elsewhere: str | None = None
        self._unused: dict[tuple[str, ...], dict[str, None]] = {}  # the files that have these columns
        self._names = _NAMES if task.edits_text else _ITEM_NAMES
        self._chosen = check_columns(columns)
        if "features" in self._chosen and "features" not in task.columns:
            raise RaysweepError(f"columns: {task.name} has no features. Is --task missing?")
        if purpose == "predictions" and not isinstance(self._chosen.get("pred"), int):
            self._chosen = {role: name for role, name in self._chosen.items() if isinstance(name, str)}
        self.numbers = {role: n - 1 for role, n in self._chosen.items() if isinstance(n, int)}
        prediction = self.numbers.pop("pred", None)
        if purpose == "predictions" and prediction is not None:
            self.numbers["gold"] = prediction

    def leave_predictions(self) -> None:
        """Another reader takes the predictions from the same file, so their column is not unused."""
        column = self._chosen.get("pred", "pred")
        self._used_elsewhere = f"column {column}" if isinstance(column, int) else column

    def knows(self, name: str) -> bool:
        name = _fold(name)
        return name in self._chosen.values() or any(name in names for names in self._names.values())

    def is_header(self, cells: Sequence[str]) -> bool:
        """For files that usually have none. One name is too little: `word` and `input` are words too."""
        names = set(map(_fold, cells))
        roles = {role for role, known in self._names.items() if names.intersection(known)}
        if any(map(_PREDICTION.fullmatch, names)):
            roles.add("pred")
        return len(roles) > 1 or bool(names.intersection(self._chosen.values()))

    def by_name(self, header: Sequence[str], location: Location, *, needs_gold: bool = True) -> Columns:
        """A masked file has no gold column. With `needs_gold`, it may have no unknown one in its place."""
        found = self._find_roles(header, location)
        spare = {
            column: name
            for column, name in enumerate(header)
            if column not in found.values() and not _ROW_NUMBER.fullmatch(_fold(name))
        }
        required = [role for role in self.task.columns if role != "gold"]
        if spare and self.purpose == "gold" and (needs_gold or "gold" in self._chosen):
            required.append("gold")
        if spare and self.purpose != "predictions" and "lang" in self._chosen:
            required.append("lang")
        if missing := [role for role in required if role not in found]:
            raise self._lacks(missing, header, list(spare.values()), location)
        if spare and self.purpose == "predictions":
            found["gold"] = self._prediction(spare, location)
        usual_gold = header[found["gold"]] if "gold" in found and "gold" not in self._chosen else ""
        if spare and self.purpose == "gold" and _fold(usual_gold) == self._chosen.get("pred"):
            raise location.error(
                f"{usual_gold!r} would be both the gold and the predictions. "
                f"Name the gold too, as in --columns gold={_example(spare[min(spare)])}."
            )
        return self.settle(found, list(spare.values()), location)

    def _find_roles(self, header: Sequence[str], location: Location) -> dict[str, int]:
        """The user's choices go first, so that a usual name cannot take their columns."""
        names = list(map(_fold, header))
        roles = [
            role for role in (*self.task.columns, "lang") if role != "gold" or self.purpose != "predictions"
        ]
        found: dict[str, int] = {}
        for role in sorted(roles, key=lambda role: role not in self._chosen):
            if (column := self._named(role, names, set(found.values()))) is not None:
                if names.count(names[column]) > 1 and role not in self.numbers:
                    raise location.error(f"the header names the column {header[column]!r} twice.")
                found[role] = column
        return found

    def _named(self, role: str, names: list[str], taken: set[int]) -> int | None:
        if role in self.numbers:
            return self.numbers[role] if self.numbers[role] < len(names) else None
        choices: tuple[str | int, ...] = self._names[role]
        if role in self._chosen:  # other files than the gold's need not share its names
            choices = (self._chosen[role], *(choices if self.purpose != "gold" else ()))
        matches = (i for choice in choices for i, name in enumerate(names) if name == choice)
        return next((i for i in matches if i not in taken), None)

    def _prediction(self, spare: dict[int, str], location: Location) -> int:
        """Never a guess: the wrong column is often the gold, which would score 100."""
        wanted, last = self._chosen.get("pred", "pred"), max(spare)
        named = [column for column, name in spare.items() if wanted in (_fold(name), column + 1)]
        if len(named) == 1:
            return named[0]
        if "pred" in self._chosen:
            raise location.error(f"pred={wanted} does not name one of {_quote([*spare.values()])}.")
        name = _fold(spare[last])
        is_answer = name in (*self._names["gold"], self._chosen.get("gold")) or _PREDICTION.fullmatch(name)
        if len(spare) == 1 and is_answer:
            return last
        raise location.error(
            f"it is not certain which of {_quote([*spare.values()])} holds the predictions. "
            f"Name it, as in --columns pred={_example(spare[last])}."
        )

    def _lacks(
        self, missing: list[str], header: Sequence[str], spare: list[str], location: Location
    ) -> RaysweepError:
        wanted = " or ".join(repr(self._chosen.get(role, self._names[role][0])) for role in missing)
        in_order = spare if "features" not in missing else []  # tags stand before the form, or after it
        examples = [*map(_example, in_order), "NAME", "NAME", "NAME", "NAME"]
        choice = ",".join(f"{role}={name}" for role, name in zip(missing, examples, strict=False))
        remedy = f"Name the columns, as in --columns {choice}"
        if location.record is None and ("raw" in missing or not self.task.edits_text):
            numbers = ",".join(f"{role}={number}" for number, role in enumerate(self.task.columns, 1))
            numbers = "pred=2" if self.purpose == "predictions" else numbers
            remedy += f". If there is no header, number them (--columns {numbers})"
            remedy += ", or name the task (--task g2p)" * self.task.edits_text
        return location.error(f"there is no column named {wanted} among {_quote(header)}. {remedy}.")

    def settle(self, found: dict[str, int], unused: list[str], location: Location) -> Columns:
        """Notes what a file's columns turned out to be."""
        unused = [name for name in unused if _fold(name) != self._used_elsewhere]
        if unused and self.purpose != "predictions":
            self._unused.setdefault(tuple(unused), {})[str(location.path)] = None
        self.met_answers = self.met_answers or "gold" in found
        return Columns(found["raw"], found.get("gold"), found.get("features"), found.get("lang"))

    @property
    def notices(self) -> list[str]:
        return [
            f"{next(iter(paths))}{f' and {len(paths) - 1} more file(s)' * (len(paths) > 1)}: "
            + (f"the columns {_quote(names)} are" if len(names) > 1 else f"the column {_quote(names)} is")
            + " not used."
            for names, paths in self._unused.items()
        ]


def _example(name: str) -> str:
    """Only a name that can be pasted into a shell as it is."""
    return name if re.fullmatch(r"[\w.-]{1,40}", name) else "NAME"
