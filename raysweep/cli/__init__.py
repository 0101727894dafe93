"""The command line: parses, calls and prints. Commands import what is heavy only when they run."""

import io
import signal
import sys
from typing import Annotated

import typer

from raysweep import __version__
from raysweep.cli import analyze, bench, data, doctor, model, plan, run, score
from raysweep.errors import RaysweepError
from raysweep.notices import printable

app = typer.Typer(
    help="Find out how many languages, and which, one small model should be trained on.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (run, plan, analyze, data, model, score, bench, doctor):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"raysweep {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' words and paths may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # which removes partial files
    try:
        app(prog_name="raysweep")
    except (RaysweepError, OSError) as error:
        print("\n".join(map(printable, f"raysweep: {error}".split("\n"))), file=sys.stderr)
        sys.exit(1)
