"""Which column holds what: by the header's names, by the user's choice, or by position."""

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
_TAGS = re.compile(r".*\w[)}]?;.*|[A-Z][A-Z0-9.,()+/]*|pos=.*")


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
        self.unused: dict[tuple[str, ...], dict[str, None]] = {}  # the files that have these columns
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

    def knows(self, name: str) -> bool:
        name = _fold(name)
        return name in self._chosen.values() or any(name in names for names in self._names.values())

    def is_header(self, cells: Sequence[str]) -> bool:
        """For files that usually have none. One name is too little: `word` and `input` are words too."""
        names = set(map(_fold, cells))
        others = [names.intersection(known) for role, known in self._names.items() if role != "raw"]
        is_named = any(others) or any(map(_PREDICTION.fullmatch, names))
        return bool(names.intersection(self._chosen.values()) or (names & {*self._names["raw"]} and is_named))

    def by_name(self, header: Sequence[str], location: Location, *, needs_gold: bool = True) -> Columns:
        """A masked file has no gold column. With `needs_gold`, it may have no unknown one in its place."""
        names = list(map(_fold, header))
        found: dict[str, int] = {}
        roles = [role for role in ("raw", "features", "lang", "gold") if role in (*self.task.columns, "lang")]
        for role in sorted(roles, key=lambda role: role not in self._chosen):
            if role == "gold" and self.purpose == "predictions":
                continue
            column = self._named(role, names, set(found.values()))
            if column is not None:
                if names.count(names[column]) > 1 and role not in self.numbers:
                    raise location.error(f"the header names the column {header[column]!r} twice.")
                found[role] = column
        spare = [
            i for i, name in enumerate(names) if i not in found.values() and not _ROW_NUMBER.fullmatch(name)
        ]
        missing = [role for role in ("raw", "features") if role in roles and role not in found]
        if spare and "lang" in self._chosen and "lang" not in found and self.purpose == "gold":
            missing.append("lang")
        if (
            spare
            and self.purpose == "gold"
            and "gold" not in found
            and (needs_gold or "gold" in self._chosen)
        ):
            missing.append("gold")
        if missing:
            raise self._lacks(missing, header, [header[i] for i in spare], location)
        if self.purpose == "predictions" and spare:
            found["gold"] = self._prediction(header, spare, location)
        self._note([header[i] for i in spare if i != found.get("gold")], location)
        return Columns(found["raw"], found.get("gold"), found.get("features"), found.get("lang"))

    def _named(self, role: str, names: list[str], taken: set[int]) -> int | None:
        if role in self.numbers:
            return self.numbers[role] if self.numbers[role] < len(names) else None
        choices: tuple[str | int, ...] = self._names[role]
        if role in self._chosen:  # other files than the gold's need not share its names
            choices = (self._chosen[role], *(choices if self.purpose != "gold" else ()))
        matches = (i for choice in choices for i, name in enumerate(names) if name == choice)
        return next((i for i in matches if i not in taken), None)

    def _prediction(self, header: Sequence[str], spare: list[int], location: Location) -> int:
        """Never a guess: the wrong column is often the gold, which would score 100."""
        wanted = self._chosen.get("pred", "pred")
        named = [i for i in spare if wanted in (_fold(header[i]), i + 1)]
        if len(named) == 1:
            return named[0]
        if "pred" in self._chosen:
            raise location.error(f"pred={wanted} does not name one of {_quote([header[i] for i in spare])}.")
        name = _fold(header[spare[0]])
        is_answer = name in (*self._names["gold"], self._chosen.get("gold")) or _PREDICTION.fullmatch(name)
        if len(spare) == 1 and is_answer:
            return spare[0]
        raise location.error(
            f"it is not certain which of {_quote([header[i] for i in spare])} holds the predictions. "
            f"Name it, as in --columns pred={_example(header[spare[-1]])}."
        )

    def _lacks(
        self, missing: list[str], header: Sequence[str], spare: list[str], location: Location
    ) -> RaysweepError:
        wanted = " or ".join(repr(self._chosen.get(role, self._names[role][0])) for role in missing)
        examples = [*map(_example, spare), "NAME", "NAME", "NAME", "NAME"]
        choice = ",".join(f"{role}={name}" for role, name in zip(missing, examples, strict=False))
        remedy = f"Name the columns, as in --columns {choice}"
        if "raw" in missing and location.record is None:
            remedy += (
                ". If there is no header, number them (--columns raw=1,gold=2), or give the right --task"
            )
        return location.error(f"there is no column named {wanted} among {_quote(header)}. {remedy}.")

    def by_position(self, sample: Sequence[Sequence[str]], location: Location) -> Columns:
        """For a file with no header, from its first rows."""
        width = max((i for cells in sample for i, cell in enumerate(cells, 1) if cell), default=1)
        found = self.numbers if 0 in self.numbers.values() else {"raw": 0} | self.numbers
        if max(found.values()) >= width and "gold" in found:  # a masked file lacks that column
            gold = found["gold"]
            found = {role: i - (i > gold) for role, i in found.items() if role != "gold"}
            if any(i >= width for i in found.values()) or gold > width:
                raise location.error(f"the file has only {width} column(s), fewer than --columns counts.")
        found = dict(found)
        free = [i for i in range(width) if i not in found.values()]
        if "raw" not in found or max(found.values()) >= width:
            raise location.error(f"--columns must give raw, and no number past the file's {width} column(s).")
        if "features" in self.task.columns:
            found["features"] = self._tag_column(sample, found, free, location)
            free = [i for i in free if i != found["features"]]
        if "gold" not in self.numbers and free:
            if len(free) == 1:
                found["gold"] = free.pop()
            elif self.purpose != "input":
                role = "pred" if self.purpose == "predictions" else "gold"
                raise location.error(
                    f"there are {width} columns, and {self.task.name} has {len(self.task.columns)}. "
                    f"Check --task, or number those to use, as in --columns raw=1,{role}={free[-1] + 1}."
                )
        self._note([f"column {i + 1}" for i in free], location)
        return Columns(found["raw"], found.get("gold"), found.get("features"), found.get("lang"))

    def _tag_column(
        self, sample: Sequence[Sequence[str]], found: dict[str, int], free: list[int], location: Location
    ) -> int:
        """Inflection's tags followed the form until 2022, and precede it since."""

        def holds_tags(column: int) -> bool:
            return 2 * sum(bool(_TAGS.fullmatch(cells[column][:200])) for cells in sample) > len(sample)

        if "features" in found:
            if "gold" in found and holds_tags(found["gold"]) and not holds_tags(found["features"]):
                raise location.error("--columns takes this file's tags for the gold. Swap gold and features.")
            return found["features"]
        if not free:
            raise location.error("there is no column of tags. A line holds a lemma, its form and its tags.")
        likely = free if len(free) == 1 else list(filter(holds_tags, free))
        if len(likely) == 1:
            return likely[0]
        if self.purpose == "predictions":  # safe, since the tags are checked against the gold's
            return free[-1]
        raise location.error(
            "it is not clear which column holds the form, and which the tags. Say so with "
            "--columns raw=1,gold=2,features=3 or --columns raw=1,features=2,gold=3."
        )

    def _note(self, unused: list[str], location: Location) -> None:
        if unused and self.purpose == "gold":
            self.unused.setdefault(tuple(unused), {})[str(location.path)] = None

    @property
    def notices(self) -> list[str]:
        return [
            f"{next(iter(paths))}{f' and {len(paths) - 1} more file(s)' * (len(paths) > 1)}: "
            + (f"the columns {_quote(names)} are" if len(names) > 1 else f"the column {_quote(names)} is")
            + " not used."
            for names, paths in self.unused.items()
        ]


def _example(name: str) -> str:
    """Only a name that can be pasted into a shell as it is."""
    return name if re.fullmatch(r"[\w.-]{1,40}", name) else "NAME"
