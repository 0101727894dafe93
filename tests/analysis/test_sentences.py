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


def with_curve(curve, **columns):
    """Six languages whose true ERR at each k is `curve`'s, but for their levels."""
    table = invented.table(6, slope=0, **columns)
    shift = np.array(curve)[table["subset"].str.count(r"\+")]
    return table.assign(test_err=table["test_err"] + shift, dev_err=table["dev_err"] + shift)


@pytest.mark.parametrize(
    ("curve", "claim"),
    [
        ([0.2, 0.2, 0.1, 0, -0.1, -0.2], "lowers ERR for these languages."),
        ([-0.1, 0.3, 0.2, 0.1, 0, 0], "lowers ERR for these languages, but only past a peak."),
        ([-0.2, -0.1, 0.1, 0.2, 0.3, 0], "raises ERR for these languages, but only up to a peak."),
    ],
)
def test_a_frontier_that_turns_is_said_to(curve, claim):
    assert raysweep.analyze(with_curve(curve))["findings"][0]["headline"].endswith(claim)


def test_a_sure_but_tiny_decline_is_not_called_weak():
    summary = raysweep.analyze(invented.table(slope=0.1).eval("test_err = test_err / 1000"))
    assert summary["findings"][0]["headline"] == "Training on more languages changes ERR by less than 0.001."


def test_missing_runs_are_no_trait_of_a_language():
    table = invented.table(12, slope=0.15, ks=[1, 2, 12])
    distant = ["iden", "tr", "trde", "de"]
    summary = raysweep.analyze(table[~table["subset"].isin(distant)])
    arm = summary["arms"]["plain"]
    assert {code for code, each in arm["languages"].items() if each["best_k"] == 2} == set(distant)
    assert arm["unavailable"]["isolation"] == "every language has the same k*"


def test_an_arm_that_shares_no_k_is_named(tmp_path, no_figures):
    arms = [invented.table(ks=[4], arm="multi"), invented.table(ks=[1], arm="mono")]
    text = sentences(raysweep.analyze(pd.concat(arms), tmp_path))
    assert "No other k was run in arm “multi”" in text
    assert "In arm “mono”, nothing is compared with the plain arm: it shares no complete k" in text
    assert not pd.read_csv(tmp_path / "tables/scores.csv").filter(like="mono").size


def test_a_flat_arm_is_not_said_to_decline():
    arms = [invented.table(slope=-0.1), invented.table(slope=0.002, seed=2, arm="flat")]
    summary = raysweep.analyze(pd.concat(arms))
    assert summary["arms"]["flat"]["curse"]["low"] < 0 < summary["arms"]["flat"]["curse"]["decline"]
    assert "“flat” gains less from added languages" in headlines(summary)


def test_a_comparison_over_fewer_languages_names_them():
    for_da = invented.table(slope=0.1, seed=1, arm="for_da").query("subset.str.contains('da')")
    text = headlines(raysweep.analyze(pd.concat([invented.table(), for_da])))
    assert "Arm “for_da” (target da; compared over da only) declines more than “plain”" in text


def test_the_comparison_with_the_paper_names_another_arm():
    arms = [invented.table(12, 1, ks=[1, 12], arm=name) for name in ("growing", "fixed")]
    assert "\nOver the paper's ten" in headlines(raysweep.analyze(pd.concat(arms)))
    assert "In arm “growing”, over the paper's" in headlines(raysweep.analyze(pd.concat(arms), arm="fixed"))


@pytest.mark.parametrize(("times", "point"), [(1, "0.01"), (100, "1")])
def test_one_error_rate_above_one_does_not_make_percentages(times, point):
    table = invented.mirrored(invented.table())
    table.loc[0, "dev_wer"] = 1.02
    table[["dev_wer", "test_wer"]] *= times
    assert f"to come within {point} of the best" in sentences(raysweep.analyze(table))


def test_copies_of_a_run_are_no_repeats():
    once = invented.table(seeds=1, ks=[1, 4]).query("repeat == 0")
    summary = raysweep.analyze(pd.concat([once, once.assign(seed=1)]))
    assert summary["arms"]["plain"]["curse"]["p"] is None
    assert summary["findings"][0]["headline"] == "Whether more languages hurt cannot be tested."
