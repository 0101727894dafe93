"""The files of a report, and the summary in the terminal."""

import csv
import io
import json
import shutil
import subprocess

import pandas as pd
import pytest
from rich.console import Console
from typer.testing import CliRunner

import raysweep
from raysweep.analysis.terminal import print_summary
from raysweep.cli import app
from tests.analysis import invented
from tests.analysis.reading import Page, check_figures

NAMES = ["<script>alert(1)</script>", "a_b&c", "=1+1", r"[red]\input{x} 5% $^#~ --", "@x\x1b[2J"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every kind of figure, for arms and a language with hostile names."""
    folder = tmp_path_factory.mktemp("report")
    codes = ["<b>$x_$", "de", "en", "tr"]
    options = {"per_k": 6, "codes": codes, "test_source": "held-out", "best_step": 9, "steps": 9}
    arms = [invented.table(slope=0.02 * i, seed=i, arm=name, **options) for i, name in enumerate(NAMES)]
    arms[0].loc[arms[0]["subset"] == "de", "dev_err"] -= 0.2  # so that the languages differ in k*
    return folder, raysweep.analyze(pd.concat(arms), folder)


def test_the_page_stands_alone_and_opens_with_the_findings(report):
    folder, summary = report
    page = Page(folder / "report.html")
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert page.text.index(summary["findings"][0]["headline"]) < page.text.index("The frontier")
    assert "held-out split" in page.text
    for reason in summary["unavailable"].values():
        assert reason in page.text


def test_names_stay_text_in_html(report):
    page = Page(report[0] / "report.html")
    assert not page.tags & {"script", "b"}
    assert all(name in page.text for name in NAMES)


def test_names_stay_text_in_csv_and_numbers_stay_numbers(report):
    folder, summary = report
    for file in folder.glob("tables/*.csv"):
        for row in csv.reader(io.StringIO(file.read_text("utf-8-sig"))):
            assert not any(cell.startswith(("=", "@", "+")) for cell in row), file.name
    curse = pd.read_csv(folder / "tables/curse.csv", index_col="arm")
    assert curse.index.tolist()[:3] == [NAMES[0], "a_b&c", "'=1+1"]
    assert curse.loc["a_b&c", "decline_low"] == summary["arms"]["a_b&c"]["curse"]["low"]


def test_names_stay_text_in_latex(report):
    source = (report[0] / "tables/curse.tex").read_text()
    assert r"\textless{}script\textgreater{}" in source and r"a\_b\&c &" in source
    assert r"{}[red]\textbackslash{}input\{x\} 5\% \$\textasciicircum{}\#\textasciitilde{} -{}- &" in source
    assert "\x1b" not in source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_every_table_and_figure_compiles(report, tmp_path):
    folder = shutil.copytree(report[0], tmp_path / "report")
    parts = [rf"\input{{tables/{file.name}}}\clearpage" for file in folder.glob("tables/*.tex")]
    parts += [rf"\includegraphics{{figures/{file.name}}}\clearpage" for file in folder.glob("figures/*.pdf")]
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "all.tex").write_text("\n".join([head, *parts, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]


def test_figures_are_fit_for_print(report):
    check_figures(report[0], "frontier languages isolation groups arms controls partners shapley")


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_the_terminal_shows_the_frontier_and_names_as_text(report, encoding):
    summary, stream = report[1], io.TextIOWrapper(io.BytesIO(), encoding)
    print_summary(summary, Console(file=stream, width=400))
    stream.seek(0)
    shown = stream.read()
    assert all(
        f"{point['err']:.3f} [{point['low']:.3f}" in shown for point in summary["arms"][NAMES[0]]["frontier"]
    )
    assert NAMES[3] in shown and "\x1b" not in shown
    assert summary.report in shown


def test_a_new_report_removes_the_old_ones_files_and_no_others(report, tmp_path, no_figures):
    folder = shutil.copytree(report[0], tmp_path / "report")
    (folder / "figures/mine.pdf").write_text("mine")
    summary = raysweep.analyze(invented.table(), folder)
    left = {str(file.relative_to(folder)) for file in folder.rglob("*.*")}
    assert left == {*summary["files"], "summary.json", "figures/mine.pdf"}


def test_the_commands_options(tmp_path, no_figures):
    pd.concat([invented.table(), invented.table(arm="other")]).to_csv(tmp_path / "t.csv")
    options = ["--arm", "other", "--exclude", "da,de", "--uriel", "es=ita", "--band", "languages", "--json"]
    done = CliRunner().invoke(app, ["analyze", str(tmp_path / "t.csv"), "--output", str(tmp_path), *options])
    summary = json.loads(done.stdout)
    assert (summary["plain_arm"], summary["arms"]["plain"]["excluded"]) == ("other", ["da", "de"])
    assert summary["data"]["es"]["uriel_code"] == "ita"
    assert (tmp_path / "report.html").exists()
