"""The paper's published table gives back the paper's published statistics."""

import json
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysweep

# Training tokens, k*, and ERR at k = 1, k* and 12.
PAPER = {
    "da": (16_448, 2, 0.450, 0.498, 0.285),
    "de": (15_006, 1, 0.108, 0.108, 0.010),
    "en": (35_216, 1, 0.384, 0.384, 0.088),
    "es": (7_189, 10, -0.847, -0.387, -0.451),
    "hr": (54_416, 4, 0.219, 0.246, 0.196),
    "iden": (13_949, 3, 0.300, 0.353, 0.245),
    "it": (12_645, 8, -0.614, -0.190, -0.304),
    "nl": (12_381, 1, 0.464, 0.464, 0.164),
    "sl": (44_944, 2, 0.459, 0.507, 0.346),
    "sr": (56_823, 4, 0.259, 0.329, 0.252),
    "tr": (6_443, 6, 0.102, 0.125, 0.102),
    "trde": (12_773, 1, 0.377, 0.377, 0.225),
}


def paper_table(between=False):
    """The published points, in subsets of the right size; `between` joins them with straight lines."""
    codes, rows = list(PAPER), []
    for index, (code, (tokens, best_k, *errs)) in enumerate(PAPER.items()):
        for k in range(1, 13) if between else sorted({1, best_k, 12}):
            subset = "+".join((codes * 2)[index : index + k])
            rows.append((subset, code, np.interp(k, [1, best_k, 12], errs), tokens))
    return pd.DataFrame(rows, columns=["subset", "language", "test_err", "train_tokens"])


def check_the_papers_statistics(arm):
    assert arm["excluded"] == ["es", "it"]
    assert {code: each["best_k"] for code, each in arm["languages"].items()} == {
        code: row[1] for code, row in PAPER.items()
    }
    assert arm["mean_best_k"] == 2.5
    over_ten, over_twelve = arm["typology"], arm["all_languages"]["typology"]
    assert over_ten["isolation"]["r"] == pytest.approx(0.688, abs=5e-4)
    assert over_twelve["isolation"]["r"] == pytest.approx(0.255, abs=5e-4)
    assert over_ten["solo_err"]["r"] == pytest.approx(-0.579, abs=5e-4)
    assert over_ten["train_size"]["r"] == pytest.approx(0.178, abs=5e-4)
    assert over_ten["isolation"]["p_permutation"] == pytest.approx(0.044, abs=0.004)
    assert over_twelve["isolation"]["p_permutation"] == pytest.approx(0.449, abs=0.01)
    assert over_ten["isolation"]["leave_one_out"]["tr"]["r"] == pytest.approx(0.29, abs=0.005)
    assert "tr" in over_ten["isolation"]["hinges_on"]
    assert [arm["frontier"][at]["err"] for at in (0, -1)] == pytest.approx([0.312, 0.191], abs=5e-4)


def test_through_the_console_script(tmp_path):
    """Under a console script, lang2vec's own script shadows its package."""
    paper_table().to_csv(tmp_path / "paper.csv", index=False)
    script = Path(sysconfig.get_path("scripts"), "raysweep")
    done = subprocess.run([script, "analyze", "paper.csv"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "0.312" in done.stdout and "paper-report/report.html" in done.stdout
    summary = json.loads((tmp_path / "paper-report/summary.json").read_text())
    check_the_papers_statistics(summary["arms"]["default"])
    for name in ("frontier", "languages", "isolation"):
        assert f"figures/{name}.pdf" in summary["files"]


def test_with_every_k_filled_in():
    summary = raysweep.analyze(paper_table(between=True))
    check_the_papers_statistics(summary["arms"]["default"])
    beside = summary["published"]["growing"]
    for key in ("err_alone", "err_twelve", "mean_best_k", "r_isolation", "r_solo_err", "r_train_size"):
        assert beside["ours"][key] == pytest.approx(beside["published"][key], abs=0.005)
    assert any("but one language can undo that" in finding["headline"] for finding in summary["findings"])


def test_isolation_and_the_mapping_of_code_switched_sets():
    data = raysweep.analyze(paper_table())["data"]
    isolation = {code: round(data[code]["isolation"], 4) for code in ("da", "iden", "tr", "trde")}
    assert isolation == {"da": 0.1897, "iden": 0.3665, "tr": 0.4347, "trde": 0.1714}
    data = raysweep.analyze(paper_table(), uriel={"trde": "tr", "iden": ""})["data"]
    assert data["trde"]["isolation"] == pytest.approx(data["tr"]["isolation"])
    assert data["iden"]["isolation"] is None
    with pytest.raises(raysweep.RaysweepError, match="URIEL has no language 'zzzz'"):
        raysweep.analyze(paper_table(), uriel={"trde": "zzzz"})


def test_the_comparison_keeps_the_papers_ten_whoever_is_excluded():
    summary = raysweep.analyze(paper_table(), exclude=["da"])
    assert summary["arms"]["default"]["excluded"] == ["da"]
    assert summary["published"]["growing"]["ours"]["err_alone"] == pytest.approx(0.312, abs=5e-4)


def test_another_corpus_with_the_same_codes_is_not_compared():
    assert raysweep.analyze(paper_table().assign(train_tokens=500))["published"] is None


def test_a_fixed_arm_that_comes_first_is_not_taken_for_the_growing_one():
    both = pd.concat([paper_table().assign(arm=name) for name in ("fixed", "growing")])
    beside = raysweep.analyze(both)["published"]
    assert (beside["growing"]["arm"], beside["fixed"]["arm"]) == ("growing", "fixed")


def test_the_reference_runs(reference_runs):
    summary = raysweep.analyze(pd.read_csv(reference_runs / "sweep.csv"), exclude=["es", "it"])
    fixed, tag = summary["arms"]["fixed"], summary["arms"]["tag"]
    for arm, expected in ((fixed, [0.389, 0.321, 0.056]), (tag, [0.422, 0.420, 0.321])):
        assert [arm["frontier"][at]["err"] for at in (0, 1, 11)] == pytest.approx(expected, abs=6e-4)
        assert arm["curse"]["p"] < 0.001 and arm["versus_plain"]["paired"]
    assert tag["versus_plain"]["decline"]["high"] < 0 < fixed["versus_plain"]["decline"]["low"]
    pairs = {(pair["target"], pair["partner"]): pair for pair in summary["arms"]["growing"]["partners"]}
    assert pairs["hr", "sr"]["low"] > 0 > pairs["en", "sr"]["high"]
