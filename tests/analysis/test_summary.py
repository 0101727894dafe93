"""What the summary and its sentences say for results with a known truth."""

import numpy as np
import pandas as pd
import pytest

import raysweep
from tests.analysis import invented
from tests.analysis.reading import headlines


def with_control(**columns):
    """A plain arm, and a control that starts at the same ERR and does not fall."""
    plain = invented.table(n=6, width=128, language_tag=False)
    control = invented.table(n=6, slope=0, seed=1, arm="control", width=128, language_tag=False)
    return plain, control.assign(**columns)


@pytest.mark.parametrize(
    ("slope", "claim"),
    [(0.03, "more languages lowers ERR for"), (0, "no clear evidence"), (-0.03, "more languages raises ERR")],
)
def test_the_first_finding_follows_the_test(slope, claim):
    assert claim in raysweep.analyze(invented.table(slope=slope))["findings"][0]["headline"]


def test_languages_that_disagree_do_not_speak_for_languages_in_general():
    table = invented.table(slope=0)
    table["test_err"] -= 0.1 * table["subset"].str.count(r"\+") * (table["language"] == "da")
    summary = raysweep.analyze(table)
    curse = summary["arms"]["plain"]["curse"]
    assert curse["p"] < 0.01 and curse["in_general"]["p"] > 0.05
    assert "too few or too unlike" in summary["findings"][0]["detail"]


def test_best_k_is_chosen_on_dev_where_there_is_dev():
    table = invented.table(slope=0.1)
    table["dev_err"] = 1.0 * (table["subset"].str.count(r"\+") == 2)
    language = raysweep.analyze(table)["arms"]["plain"]["languages"]["de"]
    assert (language["best_k"], language["best_k_test"], language["best_k_chosen_on"]) == (3, 1, "dev")
    language = raysweep.analyze(table.drop(columns="dev_err"))["arms"]["plain"]["languages"]["de"]
    assert (language["best_k"], language["best_subset"]) == (1, None)


def test_only_a_language_that_gains_from_company_is_named():
    table = invented.table(n=6, seeds=5, slope=0)
    assert raysweep.analyze(table)["arms"]["plain"]["gain_from_company"] == []
    table.loc[table["subset"] == "en", "test_err"] -= 0.3
    assert "beats training alone for en." in headlines(raysweep.analyze(table))


def test_the_first_arm_decides_who_is_left_out():
    plain, control = with_control()
    plain.loc[plain["language"] == "es", "test_err"] -= 1
    control.loc[control["language"] == "da", "test_err"] -= 1
    arms = raysweep.analyze(pd.concat([plain, control]))["arms"]
    assert arms["plain"]["excluded"] == arms["control"]["excluded"] == ["es"]
    alone = plain[plain["subset"] == plain["language"]].groupby("language")["test_err"].mean()
    assert arms["plain"]["frontier"][0]["err"] == pytest.approx(alone.drop("es").mean())
    assert arms["plain"]["all_languages"]["frontier"][0]["err"] == pytest.approx(alone.mean())
    assert raysweep.analyze(pd.concat([plain, control]), arm="control")["arms"]["plain"]["excluded"] == ["da"]
    assert raysweep.analyze(plain, exclude=[])["arms"]["plain"]["excluded"] == []


def test_when_every_language_is_below_zero_all_are_kept():
    summary = raysweep.analyze(invented.table().eval("test_err = test_err - 1"))
    assert summary["arms"]["plain"]["excluded"] == []
    assert "worse than changing nothing" in summary["gaps"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "nope"}, "no arm 'nope'; they have plain"),
        ({"exclude": ["fr"]}, "no language 'fr'"),
        ({"exclude": ["da", "de", "en", "es"]}, "leaves no language"),
        ({"band": "wide"}, "band must be"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(raysweep.RaysweepError, match=message):
        raysweep.analyze(invented.table(), **options)


def test_a_control_that_cures_the_decline_names_its_cause():
    summary = raysweep.analyze(pd.concat(with_control(language_tag=True)))
    comparison = summary["arms"]["control"]["versus_plain"]
    assert comparison["paired"]
    assert comparison["decline"]["low"] < -0.03 * 4 < comparison["decline"]["high"] < 0
    assert "which points to conflicting labels" in headlines(summary)


def test_a_control_that_is_flat_because_it_is_bad_names_no_cause():
    plain, control = with_control(language_tag=True)
    text = headlines(raysweep.analyze(pd.concat([plain, control.eval("test_err = test_err - 0.2")])))
    assert "but scores lower at high k" in text and "points to" not in text


def test_a_smaller_model_that_does_better_does_not_point_to_too_few_parameters():
    assert "points to" not in headlines(raysweep.analyze(pd.concat(with_control(width=64))))


def test_arms_on_other_seeds_are_compared_unpaired():
    plain, control = with_control()
    summary = raysweep.analyze(pd.concat([plain, control.eval("seed = seed + 10")]))
    comparison = summary["arms"]["control"]["versus_plain"]
    assert not comparison["paired"] and comparison["decline"]["p"] < 0.001


def test_a_large_grid_keeps_the_findings_short():
    arms = [invented.table(slope=0.04 * index, seed=index, arm=f"a{index}") for index in range(13)]
    text = headlines(raysweep.analyze(pd.concat(arms)))
    assert "“a12” declines more" in text and "“a4”" not in text and "in 4 more arms" in text


def test_equal_arms_do_not_differ():
    plain = invented.table()
    summary = raysweep.analyze(pd.concat([plain, plain.assign(arm="copy")]))
    assert summary["arms"]["copy"]["versus_plain"]["decline"]["p"] == 1
    assert "no clear difference in decline" in headlines(summary)


def test_a_k_that_lacks_a_language_has_no_average():
    table = invented.table()
    at_two = table["subset"].str.count(r"\+") == 1
    summary = raysweep.analyze(table[~(at_two & table["subset"].str.contains("da"))])
    arm = summary["arms"]["plain"]
    assert arm["frontier"][1]["err"] is None and arm["frontier"][1]["missing_languages"] == ["da"]
    assert arm["curse"]["p"] < 0.05
    assert any("no average at k = 2" in gap for gap in summary["gaps"])


def test_missing_scores_poison_nothing_and_are_named():
    table = invented.table()
    table.loc[table["language"] == "es", "test_err"] = np.nan
    table.loc[0, "test_err"] = np.nan
    summary = raysweep.analyze(table)
    assert summary["arms"]["plain"]["included"] == ["da", "de", "en"]
    assert all(point["low"] is not None for point in summary["arms"]["plain"]["frontier"])
    assert "no test ERR for es" in summary["gaps"][0] and "in 1 case" in summary["gaps"][1]


def test_without_repeats_nothing_is_claimed():
    summary = raysweep.analyze(invented.table(n=2, seeds=1, slope=0.3).query("repeat == 0"))
    arm = summary["arms"]["plain"]
    assert arm["curse"]["p"] is None and arm["frontier"][0]["low"] is None and arm["partners"] is None
    assert "cannot be tested" in summary["findings"][0]["headline"]


def test_no_interval_reaches_above_an_err_of_one():
    table = pd.DataFrame({"subset": "en", "language": "en", "test_err": [0.9, 0.99], "seed": [0, 1]})
    arm = raysweep.analyze(table)["arms"]["default"]
    assert arm["frontier"][0]["high"] == arm["languages"]["en"]["frontier"][0]["high"] == 1


def test_the_share_still_improving_at_the_step_cap():
    steps = [(8000, 8000), (7000, 8000), (6500, 8000), (2000, 5000)]
    table = pd.DataFrame(steps, columns=["best_step", "steps"])
    table = table.assign(subset="en", language="en", test_err=0.4, seed=range(4))
    assert raysweep.analyze(table)["arms"]["default"]["still_improving"]["share"] == 0.5


def test_runs_that_all_stopped_early_show_no_cap():
    table = pd.DataFrame({"best_step": [5000, 6000, 7000], "steps": [5500, 6500, 7500], "seed": range(3)})
    arm = raysweep.analyze(table.assign(subset="en", language="en", test_err=0.4))["arms"]["default"]
    assert arm["still_improving"] is None and "no column step_cap" in arm["unavailable"]["still_improving"]
