"""The `data` commands: fetch, check and split."""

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
from raysweep.errors import RaysweepError
from raysweep.notices import print_notices, printable

app = typer.Typer()
data = typer.Typer(help="Download, audit or split a corpus.", no_args_is_help=True)
app.add_typer(data, name="data")

Source = Annotated[str, typer.Argument(metavar="DIR", help="A corpus folder, or demo, or multilexnorm.")]
Languages = Annotated[
    str | None, typer.Option("--languages", metavar="A,B", help="Only these, as in a search space.")
]


@data.command()
def fetch(
    to: Annotated[Path | None, typer.Option("--to", metavar="DIR", help="Default: the user's cache.")] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A mirror of the release's data/.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download MultiLexNorm's twelve languages, then audit them."""
    from raysweep.audit import check
    from raysweep.data.download import fetch

    _report(check(fetch(to, url)), as_json)


@data.command()
def check(
    source: Source,
    task: TaskOption = None,
    columns: ColumnsOption = None,
    languages: Languages = None,
    as_json: AsJson = False,
) -> None:
    """Audit a corpus: sizes, splits, words that a model cannot handle, and leaks."""
    from raysweep.audit import check
    from raysweep.tasks import DEFAULT_TASK

    task = task or DEFAULT_TASK.name
    _report(
        check(_folder_first(source), _codes(languages), task=task, columns=parse_columns(columns)), as_json
    )


@data.command()
def split(
    source: Source,
    to: Annotated[Path, typer.Option("--to", metavar="DIR", help="A new or empty folder.")],
    task: TaskOption = None,
    columns: ColumnsOption = None,
    languages: Languages = None,
) -> None:
    """Write train, dev and test in the task's own format, exactly as trials use them."""
    from raysweep.data.loading import corpus_folder, read_releases
    from raysweep.data.splits import require_training
    from raysweep.data.writing import write_splits
    from raysweep.tasks import DEFAULT_TASK, get_task

    chosen = get_task(task or DEFAULT_TASK.name)
    folder = corpus_folder(_folder_first(source), chosen)
    releases, notices = read_releases(folder, _codes(languages), task=chosen, columns=parse_columns(columns))
    print_notices(notices)
    require_training(releases.values())
    write_splits(releases.values(), to, chosen)
    for code, release in releases.items():
        print(f"{to / code}: train, dev and {release.test_source} test")


def _folder_first(source: str) -> str | Path:
    return Path(source) if Path(source).is_dir() else source


def _codes(languages: str | None) -> list[str] | None:
    return None if languages is None else languages.replace(",", " ").split()


def _report(audit: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(audit)
    else:
        _print_audit(audit)
    if audit["errors"]:
        raise RaysweepError("\n".join(audit["errors"]))


def _print_audit(audit: dict[str, Any]) -> None:
    from raysweep.tasks import get_task

    languages, edits_text = audit["languages"], get_task(audit["task"]).edits_text
    left_out = () if edits_text else ("changed", "lookup dev ERR", "test ERR")
    symbols, units = ("characters", "sentences") if edits_text else ("symbols", "words")
    corpus = audit["folder"] or "The built-in synthetic corpus"
    vocabulary = f"{audit['characters']:,} {symbols} in the vocabulary"
    print(f"{printable(corpus)}: {len(languages)} language(s), {vocabulary}")
    _print_table(
        "In the files" + " (tokens; the lookup table learns from all of train)" * edits_text,
        ["language", "train", "changed", "dev", "test", "lookup dev ERR", "test ERR"],
        [_file_row(code, language) for code, language in languages.items()],
        left_out,
    )
    _print_table(
        f"As trials use them (seen: {units} that stand in an earlier split too)",
        ["language", "split", "from", "tokens", "changed", "too long", "new char", "seen"],
        [
            [
                code if name == "train" else "",
                name,
                used["origin"],
                f"{used['tokens']:,}",
                _percent(used["changed"], used["tokens"]),
                *(f"{used[key]:,}" for key in ("too_long", "outside_vocabulary", "shared_sentences")),
            ]
            for code, language in languages.items()
            for name, used in language["splits"].items()
        ],
        left_out,
    )
    if held_out := [code for code, language in languages.items() if _is_held_out(language)]:
        print(f"\nNo test gold, so the test is held-out: {', '.join(held_out)}")
    _print_table(
        "Against the paper's table (a count that differs has the paper's in brackets)",
        ["language", "train", "test", "changed", "paper's changed"],
        [_paper_row(code, language) for code, language in languages.items() if language["paper"]],
    )
    for warning in audit["warnings"]:
        print(f"Warning: {printable(warning)}")


def _is_held_out(language: dict[str, Any]) -> bool:
    return bool(language["splits"]) and language["test"] == "held-out"


def _file_row(code: str, language: dict[str, Any]) -> list[str]:
    def size(name: str) -> str:
        file = language["files"].get(name)
        return f"{'masked ' * file['masked']}{file['tokens']:,}" if file else "-"

    changed = _percent(language["train_changed"], language["train_tokens"])
    lookup = language["lookup_err"]
    errs = [
        "-" if name not in lookup else "none" if lookup[name] is None else f"{lookup[name]:.4f}"
        for name in ("dev", "test")
    ]
    return [code, size("train"), changed, size("dev"), size("test"), *errs]


def _paper_row(code: str, language: dict[str, Any]) -> list[str]:
    def compare(name: str) -> str:
        ours = language["files"].get(name, {}).get("tokens", 0)
        published = language["paper"][f"{name}_tokens"]
        return "same" if ours == published else f"{ours:,} ({published:,})"

    changed = _percent(language["train_changed"], language["train_tokens"])
    return [code, compare("train"), compare("test"), changed, f"{language['paper']['percent_changed']}%"]


def _percent(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def _print_table(
    title: str, header: list[str], rows: list[list[str]], left_out: tuple[str, ...] = ()
) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    if not rows:
        return
    words = ("language", "split", "from")
    shown = {i: name for i, name in enumerate(header) if name not in left_out}
    columns = (
        Column(name, justify="left" if name in words else "right", overflow="fold") for name in shown.values()
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(row[i] for i in shown))
    print(f"\n{title}")
    Console(markup=False, emoji=False, highlight=False).print(table)
