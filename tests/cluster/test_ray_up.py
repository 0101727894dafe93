import subprocess
import sys

import pytest

from tests.cluster import hosts
from tests.cluster.ray_up import ROOT


@pytest.mark.timeout(1800)
def test_a_sweep_on_a_real_cluster_outlives_a_worker():
    if reason := hosts.missing():
        pytest.skip(reason)
    command = [sys.executable, "-m", "tests.cluster.ray_up", "--short"]
    outcome = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert outcome.stdout.endswith("passed\n")
