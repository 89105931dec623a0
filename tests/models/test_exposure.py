"""A model of a number takes each row's exposure from every kind of input, to every output."""

import json
from dataclasses import replace

import mlflow.pyfunc
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations
from sklearn.datasets import load_svmlight_file

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.source import open_data
from lassoflow.models import explain, export_model
from lassoflow.models.export.matrix import save_matrix
from lassoflow.models.predictions import prediction_tables
from lassoflow.tracking.packaging import package_model
from support.amounts import policies, policy_models
from support.pipeline import as_csv

YEARS = np.array([0.5, 2, np.nan, 1.25, np.nan, 3])
ROWS = policies("poisson", len(YEARS)).assign(years=YEARS)


@pytest.fixture(scope="module")
def model():
    return policy_models("poisson")["linear"]


@pytest.fixture(scope="module")
def rates(model):
    return np.exp(model.transform(ROWS) @ model.weights[0] + model.intercepts)


@pytest.fixture(scope="module")
def expected(rates):
    return rates * np.nan_to_num(YEARS, nan=1)


def kinds_of_input(frame, folder):
    frame.to_parquet(parquet := folder / "rows.parquet")
    records = [row.dropna().to_dict() for _, row in frame.iterrows()]
    (lines := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    tables = [frame, pl.from_pandas(frame), pa.table(frame), frame.to_dict("list")]
    return [*tables, records, as_csv(frame, folder), parquet, lines]


@pytest.mark.parametrize("name", ["years", " Years", "unknown"])
def test_every_kind_of_input_gives_its_exposure(model, rates, expected, name, tmp_path):
    frame, wanted = ROWS.rename(columns={"years": name}), rates if name == "unknown" else expected
    for rows in kinds_of_input(frame, tmp_path):
        np.testing.assert_allclose(model.predict(rows), wanted, rtol=1e-12)
    for at, row in enumerate(frame.to_dict("records")):
        assert model.single_row(row) == pytest.approx([wanted[at]], rel=1e-12)
    assert model.predict(frame[:0]).shape == (0,)


@pytest.mark.parametrize(("rows", "count"), [(ROWS, 2), (ROWS.drop(columns="years"), 6)])
def test_a_warning_counts_the_rows_without_one(model, rows, count, tmp_path):
    warnings = []
    (table,) = prediction_tables(model, as_csv(rows, tmp_path), keep=["age"], warn=warnings.append)
    assert table.column_names == ["prediction", "age"]
    assert sum(f"{count} of 6 rows have no exposure in column 'years'" in w for w in warnings) == 1


@pytest.mark.parametrize("cell", [0, -1.5, "soon", True])
def test_one_that_is_not_positive_is_refused_with_its_line(model, cell, tmp_path):
    rows = ROWS.assign(years=[1, 2, cell, 1, 1, 1])
    with pytest.raises(InputError, match=r"csv, line 4: column 'years' .* an exposure above 0"):
        model.predict(as_csv(rows, tmp_path))
    with pytest.raises(InputError, match="an exposure above 0"):
        model.predict(rows.iloc[2].to_dict())


def test_a_number_has_no_probabilities(model, tmp_path):
    assert (model.family, model.exposure) == ("poisson", "years")
    for method in model.predict_proba, model.single_proba, model.stream_proba:
        with pytest.raises(InputError, match=r"predicts a number .* call predict"):
            method(ROWS)
    with pytest.raises(InputError, match="only a model of classes"):
        export_model(model, "liblinear", tmp_path / "model")


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_contributions_add_up_on_the_links_scale(family):
    rows = policies(family, 20)
    for model in policy_models(family).values():
        scores = model.target.loss.scores_of(model.predict(rows) / rows.get("years", 1))
        totals = [row.base + sum(c.amount for c in row) for row in explain(model, rows, 1000)]
        assert np.abs(scores - totals).max() < 1e-5 * np.ptp(scores)


def test_the_served_model_takes_it_as_an_optional_input(model, rates, expected, tmp_path):
    package_model(model, tmp_path / "packaged")
    loaded = mlflow.pyfunc.load_model(str(tmp_path / "packaged"))
    schema = loaded.metadata.get_input_schema()
    assert schema.optional_input_names() == ["years"]
    assert loaded.metadata.get_output_schema().input_names() == ["prediction", "model_version"]

    def post(records):
        body = json.dumps({"dataframe_records": records})
        answer = invocations(body, "application/json", loaded, schema)
        return [row["prediction"] for row in json.loads(answer.response)["predictions"]]

    records = [row.dropna().to_dict() for _, row in ROWS.iterrows()]
    assert post(records) == pytest.approx(expected)
    assert [post([row])[0] for row in records] == pytest.approx(expected)
    assert post(ROWS.drop(columns="years").to_dict("records")) == pytest.approx(rates)
    with pytest.raises(MlflowException, match="an exposure above 0"):
        post([records[0] | {"years": 0}])


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_onnx(family, tmp_path):
    model, rows = policy_models(family)["linear"], policies(family, 20)
    if family == "gaussian":  # beyond single precision
        model = replace(model, weights=model.weights * 1e60, intercepts=model.intercepts * 1e60)
    export_model(model, "onnx", tmp_path / "model.onnx")
    inputs = {"features": model.transform(rows).toarray()}
    inputs |= {"exposure": rows["years"].to_numpy()} if model.exposure else {}
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], inputs)
    np.testing.assert_allclose(found, model.predict(rows), rtol=1e-12)


def test_the_spreadsheets_multipliers_give_the_rate(model, rates, tmp_path):
    export_model(model, "csv", tmp_path / "weights.csv")
    sheet = pd.read_csv(tmp_path / "weights.csv")
    units = model.transform(ROWS).toarray() * sheet["scale"][:-1].to_numpy()
    *multipliers, base = sheet["multiplier"]
    np.testing.assert_allclose(base * np.prod(multipliers**units, axis=1), rates, rtol=1e-9)
    export_model(policy_models("gaussian")["linear"], "csv", tmp_path / "weights.csv")
    assert [*pd.read_csv(tmp_path / "weights.csv")] == ["feature", "weight", "center", "scale"]


def test_a_matrix_holds_the_labels_and_exposures(model, tmp_path):
    claims, years = [0, 2, 1, np.nan, 0, 7], np.nan_to_num(YEARS, nan=1)
    config = DataConfig(path=str(as_csv(ROWS.assign(claims=claims), tmp_path)))
    with open_data(config) as data:
        for ending in "npz", "parquet", "svm":
            _, notes = save_matrix(model, data, tmp_path / f"matrix.{ending}")
    with np.load(tmp_path / "matrix.npz") as arrays:
        np.testing.assert_array_equal([arrays["y"], arrays["exposure"]], [claims, years])
    table = pd.read_parquet(tmp_path / "matrix.parquet")
    np.testing.assert_array_equal(table[["claims", "years"]].T, [claims, years])
    labels = load_svmlight_file(tmp_path / "matrix.svm")[1]
    np.testing.assert_array_equal(labels, np.nan_to_num(claims))
    assert "svmlight has no place for the rows' exposures" in notes
