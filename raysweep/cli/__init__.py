"""The command line: parses, calls and prints. Commands import what is heavy only when they run."""

import sys

import typer

from raysweep.cli import analyze, bench, data, doctor, model, plan, run
from raysweep.errors import RaysweepError

app = typer.Typer(
    help="Find out how many languages, and which, one small normalization model should be trained on.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (run, plan, analyze, data, model, bench, doctor):
    app.add_typer(module.app)


def main() -> None:
    try:
        app(prog_name="raysweep")
    except (RaysweepError, OSError) as error:
        print(f"raysweep: {error}", file=sys.stderr)
        sys.exit(1)
