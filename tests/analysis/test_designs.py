"""Targets, listed subsets and zero-shot scores, from a table and from a sweep."""

import numpy as np
import pandas as pd
import pytest

import raysweep
from tests.analysis import invented
from tests.analysis.reading import Page, check_figures, headlines, sentences


def around_da(gain=0.0, slope=0.0, seeds=3):
    """Every subset holds da, for which en adds `gain`."""
    runs, members = invented.around(0, seeds=seeds)
    rng = np.random.default_rng(0)
    dev, test = (invented.noisy(members, rng, slope) + gain * members[:, [2]] for _ in range(2))
    return invented.as_table(runs, members, test, dev_err=dev)


def advice(summary, code="da"):
    return summary["arms"][summary["plain_arm"]]["languages"][code]["recommendation"]


def test_a_targets_report_opens_with_what_to_train_and_follows_it_alone():
    table = around_da(gain=0.15)
    summary = raysweep.analyze(table)
    assert summary["findings"][0]["headline"].startswith("Train da with en: on dev, that clearly beats")
    candidate = advice(summary)["candidate"]
    assert candidate["low"] < 0.15 < candidate["high"]
    assert candidate["test"] == pytest.approx(
        table.query("subset == 'da+en' and language == 'da'")["test_err"].mean()
    )
    assert list(summary["arms"]["plain"]["languages"]) == ["da"]
    for same in (table.query("language == 'da'"), table.assign(target="da")):
        assert raysweep.analyze(same)["findings"] == summary["findings"]


def test_one_lucky_run_is_not_recommended():
    table = around_da(seeds=1)
    table.loc[table["subset"] == "da+es", "dev_err"] = table.query("language == 'da'")["dev_err"].max() + 0.01
    summary = raysweep.analyze(table)
    assert summary["arms"]["plain"]["languages"]["da"]["best_subset"]["subset"] == ["da", "es"]
    assert summary["findings"][0]["headline"].startswith("Train da alone")


def test_company_that_hurts_is_said_to():
    assert "Train da alone: on dev, even the most" in headlines(raysweep.analyze(around_da(slope=0.12)))


def test_test_scores_have_no_say_in_the_advice():
    summary = raysweep.analyze(around_da(gain=0.15).eval("test_err = 0.9 - test_err"))
    assert advice(summary)["subset"] == ["da", "en"]
    assert "does not bear the advice out" in summary["findings"][0]["detail"]


def test_a_gain_of_a_few_dev_words_is_no_evidence():
    table = around_da(gain=0.1)
    assert advice(raysweep.analyze(table.assign(dev_changed=2000)))["evidence"] == "clear"
    assert advice(raysweep.analyze(table.assign(dev_changed=10)))["subset"] == ["da"]


def test_a_trainer_without_randomness_gets_advice_too():
    table = around_da(gain=0.15)
    table["dev_err"] = 0.3 + 0.02 * table["subset"].str.contains(r"\ben\b")
    assert advice(raysweep.analyze(table))["subset"] == ["da", "en"]
    assert advice(raysweep.analyze(table.assign(dev_err=0.3)))["subset"] == ["da"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda table: table.drop(columns="dev_err"), "no dev score"),
        (lambda table: table.query("subset != 'da'"), "no run trained on da by itself"),
        (lambda table: table.query("subset in ['da', 'da+en'] and seed == 0"), "too few runs"),
    ],
)
def test_where_there_can_be_no_advice(change, reason):
    finding = raysweep.analyze(change(around_da()), target="da")["findings"][0]
    assert finding["headline"] == "What to train for da cannot be told." and reason in finding["detail"]


def test_any_language_of_a_sweep_can_be_the_target():
    table = invented.table()
    arm = raysweep.analyze(table, target="en")["arms"]["plain"]
    assert arm["included"] == ["en"] and arm["runs"] == (table["language"] == "en").sum()
    with pytest.raises(raysweep.RaysweepError, match="the target 'en' is not in the subset 'da'"):
        raysweep.analyze(table.assign(target="en"))


def test_the_reference_runs_gain_from_company_only_for_turkish(reference_runs):
    summary = raysweep.analyze(pd.read_csv(reference_runs / "sweep.csv").query("arm == 'growing'"))
    company = {code: each for code in invented.TWELVE if (each := advice(summary, code))["evidence"]}
    assert set(company) <= {"tr", "trde"} and company["trde"]["subset"] == ["tr", "trde"]
    assert all(each["candidate"]["test"] > each["alone"]["test"] for each in company.values())


def with_zero_shot():
    """Outside the subset, a language scores 0.05 for each language trained on, and de 0.2 more from da."""
    runs, members = invented.design(4, seeds=3, repeats=2)
    rng = np.random.default_rng(0)
    outside = 0.05 * members.sum(1, keepdims=True) + rng.normal(0, 0.005, members.shape)
    outside[:, 1] += 0.2 * members[:, 0]
    table = invented.as_table(runs, members, invented.noisy(members, rng, 0.03))
    rows = invented.as_table(runs, np.ones_like(members), outside)[~members.ravel()]
    subsets = np.array(["+".join(np.array(invented.TWELVE[:4])[row]) for row in members])
    return table, rows.assign(subset=subsets[np.nonzero(~members)[0]])


@pytest.mark.parametrize("marked", [True, False])
def test_zero_shot_rows_make_their_own_curve_and_leave_the_frontier_alone(marked):
    trained, outside = with_zero_shot()
    table = pd.concat([trained.assign(trained=True), outside.assign(trained=False)])
    summary = raysweep.analyze(table if marked else table.drop(columns="trained"))
    arm, without = summary["arms"]["plain"], raysweep.analyze(trained)["arms"]["plain"]
    assert all(arm[key] == without[key] for key in ("frontier", "curse", "languages", "partners"))
    by_language = outside.groupby([outside["subset"].str.count(r"\+"), "language"])["test_err"].mean()
    curve = [point["err"] for point in arm["zero_shot"]["frontier"]]
    assert curve == pytest.approx(by_language.groupby(level=0).mean().tolist())
    transfer = {(pair["source"], pair["language"]): pair["err"] for pair in arm["zero_shot"]["transfer"]}
    assert len(transfer) == 16 and (transfer["da", "de"], transfer["de", "da"]) == pytest.approx(
        (0.25, 0.05), abs=0.01
    )
    assert transfer["da", "da"] == pytest.approx(trained.query("subset == 'da'")["test_err"].mean())
    assert "ERR rises with k" in headlines(summary) and "is da to de" in sentences(summary)


def test_a_slip_in_a_language_is_not_taken_for_a_zero_shot_score():
    table = invented.table()
    table.loc[(table["subset"] == "da+de") & (table["language"] == "de"), "language"] = "en"
    with pytest.raises(raysweep.RaysweepError, match=r"'en' is not in its subset 'da\+de'.*column 'trained'"):
        raysweep.analyze(table)


def test_a_sweep_for_a_target(tmp_path):
    def truth(trial, code):
        return invented.falling(trial, code) + 0.2 * (code == "synth-a" and "synth-c" in trial.subset)

    space = {"data": "demo", "target": "synth-a", "score": "all"}
    summary = raysweep.analyze(invented.sweep(tmp_path, space, truth=truth))
    assert summary["findings"][0]["headline"].startswith("Train synth-a with synth-c: ")
    assert "Which languages should be trained with synth-a?" in Page(tmp_path / "report/report.html").text
    check_figures(tmp_path / "report", "frontier partners shapley zero_shot transfer learning_curves errors")


def test_a_sweep_of_listed_subsets(tmp_path, no_figures):
    space = {"data": "demo", "subsets": [["synth-a"], ["synth-a", "synth-b"]], "score": "all"}
    summary = raysweep.analyze(invented.sweep(tmp_path, space))
    table = pd.read_csv(tmp_path / "report/tables/subsets.csv", index_col="subset")
    results = raysweep.load_results(tmp_path).query("trained and language == 'synth-a'")
    assert table["synth-a"].to_dict() == pytest.approx(results.groupby("subset")["test_err"].mean().to_dict())
    assert "subsets were listed, not drawn" in sentences(summary)
