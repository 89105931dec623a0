"""A respelt value scores as it did in training, or else a warning names its column."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lassoflow.datasets.features.spellings import as_categories
from lassoflow.models.folder import save_model
from support.pipeline import as_csv
from support.tables import fit, labelled

NOON, NIGHT = "2024-03-05T12:00:00Z", "2024-03-05T02:00:00Z"
WHOLE = ["search.penalty=l2", "split.validation=0", "split.test=0"]
RESPELT = {
    "true as 1": (["True", "False"], [1, 0]),
    "true as t": (["True", "False"], ["t", "f"]),
    "yes as true": (["yes", "no"], [True, False]),
    "1 as true": ([1, 0], ["TRUE", "FALSE"]),
    "lost zeros": (["01234", "00501", "90210"], [1234, 501.0, "90210"]),
    "exponent": (["100000", "007", "-0.50"], ["1e+05", "7", "-.5"]),
    "NA as NaN": (["NA", "red"], [np.nan, "red"]),
    "blank as NA": (["", "red"], ["NA", "red"]),
    "case": (["Zürich", "Lyon"], ["ZÜRICH", "lyon"]),
    "typing": (["Lyon", "St. Jean Inc."], ["Ｌｙｏｎ.", "St. Jean Inc"]),
    "zone": ([NOON, NIGHT], ["2024-03-05T21:00:00+09:00", "2024-03-04T21:00:00-05:00"]),
}


def scores(model, values):
    return model.predict_proba(pd.DataFrame({"c": values, "x": 0.0}))[:, 1]


@pytest.mark.parametrize(("values", "respelt"), RESPELT.values(), ids=RESPELT)
def test_an_unambiguous_respelling_scores_as_in_training(tmp_path, caplog, values, respelt):
    model = fit(as_csv(labelled(values), tmp_path), "search.penalty=l2").model
    caplog.clear()
    assert len(set(scores(model, values))) == len(values)
    np.testing.assert_array_equal(scores(model, respelt * 9), scores(model, values * 9))
    assert not caplog.text


DOUBTFUL = {
    "case": (
        ["Aa", "aa", "b"],
        ["AA", "b", "b"] + ["b"] * 30,
        "holds 'AA', which the training data spelt",
    ),
    "NA and blank": (
        ["NA", "red", "red", ""],
        [None, "red", "red", None] * 20,
        "is missing in 50%",
    ),
    "new values": (
        ["red", "blue"],
        ["rot", "blau"],
        "values that training never saw, such as 'rot'",
    ),
    "many values": ([*"abcdefgh" * 20, *map(str, range(140))], ["new"] * 50, "were rare or unseen"),
    "null numbers": ([1.5, 2.5], [None] * 5, "is missing in 100%"),
    "zones": (
        [NOON, "2024-03-05T02:00:00+01:00"],
        ["2024-03-05T21:00:00+09:00"],
        "a different time zone",
    ),
}


@pytest.mark.parametrize(("values", "new", "warning"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_otherwise_a_warning_names_the_column(tmp_path, caplog, command, values, new, warning):
    rows = labelled(values, 900)
    model = fit(as_csv(rows, tmp_path), "search.penalty=l2").model
    caplog.clear()
    for some in rows, rows[:7], rows.sample(40, random_state=0):
        model.predict(some)
    assert not caplog.text
    scores(model, new)
    assert "column 'c'" in caplog.text
    assert warning in caplog.text
    save_model(model, tmp_path / "model")
    path = as_csv(pd.DataFrame({"c": new, "x": 0}), tmp_path, "new.csv")
    assert warning in command("predict", tmp_path / "model", path).err


def test_ordinary_resavings_train_and_score_alike(tmp_path, caplog):
    rows = labelled(["01234", "00501", "90210"]).assign(
        member=["True", "False"] * 150,
        region=["NA", "EU", "EU", "Asia"] * 75,
        at=[NOON, NOON, NOON, NIGHT, NIGHT] * 60,
    )
    model = fit(clean := as_csv(rows, tmp_path), *WHOLE).model
    expected, frame = model.predict_proba(clean), pd.read_csv(clean, parse_dates=["at"])
    frame["at"] = frame["at"].dt.tz_convert("Asia/Tokyo")
    frame.to_parquet(tmp_path / "pandas.parquet")
    frame.to_csv(tmp_path / "pandas.csv", sep=";", decimal=",", na_rep="NA")
    frame.to_json(tmp_path / "pandas.jsonl", orient="records", lines=True, date_format="iso")
    frame.assign(at=rows["at"]).to_excel(tmp_path / "pandas.xlsx")
    pl.read_csv(clean, try_parse_dates=True).write_csv(tmp_path / "polars.csv")
    duckdb.sql(f"COPY (FROM '{clean}') TO '{tmp_path}/duck.parquet'")
    caplog.clear()
    for resaved in [frame, *tmp_path.glob("[pd]*.*")]:
        np.testing.assert_allclose(model.predict_proba(resaved), expected, atol=1e-6)
    assert not caplog.text
    for resaved in "duck.parquet", "polars.csv":
        again = fit(tmp_path / resaved, *WHOLE, "features.columns={c: categorical}")
        np.testing.assert_allclose(again.model.predict_proba(clean), expected, atol=0.01)


@given(st.integers(-(10**15), 10**15), st.integers(0, 3))
def test_every_spelling_of_an_integer_is_one_category(number, zeros):
    spellings = [f"{number:+0{17 + zeros}}", f"{number}.{'0' * (1 + zeros)}", f"{number:.17e}"]
    assert as_categories(pa.array(spellings), ["number"]).to_pylist() == [str(number)] * 3
