"""The short summary in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import tables
from raysweep.analysis.report.words import has_one_k
from raysweep.notices import printable

WITH_EVIDENCE = 2  # the first findings; the others are headlines only


def print_summary(summary: Record, console: Console | None = None) -> None:
    """The frontier, or with one k each language's score, and the findings.

    Names from users' files are printed as text, never as markup.
    """
    console = console or Console()

    def text(words: str, style: str = "") -> Text:
        if console.options.ascii_only:
            words = words.translate(str.maketrans("−–“”", '--""'))
        return Text(printable(words).encode(console.encoding, "replace").decode(console.encoding), style)

    frontier = tables.scores(summary) if has_one_k(summary) else tables.frontier(summary, brief=True)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in frontier.columns:
        table.add_column(text(column.title), justify="right", overflow="fold")
    for row in frontier.cells():
        table.add_row(*map(text, row))
    console.print(text(frontier.caption.partition(". ")[0].rstrip(". ") + ":"))
    console.print(table)

    bullets = Table.grid(padding=(0, 1))
    for index, finding in enumerate(summary["findings"]):
        detail = f" {finding['detail']}" if index < WITH_EVIDENCE else ""
        bullets.add_row("-", text(finding["headline"], "bold").append_text(text(detail, "not bold")))
    for gap in summary["gaps"]:
        bullets.add_row("!", text(gap, "dim"))
    console.print(bullets)
    if report := getattr(summary, "report", None):
        console.print()
        console.print(text(f"Report: {report}"), soft_wrap=True)
