import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_runs():
    if not os.environ.get("RAYSWEEP_TEST_REFERENCE"):
        pytest.skip("RAYSWEEP_TEST_REFERENCE does not name the folder of reference runs")
    return Path(os.environ["RAYSWEEP_TEST_REFERENCE"])


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of a report's time."""
    monkeypatch.setattr("raysweep.analysis.report.figures.draw_all", lambda summary, band: [])
