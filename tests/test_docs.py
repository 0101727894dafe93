"""Runs the docs' examples. Those fenced `sh` or `py` need a GPU, a cloud, a download or your own files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from raysweep import plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHELLS = {"bash": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page, *kinds):
    return re.findall(rf"^```({'|'.join(kinds)})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(kind, code, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*SHELLS[kind], code], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """What a reader has after `make demo`."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "examples", folder / "examples")
    run("bash", "raysweep run demo", folder)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, *SHELLS)], ids=lambda page: page.stem
)
def test_a_pages_examples_run(page, start, tmp_path):
    folder = shutil.copytree(start, tmp_path / "reader")
    for kind, code in blocks(page, *SHELLS):
        run(kind, code, folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_search_spaces_plan_and_its_links_lead_somewhere(page):
    for _, code in blocks(page, "yaml"):
        space = yaml.safe_load(code)
        if isinstance(space, dict) and space.get("data") == "demo":
            assert plan(space).expected
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
