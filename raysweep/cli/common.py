"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer

Space = Annotated[
    str, typer.Argument(metavar="SPACE", help="A YAML file, or the name of a built-in search space.")
]
Sweep = Annotated[str, typer.Argument(metavar="OUT", help="A sweep folder or URI.")]
Data = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="The corpus folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the search space; repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))
