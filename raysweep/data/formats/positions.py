"""Which column holds what in a file with no header, judged by its first rows."""

import re
from collections.abc import Sequence

from raysweep.data.formats.columns import ColumnFinder, Columns
from raysweep.data.sentence import Location

_TAGS = re.compile(r".*\w[)}]?;.*|[A-Z][A-Z0-9.,()+/]*|pos=.*")
_TAG_CHARACTERS = 200  # of a cell, enough to tell

Sample = Sequence[Sequence[str]]


def by_position(sample: Sample, finder: ColumnFinder, location: Location) -> Columns:
    """The user's numbers, and for the other roles the columns that are left: the raw word comes first."""
    task = finder.task
    filled = max(number for cells in sample for number, cell in enumerate(cells, 1) if cell)
    width = max(filled, min(len(sample[0]), len(task.columns)))  # spreadsheets add empty columns
    found = _numbered(finder.numbers, width, location)
    free = [column for column in range(width) if column not in found.values()]
    if "features" in task.columns:
        found["features"] = _tag_column(sample, found, free, finder, location)
        free = [column for column in free if column != found["features"]]
    if "gold" not in finder.numbers and len(free) == 1:
        found["gold"] = free.pop()
    if "gold" not in finder.numbers and free and finder.purpose != "input":
        role, column = ("pred", free[-1]) if finder.purpose == "predictions" else ("gold", free[0])
        raise location.error(
            f"there are {width} columns, and {task.name} has {len(task.columns)}. "
            f"Check --task, or number those to use, as in --columns raw=1,{role}={column + 1}."
        )
    return finder.settle(found, [f"column {column + 1}" for column in free], location)


def _numbered(numbers: dict[str, int], width: int, location: Location) -> dict[str, int]:
    found = dict(numbers) if 0 in numbers.values() else {"raw": 0} | numbers
    if max(found.values()) == width and "gold" in found:  # a masked file lacks that one column
        gold = found.pop("gold")
        found = {role: column - (column > gold) for role, column in found.items()}
    if "raw" not in found or max(found.values()) >= width:
        raise location.error(f"--columns must give raw, and no number past this file's {width} column(s).")
    return found


def _tag_column(
    sample: Sample, found: dict[str, int], free: list[int], finder: ColumnFinder, location: Location
) -> int:
    """Inflection's tags followed the form until 2022, and precede it since."""

    def holds_tags(column: int) -> bool:
        return 2 * sum(bool(_TAGS.fullmatch(cells[column][:_TAG_CHARACTERS])) for cells in sample) > len(
            sample
        )

    if "features" in found:
        if "gold" in found and holds_tags(found["gold"]) and not holds_tags(found["features"]):
            raise location.error("--columns takes this file's tags for the gold. Swap gold and features.")
        return found["features"]
    if not free:
        raise location.error("there is no column of tags. A line holds a lemma, its form and its tags.")
    likely = free if len(free) == 1 else list(filter(holds_tags, free))
    if len(likely) == 1:
        return likely[0]
    if finder.purpose == "predictions":  # safe, since the tags are checked against the gold's
        return free[-1]
    raise location.error(
        "it is not clear which column holds the form, and which the tags. Say so with "
        "--columns raw=1,gold=2,features=3 or --columns raw=1,features=2,gold=3."
    )
