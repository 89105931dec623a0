"""`lassoflow backtest`, on a shop's days that end yesterday."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from lassoflow.core.home import tracking_uri
from lassoflow.flows import pipeline
from lassoflow.models import load_model
from support.pipeline import additive_table, as_flags, pets_table, quick_config, wide_file

DAYS, DAY_ROWS = 14, 150
FAST = ["search.Cs=1", "search.plain=true", "xgboost.enabled=false", "compute.n_jobs=1"]
TODAY = datetime.now(UTC).date()
WINDOW = "days/{date-8..date-1}.csv"


def ago(days):
    return str(TODAY - timedelta(int(days)))


def dated(rows):
    return rows.assign(date=[ago(DAYS - k * DAYS // len(rows)) for k in range(len(rows))])


def write_days(rows, path="days/{}.csv"):
    for day, part in rows.groupby("date"):
        Path(path.format(day)).parent.mkdir(parents=True, exist_ok=True)
        part.drop(columns="date").to_csv(path.format(day), index=False)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return dated(additive_table(DAYS * DAY_ROWS).rename(columns={"bought": "label"}))


@pytest.fixture
def backtest(command):
    def call(data, *more, settings=(), periods=2, status=0):
        options = "--no-prefect", "--json", "--periods", periods, *as_flags([*FAST, *settings])
        printed = command("backtest", data, *options, *more, status=status)
        return printed.err if status else json.loads(printed.out)

    return call


@pytest.fixture
def learned(monkeypatch):
    """The `noise` of every row that reaches each training, which tells the rows apart."""
    found, train_stages = [], pipeline.train_stages

    def watched(run):
        ingested = (trained := train_stages(run)).data.ingested
        batches = [batch for split in ingested.parts for batch in ingested.batches(split)]
        found.append(sorted(pa.concat_tables(batches)["noise"].cast(pa.float64()).to_pylist()))
        return trained

    monkeypatch.setattr(pipeline, "train_stages", watched)
    return found


def noise_of(rows, first, last):
    return sorted(rows["noise"][rows["date"].between(ago(first), ago(last))])


def starts(found):
    return [(period["start"], period["rows"]) for period in found["periods"]]


LAST_TWO = [(ago(2), DAY_ROWS), (ago(1), DAY_ROWS)]


@pytest.mark.parametrize("nightly", ["days/{date-9..date-2}.csv", "days"])
def test_a_period_has_the_nightly_jobs_own_model_and_figures(rows, backtest, home, nightly):
    write_days(rows[rows["date"] < ago(1)])
    night = pipeline.train(quick_config(nightly, *FAST))
    write_days(rows)
    client, models = mlflow.MlflowClient(tracking_uri()), sorted((home / "models").rglob("*"))
    before = len(client.search_runs(["1"])), len(client.search_model_versions())
    found = backtest(nightly if nightly == "days" else WINDOW)
    assert starts(found) == LAST_TWO
    assert [period["reused"] for period in found["periods"]] == [False, True]

    last, day = found["periods"][-1], rows[rows["date"] == ago(1)]
    reported = night.summary()["test"]["linear"]
    assert last.keys() >= reported.keys()
    assert last["reported"]["intervals"] == reported["intervals"]
    chances = load_model(night.model).predict_proba(f"days/{ago(1)}.csv")[:, 1]
    assert last["log_loss"] == pytest.approx(log_loss(day["label"], chances))
    assert last["auc"] == pytest.approx(roc_auc_score(day["label"], chances))
    rate = (rows["label"][:-DAY_ROWS][-last["training_rows"] :] == "yes").mean()
    assert last["constant"]["log_loss"] == pytest.approx(log_loss(day["label"], [rate] * len(day)))
    assert found["came_true"]

    after = len(client.search_runs(["1"])), len(client.search_model_versions())
    assert after == (before[0] + 1, before[1])
    assert sorted((home / "models").rglob("*")) == models
    logged = client.get_metric_history(found["run_id"], "backtest/reported_log_loss")
    assert [m.value for m in logged] == [p["reported"]["log_loss"] for p in found["periods"]]


def as_table(rows):
    rows.sample(frac=1, random_state=0).to_parquet("rows.parquet", index=False)
    return "rows.parquet"


def as_partitions(rows):
    write_days(rows, "lake/date={}/part.csv")
    return "lake"


def as_archive(rows):
    write_days(rows)
    return shutil.make_archive("shop", "zip", "days")


def as_snapshots(rows):
    for back in 1, 2, 3:
        rows[rows["date"] <= ago(back)].to_csv(f"{ago(back)}.csv", index=False)
    return "{date-1}.csv"


@pytest.mark.parametrize("stored", [as_table, as_partitions, as_archive, as_snapshots])
def test_a_model_learns_from_all_earlier_rows_and_no_others(rows, backtest, learned, stored):
    assert starts(backtest(stored(rows), "--windows", 5)) == LAST_TWO
    spans = (DAYS, 3), (7, 3), (DAYS, 2), (6, 2)
    assert learned == [noise_of(rows, *span) for span in spans]


def test_a_window_moves_back_and_a_fixed_test_file_stays_out(rows, backtest, learned):
    write_days(rows)
    found = backtest(WINDOW, "--windows", 11, settings=[f"data.test=days/{ago(1)}.csv"])
    assert learned == [noise_of(rows, *span) for span in [(10, 3), (13, 3), (9, 2), (12, 2)]]
    assert starts(found) == starts(found["windows"][0]) == LAST_TWO
    assert "data.test was ignored" in found["warnings"][0]


def test_a_dated_test_file_moves_with_the_window(rows, backtest, learned):
    write_days(rows)
    found = backtest("days/{date-8..date-2}.csv", settings=["data.test=days/{date-1}.csv"])
    assert learned == [noise_of(rows, 10, 3), noise_of(rows, 9, 2)]
    assert starts(found) == LAST_TWO


def test_a_query_is_asked_as_on_earlier_days(rows, backtest, learned):
    with closing(sqlite3.connect("shop.db")) as database:
        rows.to_sql("sales", database, index=False)
    query = "data.query=SELECT * FROM sales WHERE date BETWEEN {date-8} AND {date-1}"
    assert starts(backtest("sqlite:///shop.db", settings=[query])) == LAST_TWO
    assert learned == [noise_of(rows, 10, 3), noise_of(rows, 9, 2)]


def test_numbers_are_times_too_and_a_gap_is_kept(rows, backtest, learned):
    rows.assign(date=np.arange(len(rows)) // DAY_ROWS).to_csv("rows.csv", index=False)
    found = backtest("rows.csv", settings=["split.time=date", "split.gap=1"], periods=1)
    assert starts(found) == [(DAYS - 1, DAY_ROWS)]
    assert set(learned[0]) <= set(noise_of(rows, DAYS, 3))
    assert set(learned[0]) >= set(noise_of(rows, 3, 3))


def test_a_file_of_a_month_is_never_split(rows, backtest):
    months = pd.period_range(end=ago(1), periods=DAYS, freq="M").astype(str)
    write_days(rows.assign(date=months.repeat(DAY_ROWS)))
    path = "days/{date-200..date-1:%Y-%m}.csv"
    assert starts(backtest(path, periods=1)) == [(f"{months[-1]}-01", DAY_ROWS)]


def test_a_job_of_one_file_is_replayed_on_the_last_day_that_had_one(rows, backtest, learned):
    write_days(rows[rows["date"] != ago(2)])
    assert starts(backtest("days/{date-1}.csv", periods=1)) == LAST_TWO[1:]
    assert learned == [noise_of(rows, 3, 3)]


def test_rows_without_a_time_reach_no_model(rows, backtest, learned):
    rows.loc[[5, 500], "date"] = None
    found = backtest(as_table(rows), periods=1)
    assert learned == [noise_of(rows.dropna(subset="date"), DAYS, 2)]
    assert "no time for 2 rows" in found["warnings"][0]


def test_rows_that_a_later_file_repeats_are_not_scored(rows, backtest):
    for back in 1, 2:
        rows[rows["date"] <= ago(back)].drop(columns="date").to_csv(f"{ago(back)}.csv", index=False)
    assert starts(backtest("{date-1}.csv", periods=1)) == LAST_TWO[1:]


def test_more_periods_train_only_the_new_ones(rows, backtest):
    table = as_table(rows[1:])
    backtest(table, periods=1)
    assert [period["reused"] for period in backtest(table)["periods"]] == [False, True]


def test_a_change_shows_in_the_verdict_and_favours_a_short_window(rows, command):
    flipped = rows["label"].map({"yes": "no", "no": "yes"})
    write_days(rows.assign(label=rows["label"].where(rows["date"] < ago(1), flipped)))
    options = "--no-prefect", "--periods", 2, *as_flags(FAST)
    closing_line = command("backtest", "days", *options).out.splitlines()[-1]
    assert "did not come true, and the models did worse" in closing_line

    write_days(rows.assign(label=rows["label"].where(rows["date"] < ago(6), flipped)), "<b>/{}.csv")
    printed = command("backtest", "<b>", *options, "--windows", "4,9", "--out", "page.html").out
    assert "A window of 4 days did best" in printed
    page = Path("page.html").read_text()
    assert (page.count("<svg"), "<b>" in page) == (4, False)


def test_many_classes_and_one_that_is_new(rows, backtest):
    pets = dated(pets_table(DAYS * DAY_ROWS))
    pets.loc[pets.index[-3:], "label"] = "newt"
    found = backtest(as_table(pets), periods=1)
    (period,) = found["periods"]
    assert (period["rows"], [*period["per_class"]]) == (DAY_ROWS - 3, ["cat", "dog", "fish"])
    assert period["log_loss"] < period["constant"]["log_loss"]
    assert "new classes leave 3 rows unscored: 'newt'" in found["warnings"][0]


def test_sparse_rows(rows, backtest, tmp_path):
    lines = wide_file(tmp_path).read_text().splitlines()
    for back in range(1, 6):
        Path(f"{ago(back)}.svm").write_text("\n".join(lines[back - 1 :: 5]))
    (period,) = backtest("2*.svm", periods=1)["periods"]
    assert (period["rows"], period["training_rows"]) == (400, 1600)
    assert period["log_loss"] < period["constant"]["log_loss"]


def test_a_period_without_labels_is_named_and_passed_over(rows, backtest):
    write_days(rows.assign(label=rows["label"].where(rows["date"] < ago(1))))
    found = backtest(WINDOW)
    assert starts(found) == LAST_TWO[:1]
    assert f"{ago(1)} cannot be scored: none of its rows has a label" in found["warnings"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["timeless.csv"], "timeless.csv has no time to backtest by"),
        ([f"days/{ago(1)}.csv"], "has data of only one period"),
        (["days", "--every", "fortnight"], "--every takes one of hour, day"),
        (["days", "--every", "hour"], "the files come once a day"),
        (["days", "--windows", "7,x"], "--windows takes numbers"),
        (["days", "--windows", "0"], "must be a positive number"),
        (["days", "--out", "days/page.html"], "would be read as data"),
    ],
)
def test_bad_input(rows, backtest, arguments, message):
    write_days(rows)
    rows.drop(columns="date").to_csv("timeless.csv", index=False)
    assert message in backtest(*arguments, status=2)
