"""The `data` commands: fetch, check and split."""

from pathlib import Path
from typing import Annotated, Any

import typer

from raysweep.cli.common import AsJson, print_json
from raysweep.errors import RaysweepError
from raysweep.scoring import format_err

app = typer.Typer()
data = typer.Typer(help="Download, audit or split a corpus.", no_args_is_help=True)
app.add_typer(data, name="data")

Source = Annotated[str, typer.Argument(metavar="DIR", help="A corpus folder, or demo, or multilexnorm.")]


@data.command()
def fetch(
    to: Annotated[Path | None, typer.Option("--to", metavar="DIR", help="Default: the user's cache.")] = None,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="A mirror of the release's data/.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download MultiLexNorm's twelve languages, then audit them."""
    from raysweep.data.download import fetch

    _audit(fetch(to, url), as_json)


@data.command()
def check(source: Source, as_json: AsJson = False) -> None:
    """Audit a corpus: sizes, splits, words that a model cannot handle, and leaks."""
    _audit(_folder_first(source), as_json)


@data.command()
def split(
    source: Source, to: Annotated[Path, typer.Option("--to", metavar="DIR", help="A new or empty folder.")]
) -> None:
    """Write train, dev and test as .norm files, exactly as trials use them."""
    from raysweep.data.loading import corpus_folder, read_releases
    from raysweep.data.writing import write_splits

    releases = read_releases(corpus_folder(_folder_first(source)))
    write_splits(releases.values(), to)
    for code, release in releases.items():
        print(f"{to / code}: train, dev and {release.test_source} test")


def _folder_first(source: str) -> str | Path:
    return Path(source) if Path(source).is_dir() else source


def _audit(source: str | Path, as_json: bool) -> None:
    from raysweep.data.audit import check

    audit = check(source)
    if as_json:
        print_json(audit)
    else:
        _print_audit(audit)
    if audit["errors"]:
        raise RaysweepError("\n".join(audit["errors"]))


def _print_audit(audit: dict[str, Any]) -> None:
    languages = audit["languages"]
    corpus = audit["folder"] or "The built-in synthetic corpus"
    print(f"{corpus}: {len(languages)} language(s), {audit['characters']:,} characters in the vocabulary")
    _print_table(
        "In the files (tokens; the lookup table learns from all of train)",
        ["language", "train", "changed", "dev", "test", "lookup dev ERR", "test ERR"],
        [_file_row(code, language) for code, language in languages.items()],
    )
    _print_table(
        "As trials use them (seen: sentences that stand in an earlier split too)",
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
    )
    if held_out := [code for code, language in languages.items() if _is_held_out(language)]:
        print(f"\nNo test gold, so the test is held-out: {', '.join(held_out)}")
    _print_table(
        "Against the paper's table (a count that differs has the paper's in brackets)",
        ["language", "train", "test", "changed", "paper's changed"],
        [_paper_row(code, language) for code, language in languages.items() if language["paper"]],
    )
    for warning in audit["warnings"]:
        print(f"Warning: {warning}")


def _is_held_out(language: dict[str, Any]) -> bool:
    return bool(language["splits"]) and language["test"] == "held-out"


def _file_row(code: str, language: dict[str, Any]) -> list[str]:
    def size(name: str) -> str:
        file = language["files"].get(name)
        return f"{'masked ' * file['masked']}{file['tokens']:,}" if file else "-"

    changed = _percent(language["train_changed"], language["train_tokens"])
    lookup = language["lookup_err"]
    errs = [format_err(lookup[name]) if name in lookup else "-" for name in ("dev", "test")]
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


def _print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    if not rows:
        return
    words = ("language", "split", "from")
    columns = (Column(name, justify="left" if name in words else "right", overflow="fold") for name in header)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    print(f"\n{title}")
    Console(markup=False, emoji=False, highlight=False).print(table)
