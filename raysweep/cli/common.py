"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer

from raysweep.errors import RaysweepError

Space = Annotated[
    str, typer.Argument(metavar="SPACE", help="A YAML file, or the name of a built-in search space.")
]
Sweep = Annotated[str, typer.Argument(metavar="OUT", help="A sweep folder or URI.")]
Data = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="The corpus folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the search space; repeatable."),
]
TaskOption = Annotated[
    str | None,
    typer.Option("--task", metavar="TASK", help="normalization (the default), g2p or inflection."),
]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="raw=A,gold=B",
        help="Columns by their names in the header, or by numbers from 1; also features, lang and pred.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def parse_columns(option: str | None) -> dict[str, str | int] | None:
    """`raw=informal,gold=2` as the mapping that `columns` takes in Python and in a search space."""
    if option is None:
        return None
    columns: dict[str, str | int] = {}
    for entry in option.split(","):
        role, _, column = map(str.strip, entry.partition("="))
        if not column or role in columns:
            raise RaysweepError(
                f"--columns {option!r} must name each column once, as in raw=informal,gold=formal."
            )
        columns[role] = int(column) if column.isdecimal() and len(column) < 10 else column
    return columns
