"""With dated rows, models are judged on those that came after they learned."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from lassoflow.models import load_model
from lassoflow.tracking.registry import guard
from support.nights import day, inverted, rows_of

AS_CATEGORY = "features.columns={date: categorical}"
AT_RANDOM, BY_TIME = ["split.random=true", AS_CATEGORY], ["split.time=date", AS_CATEGORY]


def stormy(rows):
    """Each day has a share of buyers of its own, which says nothing of the next day's."""
    number = (pd.to_datetime(rows["date"]) - pd.Timestamp(day(0))).dt.days
    return rows.assign(bought=rows["bought"].mask(rows["noise"] > 2 - number * 3 % 5 / 2, "yes"))


def loss(result, rows):
    return log_loss(rows["bought"], load_model(result.model).predict_proba(rows))


def logged(nights, result):
    return nights.client.get_run(result.run_id).data.metrics


@pytest.mark.parametrize("given", [[], ["split.random=true"]], ids=["by time", "at random"])
def test_the_champion_as_it_serves_meets_a_model_that_is_as_up_to_date(nights, given):
    fixed = "search.Cs=100", "features.columns={date: ignore, size: ignore, noise: ignore}"

    def train(last, *overrides, change=lambda rows: rows):
        return nights.train(last, *overrides, *fixed, change=change, given=given)

    def until_yesterday(rows):
        return rows[rows["date"] < day(14)]

    old, new = train(13), train(14)
    metrics, later = logged(nights, new), rows_of(14, 14)
    assert "200 rows later than either learned from" in new.decision.reason
    assert metrics["registry/holder"] == pytest.approx(loss(old, later))
    like = train(14, "registry.enabled=false", change=until_yesterday)
    assert metrics["registry/newcomer"] == pytest.approx(loss(like, later), rel=0.005)
    assert metrics["registry/newcomer"] > 1.005 * loss(new, later)


@pytest.mark.parametrize("last", [13, 14], ids=["same rows", "next night"])
@pytest.mark.parametrize(("first", "second"), [(AT_RANDOM, BY_TIME), (BY_TIME, AT_RANDOM)])
def test_remembering_the_days_gives_neither_side_a_lead(nights, first, second, last):
    nights.train(13, change=stormy, given=first)
    new = nights.train(last, change=stormy, given=second)
    metrics = logged(nights, new)
    assert new.decision.promoted
    assert "later than either learned from" in new.decision.reason
    assert metrics["registry/newcomer"] == pytest.approx(metrics["registry/holder"], rel=0.02)


def test_an_older_release_that_split_at_random_cannot_win_by_its_days(nights, monkeypatch):
    """Its profile tells neither its rows nor its days, and has periods of equally many rows."""
    load = guard.load_champion

    def as_released(*arguments):
        champion = load(*arguments)
        usual = champion.profile.baseline
        date = usual.columns["date"].model_copy(update={"variety": 0.3})
        usual = usual.model_copy(update={"newest": None, "columns": usual.columns | {"date": date}})
        profile = replace(champion.profile, learned=None, stand_in=None, marks=None, baseline=usual)
        return replace(champion, profile=profile)

    monkeypatch.setattr(guard, "load_champion", as_released)
    nights.train(13, "refit=false", change=stormy, given=AT_RANDOM)
    decision = nights.train(14, change=stormy, given=BY_TIME).decision
    assert decision.promoted, decision.reason
    assert "with their time kept from version 1" in decision.reason


def test_the_error_of_the_difference_counts_days(nights):
    def with_hint(rows):
        """The hint is mostly right, but says nothing on the last day."""
        is_right = (rows["bought"] == "yes") ^ (rows.index % 5 == 0)
        return rows.assign(hint=np.where(rows["date"] == day(17), rows.index % 2, is_right))

    old = nights.train(13, "features.columns.hint=ignore", change=with_hint)
    new = nights.train(17, "split.test=0.2", change=with_hint)
    metrics, later = logged(nights, new), with_hint(rows_of(15, 17))
    assert metrics["registry/rows"] == len(later)
    leads = [loss(old, rows) - loss(new, rows) for _, rows in later.groupby("date")]
    assert metrics["registry/paired_error"] == pytest.approx(np.std(leads) / 2**0.5, rel=0.3)


def test_a_version_gets_its_figures_on_the_first_day_after_its_data(nights):
    first, broken = nights.train(13), nights.train(14, change=inverted)
    assert "later/rows" not in logged(nights, first)
    second, _ = nights.train(15), nights.train(17)
    for result, last in (first, 13), (second, 15):
        metrics, later = logged(nights, result), rows_of(last + 1, last + 1)
        assert metrics["later/rows"] == 200
        assert metrics["later/log_loss"] == pytest.approx(loss(result, later))
        rate = np.full(200, np.mean(rows_of(last - 13, last)["bought"] == "yes"))
        assert metrics["later/constant_log_loss"] == pytest.approx(log_loss(later["bought"], rate))
    assert logged(nights, broken)["later/auc"] < 0.3
