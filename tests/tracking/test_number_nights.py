"""The nightly job, `evaluate` and a backtest, on prices and on claims."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.stats import poisson
from sklearn.metrics import mean_gamma_deviance, mean_tweedie_deviance

from lassoflow.flows import pipeline
from lassoflow.models import load_model
from support.nights import BY_DATE, Nights, day, rows_of
from support.pipeline import as_csv, quick_config

YEARS = "data.exposure=years"


def drawn(rows, seed):
    """Uniform numbers that are the same for a row in every window."""
    return np.random.default_rng(seed).random(rows.index.max() + 1)[rows.index]


def effect(rows):
    return (rows["colour"] == "red") + 0.5 * rows["size"].fillna(0)


def prices(rows):
    return rows.assign(bought=(90 * np.exp(0.5 * effect(rows)) * (0.8 + 0.4 * drawn(rows, 1))))


def claims(rows):
    """Their costs have a tail without a variance."""
    years = (0.05 + drawn(rows, 1)).round(2)
    counts = poisson.ppf(drawn(rows, 2), 0.5 * np.exp(effect(rows)) * years)
    return rows.assign(bought=(counts * 500 * drawn(rows, 3) ** (-1 / 1.2)).round(2), years=years)


def on_day(number, column, change, rows):
    return rows.assign(
        **{column: rows[column].mask(rows["date"] == day(number), change(rows[column]))}
    )


@pytest.fixture(scope="module")
def insurer(home, tmp_path_factory):
    nights = Nights(tmp_path_factory.mktemp("insurer"), "insurer")
    nights.first = nights.train(13, YEARS, change=claims)
    assert nights.first.decision.promoted
    return nights


BROKEN = {
    "cents": (lambda r: on_day(14, "bought", lambda c: 100 * c, r), "label_shift", "on 2026-01-15"),
    "zeros": (lambda r: on_day(14, "bought", lambda c: 0 * c, r), "label_shift", "size is 0.0000"),
    "no claims": (
        lambda r: r.assign(bought=r["bought"] * (r["date"] < day(10))),
        "class_rows",
        "a label other than 0 is in 0 of the",
    ),
    "shuffled": (
        lambda r: r.assign(bought=np.random.default_rng(0).permutation(r["bought"])),
        "collapse",
        "concordance fell from 0.",
    ),
    "leak": (  # it begins after the training rows, or training would leave the column out
        lambda r: r.assign(paid=np.where((r["date"] >= day(13)) & (r["bought"] > 0), "y", None)),
        "leak",
        "column 'paid' gives the label away",
    ),
}


@pytest.mark.parametrize(("change", "gate", "words"), BROKEN.values(), ids=BROKEN)
def test_a_broken_night_of_claims_is_held(insurer, change, gate, words):
    decision = insurer.train(14, YEARS, change=lambda rows: change(claims(rows))).decision
    assert gate in decision.failed_gates
    assert words in decision.reason


def test_one_huge_claim_breaks_no_gate_but_a_ceiling(insurer):
    def huge(rows):
        rows = claims(rows)
        rows.loc[rows.index[-1], "bought"] = 1e8
        return rows

    floors = "gates.floors=[{metric: rmse, at_most: 1e5}, {metric: recall, at_least: 0.5}]"
    decision = insurer.train(14, YEARS, floors, change=huge).decision
    assert decision.failed_gates == ["floors"]
    assert "above the maximum of 100000, and recall is undefined" in decision.reason
    before = claims(rows_of(0, 13))
    mean = before["bought"].sum() / before["years"].sum()
    assert decision.drift["holder_label_mean"] == pytest.approx(mean)


def test_another_exposure_or_kind_of_label_is_another_task(insurer):
    assert "version 1 has the exposure 'years'" in insurer.train(14, change=claims).decision.reason
    assert "version 1 predicts a number, not classes" in insurer.train(14).decision.reason


def test_evaluate_counts_the_exposure_and_needs_it(insurer, command, tmp_path):
    rows, model = claims(rows_of(20, 22)), insurer.first.model
    found = json.loads(command("evaluate", model, as_csv(rows, tmp_path), "--json").out)
    rates = [values / rows["years"] for values in (rows["bought"], load_model(model).predict(rows))]
    deviance = mean_tweedie_deviance(*rates, sample_weight=rows["years"], power=1.5)
    assert found["deviance"] == pytest.approx(deviance)
    without = as_csv(rows.drop(columns="years"), tmp_path)
    assert "'years'" in command("evaluate", model, without, status=2).err


@pytest.mark.long
def test_the_family_may_change_from_night_to_night(nights, command):
    def with_a_zero(rows):
        rows = prices(rows)
        rows.loc[rows.index[-1], "bought"] = 0
        return rows

    tolerant = "registry.tolerance=100"
    nights.train(13, "data.family=gaussian", change=prices)
    gamma = nights.train(14, "data.family=gamma", tolerant, change=prices)
    last = nights.train(15, tolerant, change=with_a_zero)
    for result in gamma, last:
        assert result.decision.promoted
        assert "with rmse" in result.decision.reason
    page = nights.folder / "history.html"
    found = json.loads(command("history", nights.name, "--json", "--out", page).out)["versions"]
    expected = [("gaussian", "rmse"), ("gamma", "rmse"), ("gaussian", "deviance")]
    assert [(version["family"], version["metric"]) for version in found] == expected
    later = prices(rows_of(15, 15))[:-1]
    deviance = mean_gamma_deviance(later["bought"], load_model(gamma.model).predict(later))
    assert found[1]["later"]["deviance"] == pytest.approx(deviance)
    assert "deviance reported" in page.read_text()


@pytest.mark.parametrize(
    ("zero_day", "family"), [(None, "gamma"), (1, "gaussian"), (7, "gaussian")]
)
def test_a_backtest_takes_one_family_that_suits_every_period(tmp_path, zero_day, family):
    rows = prices(rows_of(0, 7))
    rows.loc[
        rows.index[rows["date"] == day(zero_day or 0)][: int(zero_day is not None)], "bought"
    ] = 0
    first = datetime.now(UTC).date() - timedelta(8)
    for number in range(8):
        as_csv(rows[rows["date"] == day(number)], tmp_path, f"{first + timedelta(number)}.csv")
    settings = "search.Cs=1", "xgboost.enabled=false", *BY_DATE
    config = quick_config(tmp_path / "{date-6..date-1}.csv", *settings, label="bought")
    found = (result := pipeline.backtest(config, periods=1)).summary()
    assert (found["family"], found["came_true"]) == (family, True)
    (period,) = found["periods"]
    assert period["rows"] == 200
    assert period.keys() >= period["reported"].keys() >= {"deviance", "rmse", "mae", "r2"}
    assert "a lower deviance than a constant in 1 of 1" in result.report.read_text()
