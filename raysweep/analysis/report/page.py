"""Every file of a report but summary.json."""

import re
from base64 import b64encode
from importlib import resources

import jinja2

from raysweep.analysis.estimate import Record
from raysweep.analysis.report import cause_tables, choice_tables, tables, words
from raysweep.analysis.report.formats import to_csv, to_latex

PAGE = "report.html"
_TABLES = (
    *(tables.data, tables.frontier, tables.scores, tables.curse, tables.languages, tables.typology),
    *(choice_tables.recommendations, choice_tables.best_subsets, choice_tables.groups, choice_tables.subsets),
    *(choice_tables.tuned, choice_tables.grids),
    *(cause_tables.controls, cause_tables.less_data, cause_tables.conflicts, cause_tables.step_cap),
    *(cause_tables.errors, cause_tables.partners, cause_tables.zero_shot),
)


def render(summary: Record, title: str, band: str) -> dict[str, bytes]:
    from raysweep.analysis.report.figures import draw_all  # matplotlib, which a bare summary does not need

    printed = [*(make(summary) for make in _TABLES), *tables.published(summary)]
    printed = [table for table in printed if table.rows]
    figures = draw_all(summary, band)

    files = {
        f"tables/{table.name}.csv": to_csv(table) for table in [*printed, *cause_tables.long_tables(summary)]
    }
    files |= {f"tables/{table.name}.tex": to_latex(table) for table in printed}
    for figure in figures:
        files |= {f"figures/{figure.name}.png": figure.png, f"figures/{figure.name}.pdf": figure.pdf}

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.filters["unbroken"] = lambda text: re.sub(r" ([=<]) ", "\xa0\\1\xa0", text)
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=title,
        summary=summary,
        plain=words.plain_arm(summary),
        words=words,
        terms=words.terms(summary),
        scale=words.scale(summary),
        tables={table.name: table for table in printed},
        figures={figure.name: figure for figure in figures},
    )
    return files | {PAGE: page.lstrip().encode(errors="replace")}
