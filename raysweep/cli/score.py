"""The `score` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from raysweep.cli.common import (
    AsJson,
    ColumnsOption,
    TaskOption,
    parse_columns,
    print_json,
)
from raysweep.notices import print_notices, printable

app = typer.Typer()

_FIGURES = ("LAI", "Accuracy", "ERR", "WER", "PER", "Precision", "Recall", "F1")


@app.command()
def score(
    gold: Annotated[Path, typer.Argument(metavar="GOLD", help="A corpus file, or a split's folder.")],
    predictions: Annotated[Path, typer.Argument(metavar="PRED", help="The same words with predictions.")],
    task: TaskOption = None,
    columns: ColumnsOption = None,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", help="Lowercase every word first.")] = False,
    errors: Annotated[int, typer.Option(min=0, metavar="N", help="List the N most frequent errors.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Score predictions by their task's official metric."""
    from raysweep.data.comparison import score
    from raysweep.tasks import DEFAULT_TASK, get_task

    task = task or DEFAULT_TASK.name
    scores = score(
        gold, predictions, task=task, columns=parse_columns(columns), ignore_case=ignore_case, errors=errors
    )
    print_notices(scores["notices"])
    if as_json:
        print_json(scores)
    else:
        metric = get_task(task).metric
        _print_scores(scores, metric.name, metric.label)


def _percent(value: float | None) -> str:
    return f"{'none' if value is None else f'{100 * value:.2f}':>7}"


def _print_scores(scores: dict[str, Any], metric: str, label: str) -> None:
    for name in _FIGURES:
        if name.lower() in scores:
            print(f"{name + ':':<11}{_percent(scores[name.lower()])}")
    if scores[metric] is None:
        print(f"The gold changes no word, so there is no {label}.")
    if len(scores["languages"]) > 1:
        print(f"\n{label[0].upper()}{label[1:]} by language (the figures above pool their tokens):")
        for code, own in scores["languages"].items():
            print(f"  {printable(code):<9}{_percent(own[metric])}")
        print(f"  {'mean':<9}{_percent(scores[f'mean_{metric}'])}")
    if scores.get("codabench_err") is not None:
        print(
            f"  {'Codabench':<9}{_percent(scores['codabench_err'])}  half the mean of the new languages "
            "here, and half that of the original ones"
        )
    if scores["errors"]:
        print("\nMost frequent errors:")
    for error in scores["errors"]:
        print(f"{error['count']:>6}  {error['raw']!r} became {error['predicted']!r}, gold {error['gold']!r}")
