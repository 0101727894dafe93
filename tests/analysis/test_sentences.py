"""No sentence says more than the data: generated designs with holes, held against the table itself."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import raysweep
from raysweep.analysis.terminal import print_summary
from tests.analysis import invented
from tests.analysis.reading import Page, headlines, sentences

NUMBER = r"[−+]?\d+\.\d+"


def ragged(seed):
    """Up to three arms of any size and kind, with values of k, runs, rows and scores missing at random."""
    rng = np.random.default_rng(seed)
    n, lowest_k = rng.choice([1, 2, 3, 4, 5, 9]), rng.choice([1, 1, 2])
    slope = rng.choice([0, 0.004, 0.01, 0.03, 0.2, -0.02])
    arms = []
    for name, budget in list({"plain": None, "fixed": 600, "alone": 300}.items())[: rng.integers(1, 4)]:
        ks = [1] if name == "alone" else [k for k in range(lowest_k, n + 1) if rng.random() < 0.8] or [n]
        arm = invented.table(n, rng.integers(1, 4), slope, seed, ks, arm=name, budget=budget)
        for column in ("test_err", "dev_err"):
            arm[column] = (
                (arm[column] - rng.choice([0, 0, 0.4, 2])).round(rng.choice([0, 3, 3, 3])).clip(upper=1)
            )
            arm.loc[rng.random(len(arm)) < rng.choice([0, 0, 0, 0, 0.3, 1]), column] = np.nan
        arms.append(arm.sample(max(1, int(len(arm) * rng.choice([0.03, 0.5, 1, 1, 1]))), random_state=seed))
        n = rng.choice([n, n, n, 2])
    table = pd.concat(arms, ignore_index=True).assign(best_step=rng.choice([0, 9, np.nan]), steps=9)
    if rng.random() < 0.3:
        outside = table[~table["subset"].str.contains("da")].drop_duplicates(
            ["arm", "subset", "seed", "repeat"]
        )
        table = pd.concat([table.assign(trained=True), outside.assign(language="da", trained=False)])
    target = (
        "da"
        if rng.random() < 0.2 and table.query("arm == 'plain'")["subset"].str.contains("da").any()
        else None
    )
    table = table.assign(train_tokens=rng.choice([0, 9]))
    if rng.random() < 0.3:  # the arms are points of a grid
        table["arm"] = "grid,point=" + table["arm"]
    return invented.mirrored(table) if rng.random() < 0.3 else table, target


def value(text):
    return float(text.replace("−", "-"))


def check_sentences(summary, table):
    plain = table[table["arm"] == summary["plain_arm"]]
    ks, all_ks = ({subset.count("+") + 1 for subset in rows["subset"]} for rows in (plain, table))
    text, arm = sentences(summary), summary["arms"][summary["plain_arm"]]
    assert not re.search(r"\b(nan|None|inf)\b| –[ .,)]|  |\.\.", text)
    assert {int(k) for k in re.findall(r"k = (\d+)", text)} <= all_ks
    assert all(int(share) <= 100 for share in re.findall(r"(\d+)%", text))
    if 1 not in ks:
        assert not re.search(r"than alone|training alone|above k = 1|k above 1|(ERR|WER) alone", text)
    if "like them" in text:
        assert len(arm["included"]) >= 8 and (plain["seed"].nunique() > 1 or 1 not in ks)
    if "test_wer" in table:
        assert not re.search(r"ERR|decline|peak|drop", text)

    for finding in summary["findings"]:
        headline, detail = finding["headline"], finding["detail"]
        low, high = map(value, (re.findall(rf"95% CI ({NUMBER}) to ({NUMBER})", detail) or [("0", "0")])[0])
        if re.match(r"Training on more languages (lowers ERR|raises WER)|Train .* clearly beats", headline):
            assert low >= 0 and high > 0
        if re.match(r"Training on more languages (raises ERR|lowers WER)|Train .* clearly worse", headline):
            assert high < 0
        if re.search(r"^Arm |(rises|falls) with k|beyond the loss of data|makes up for", headline):
            assert low * high >= 0 and (low, high) != (0, 0), finding
        if re.search("no clear evidence|weak evidence|no clear change", headline):
            assert low <= 0 <= high


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(80))
def test_any_ragged_table_gives_a_true_report(seed, tmp_path, request):
    if seed % 20:
        request.getfixturevalue("no_figures")
    table, target = ragged(seed)
    summary = raysweep.analyze(table, tmp_path, target=target)
    print_summary(summary, Console(file=io.StringIO()))
    words = Page(tmp_path / "report.html").text.replace(".", " ").replace(",", " ").split()
    assert summary["findings"] and not {"nan", "None", "inf"} & set(words)
    check_sentences(summary, table)


def test_a_one_sided_pass_whose_interval_holds_zero_is_called_weak():
    alone, together = [0.50, 0.52, 0.54], [0.465, 0.485, 0.505]
    rows = [(code, code, err, seed) for code in ("da", "en") for seed, err in enumerate(alone)]
    rows += [("da+en", code, err - 0.001, seed) for code in ("da", "en") for seed, err in enumerate(together)]
    summary = raysweep.analyze(pd.DataFrame(rows, columns=["subset", "language", "test_err", "seed"]))
    curse = summary["arms"]["default"]["curse"]
    assert curse["p"] < 0.05 and curse["low"] < 0
    assert summary["findings"][0]["headline"] == "There is only weak evidence that more languages hurt."


@pytest.mark.parametrize(
    ("n", "seeds", "claim"),
    [(4, 1, "too few or too unlike"), (4, 3, "too few or"), (9, 1, "needs more seeds"), (9, 2, "like them")],
)
def test_it_takes_languages_and_seeds_to_generalize(n, seeds, claim):
    assert claim in raysweep.analyze(invented.table(n, seeds, slope=0.15))["findings"][0]["detail"]


def test_a_drop_of_more_than_the_peak_has_no_share():
    summary = raysweep.analyze(invented.table(slope=0.3))
    assert summary["arms"]["plain"]["peak"]["drop"]["relative"] == pytest.approx(2, abs=0.2)
    assert "a drop of 0.9" in sentences(summary) and "of the peak" not in sentences(summary)


def test_arms_that_both_rise_are_not_said_to_decline():
    arms = [invented.table(slope=slope, arm=name) for name, slope in (("plain", -0.02), ("steep", -0.1))]
    assert "“steep” gains more from added languages" in headlines(raysweep.analyze(pd.concat(arms)))


def test_an_arm_that_is_better_throughout_is_said_to_be():
    better = invented.table(seed=1, arm="better").eval("test_err = test_err + 0.1")
    text = headlines(raysweep.analyze(pd.concat([invented.table(), better])))
    assert "“better” scores higher than “plain” on average, with no clear difference in decline" in text


def test_a_summary_shows_briefly():
    arms = [invented.table(slope=0.04 * index, seed=index, arm=f"a{index}") for index in range(9)]
    summary = raysweep.analyze(pd.concat(arms))
    assert summary["findings"][0]["headline"] in repr(summary) and len(repr(summary).splitlines()) == 8
