"""The short summary in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import tables


def print_summary(summary: Record, console: Console | None = None) -> None:
    """The frontier and the findings. Names from users' files are printed as text, never as markup."""
    console = console or Console()
    frontier = tables.frontier(summary, brief=True)
    table = Table(
        title=Text("Mean test ERR [95% CI]"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for column in frontier.columns:
        table.add_column(_text(column.title), justify="right", overflow="fold")
    for row in frontier.cells():
        table.add_row(*map(_text, row))
    console.print(table)

    bullets = Table.grid(padding=(0, 1))
    for index, finding in enumerate(summary["findings"]):
        detail = f" {finding['detail']}" if index < 2 else ""
        bullets.add_row("-", _text(finding["headline"], "bold").append_text(_text(detail, "not bold")))
    for gap in summary["gaps"]:
        bullets.add_row("!", _text(gap, "dim"))
    console.print(bullets)
    if report := getattr(summary, "report", None):
        console.print(_text(f"\nReport: {report}"), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text("".join(char if char.isprintable() or char == "\n" else " " for char in text), style)
