"""The commands for one model: export, normalize and predict."""

from typing import Annotated

import typer

from raysweep.cli.common import AsJson, ColumnsOption, Sweep, TaskOption, parse_columns, print_json
from raysweep.notices import printable

app = typer.Typer()

Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
]
Language = Annotated[
    str | None,
    typer.Option(metavar="L", help="For input that names none. Default: its path's, or the one exported."),
]
ModelOnly = Annotated[
    bool, typer.Option("--model-only", help="The network without its guard, as trials are scored.")
]


@app.command()
def export(
    out: Sweep,
    to: Annotated[str, typer.Option("--to", "--output", metavar="DIR", help="A new or empty folder or URI.")],
    language: Annotated[
        str | None, typer.Option(metavar="L", help="The language to pick a model for.")
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="ID", help="Take this trial, not the best on dev.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Pick the best model on dev; write its weights, guard, settings and model card."""
    from raysweep.model.card import score_rows
    from raysweep.model.export import export
    from raysweep.store.files import open_files

    saved = export(out, to, language=language, trial=trial)
    if as_json:
        print_json(saved.model_dump(mode="json"))
        return
    where = open_files(to).label  # without any keys that a URI holds
    print(printable(f"Wrote trial {saved.trial_id}, trained on {'+'.join(saved.trial.subset)}, to {where}"))
    for rows in (score_rows(saved, "dev"), score_rows(saved, "test")):
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        print()
        for label, *cells in rows:
            print(printable(label.ljust(first)), *map(str.rjust, cells, widths), sep="  ")


@app.command()
def normalize(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A folder or URI that `export` wrote.")],
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]", help="Text, a corpus file or a split's folder. Default: standard input."
        ),
    ] = None,
    output: Output = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="text|norm|codabench", help="Default: by the output's ending, or like the input."
        ),
    ] = None,
    language: Language = None,
    model_only: ModelOnly = False,
    task: TaskOption = None,
    columns: ColumnsOption = None,
) -> None:
    """Normalize text, a .norm file or a Hugging Face split with an exported model."""
    from raysweep.model.streaming import normalize

    normalize(
        model,
        file,
        output=output,
        format=format,
        language=language,
        model_only=model_only,
        task=task,
        columns=parse_columns(columns),
    )


@app.command()
def predict(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="What `export` wrote, or with --trial a sweep.")
    ],
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]", help="A file of the model's task, or a split's folder. Default: standard input."
        ),
    ] = None,
    output: Output = None,
    language: Language = None,
    trial: Annotated[
        str | None, typer.Option(metavar="ID", help="A stored trial, whose predictions go beside the gold.")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="dev|test", help="The split, with --trial.")] = None,
    model_only: ModelOnly = False,
    task: TaskOption = None,
    columns: ColumnsOption = None,
) -> None:
    """Apply an exported model of any task to a file, or a stored trial to one of its splits."""
    from raysweep.model.prediction import predict

    predict(
        model,
        file,
        output=output,
        language=language,
        model_only=model_only,
        task=task,
        columns=parse_columns(columns),
        trial=trial,
        split=split,
    )
