"""`raysweep analyze`."""

from enum import StrEnum
from typing import Annotated

import typer

from raysweep.cli.common import AsJson, print_json
from raysweep.errors import RaysweepError

app = typer.Typer()


class Band(StrEnum):
    runs = "runs"
    languages = "languages"


@app.command()
def analyze(
    source: Annotated[
        str, typer.Argument(metavar="OUT|TABLE", help="A sweep folder or URI, or a CSV or Parquet table.")
    ],
    output: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|URI", help="Where to write. Default: OUT/report, or NAME-report beside a table."
        ),
    ] = None,
    arm: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The arm that others are compared with. Default: the first."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="Follow this language alone, and say what to train for it."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Read the columns test_NAME and dev_NAME. Default: the task's own."
        ),
    ] = None,
    lower_is_better: Annotated[
        bool | None,
        typer.Option(
            "--lower-is-better/--higher-is-better",
            help="Which way the metric goes. err, wer and accuracy need neither.",
            show_default=False,
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODES",
            help="Languages to leave out of averages, such as es,it, or none. "
            "Default: those whose ERR is below zero at every k.",
        ),
    ] = None,
    uriel: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LANGUAGE=CODE", help="Its ISO 639 code in the typology, such as trde=tur; repeatable."
        ),
    ] = None,
    band: Annotated[
        Band, typer.Option(help="What the frontier figure's band is taken over. The paper uses languages.")
    ] = Band.runs,
    as_json: AsJson = False,
) -> None:
    """Write the report: frontiers, tests, what to train, partners, causes and typology."""
    from raysweep import analysis
    from raysweep.analysis.terminal import print_summary

    summary = analysis.analyze(
        source,
        output,
        arm=arm,
        target=target,
        metric=metric,
        lower_is_better=lower_is_better,
        exclude=None if exclude is None else [code for code in _items(exclude) if code != "none"],
        uriel=dict(map(_stand_in, _items(uriel or []))),
        band=band.value,
    )
    if as_json:
        print_json(summary)
    else:
        print_summary(summary)


def _items(options: list[str]) -> list[str]:
    return [item.strip() for option in options for item in option.split(",") if item.strip()]


def _stand_in(item: str) -> tuple[str, str]:
    language, equals, code = item.partition("=")
    if not equals:
        raise RaysweepError(f"--uriel takes LANGUAGE=CODE, such as trde=tur, not {item!r}")
    return language.strip(), code.strip()
