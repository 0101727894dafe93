"""The commands for one model: export, normalize and score."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from raysweep.cli.common import AsJson, Sweep, print_json
from raysweep.scoring import format_err

app = typer.Typer()


@app.command()
def export(
    out: Sweep,
    to: Annotated[str, typer.Option("--to", metavar="DIR", help="A new or empty folder or URI.")],
    language: Annotated[
        str | None, typer.Option(metavar="L", help="The language to pick a model for.")
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="ID", help="Take this trial, not the best on dev.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Pick a language's best model on dev; write its weights, settings and model card."""
    from raysweep.model.card import describe_test
    from raysweep.model.export import export
    from raysweep.store.files import open_files

    saved = export(out, to=to, language=language, trial=trial)
    if as_json:
        print_json(saved.model_dump(mode="json"))
        return
    where = open_files(to).label  # without any keys that a URI holds
    print(f"Wrote trial {saved.trial_id}, trained on {'+'.join(saved.trial.subset)}, to {where}")
    for name, scores in [("dev", saved.dev), (describe_test(saved), saved.test)]:
        model, lookup = format_err(scores.model.err), format_err(scores.lookup.err)
        print(f"{saved.language} {name}: ERR {model}, lookup table {lookup}")


@app.command()
def normalize(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A folder or URI that `export` wrote.")],
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]", help="Text, a corpus file or a split's folder. Default: standard input."
        ),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="text|norm|codabench", help="Default: by the output's ending, or like the input."
        ),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(
            metavar="L", help="For input that names none. Default: its folder's, or the one exported."
        ),
    ] = None,
) -> None:
    """Normalize text, a .norm file or a Hugging Face split with an exported model."""
    from raysweep.model.streaming import normalize

    copied = normalize(model, file, output=output, format=format, language=language)
    if copied:
        codes, words = ", ".join(copied), sum(copied.values())
        print(f"The model was not trained on {codes}: {words:,} words are left as they are.", file=sys.stderr)


@app.command()
def score(
    gold: Annotated[Path, typer.Argument(metavar="GOLD", help="A corpus file, or a split's folder.")],
    predictions: Annotated[Path, typer.Argument(metavar="PRED", help="The same words with predictions.")],
    ignore_case: Annotated[bool, typer.Option("--ignore-case", help="Lowercase every word first.")] = False,
    errors: Annotated[int, typer.Option(min=0, metavar="N", help="List the N most frequent errors.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Score predictions by MultiLexNorm's official metric."""
    from raysweep.data.comparison import score

    scores = score(gold, predictions, ignore_case=ignore_case, errors=errors)
    if as_json:
        print_json(scores)
    else:
        _print_scores(scores)


def _print_scores(scores: dict[str, Any]) -> None:
    def percent(value: float | None) -> str:
        return "none" if value is None else f"{100 * value:.2f}"

    for name in ("LAI", "Accuracy", "ERR", "Precision", "Recall", "F1"):
        print(f"{name + ':':<11}{percent(scores[name.lower()]):>7}")
    if scores["err"] is None:
        print("The gold changes no word, so there is no ERR.")
    if len(scores["languages"]) > 1:
        print("\nERR by language (the figures above pool their tokens):")
        for code, own in scores["languages"].items():
            print(f"  {code:<9}{percent(own['err']):>7}")
        print(f"  {'mean':<9}{percent(scores['mean_err']):>7}")
    if scores["errors"]:
        print("\nMost frequent errors:")
    for error in scores["errors"]:
        line = f"{error['count']:>6}  {error['raw']!r} became {error['predicted']!r}, gold {error['gold']!r}"
        print(line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
