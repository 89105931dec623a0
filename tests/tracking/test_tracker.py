import io
import json
from pathlib import Path

import fsspec
import mlflow
import numpy as np
import pandas as pd
import pytest

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.core.home import tracking_uri
from lassoflow.flows.pipeline import select, train
from lassoflow.models import load_model
from lassoflow.tracking.tracker import tracked_run
from support.pipeline import additive_table, as_csv, quick_config


@pytest.fixture(scope="module")
def client(home):
    return mlflow.MlflowClient(tracking_uri())


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A rerun, whose stages are all reused and must still be logged."""
    path = as_csv(additive_table(1500), tmp_path_factory.mktemp("data"))
    config = quick_config(path, label="bought")
    train(config)
    return train(config)


@pytest.fixture
def served(monkeypatch):
    """Loads a run's model as a user of MLflow would."""

    def load(result, kind):
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
            return mlflow.pyfunc.load_model(f"runs:/{result.run_id}/{kind}")

    return load


def test_the_parent_holds_config_fingerprint_versions_and_figures(client, result):
    run, summary = client.get_run(result.run_id), result.summary()
    assert run.info.status == "FINISHED"
    assert run.data.params["xgboost.rounds"] == "25"
    assert run.data.tags["lassoflow.data_fingerprint"] == result.data.rows.fingerprint
    assert run.data.tags["version.numpy"] == np.__version__
    assert run.data.metrics["data/rows"] == 1500
    assert run.data.metrics["chosen/gap"] == summary["chosen"]["gap"]
    assert run.data.metrics["test/xgboost/auc"] == summary["test"]["xgboost"]["auc"]
    assert run.data.metrics["seconds/search"] == summary["seconds"]["search"]
    assert mlflow.active_run() is None


def test_the_logged_config_repeats_the_run(client, result, tmp_path):
    file = client.download_artifacts(result.run_id, "config.yaml", str(tmp_path))
    assert load_config(file).model_dump() == result.run.config.model_dump()


def test_each_C_is_a_named_child_and_a_step_of_the_curve(client, result):
    experiment = client.get_run(result.run_id).info.experiment_id
    children = client.search_runs([experiment], f"tags.mlflow.parentRunId = '{result.run_id}'")
    by_name = {child.info.run_name: child for child in children}
    path = result.summary()["path"]
    assert sorted(by_name) == ["C=0.01", "C=0.1", "C=1", "C=10"]
    for point in path:
        child = by_name[f"C={point['C']:g}"]
        assert child.info.status == "FINISHED"
        for key in ["C", "nnz", "auc", "accuracy", "log_loss"]:
            assert child.data.metrics[key] == point[key]
        assert child.data.metrics["convergence"] == pytest.approx(child.data.metrics["objective"])
    curve = client.get_metric_history(result.run_id, "by_nnz/auc")
    assert {m.step: m.value for m in curve} == {point["nnz"]: point["auc"] for point in path}


@pytest.mark.parametrize("kind", ["linear", "xgboost"])
def test_logged_models_score_raw_rows(result, served, kind):
    rows = additive_table(200, seed=1)
    rows.loc[0, "colour"] = ""
    model, pyfunc = load_model(result.folders[kind]), served(result, kind)
    answer = pyfunc.predict(rows)
    assert {"colour", "size"} <= set(pyfunc.metadata.signature.inputs.input_names())
    np.testing.assert_array_equal(answer["probability"], model.predict_proba(rows)[:, 1])
    np.testing.assert_array_equal(answer["prediction"], model.predict(rows))

    as_text = pd.read_csv(io.StringIO(rows.to_csv(index=False)), dtype=str, na_filter=False)
    np.testing.assert_allclose(pyfunc.predict(as_text)["probability"], answer["probability"])
    by_uri = load_model(f"runs:/{result.run_id}/{kind}")
    np.testing.assert_array_equal(by_uri.predict_proba(rows), model.predict_proba(rows))


def test_a_logged_svmlight_model_scores_lines_of_text(served, tmp_path):
    lines = [f"{k % 2} {k % 2 + 1}:1 {k + 3}:0.5" for k in range(60)]
    (tmp_path / "rows.svm").write_text("\n".join(lines))
    result = train(quick_config(tmp_path / "rows.svm"))
    answer = served(result, "linear").predict(pd.DataFrame({"line": ["1:1", "0 2:1"]}))
    assert answer["prediction"].tolist() == [0, 1]


def test_copies_of_a_selected_feature_are_logged_by_name(client, tmp_path):
    lines = [f"{k % 2} {'5:1 7:1' * (k % 2)} {k + 10}:0.01" for k in range(60)]
    (tmp_path / "rows.svm").write_text("\n".join(lines))
    result = select(quick_config(tmp_path / "rows.svm"))
    file = client.download_artifacts(result.run_id, "aliases.json", str(tmp_path))
    assert json.loads(Path(file).read_text()) == {"5": ["7"]}


def test_registered_models_load_by_every_kind_of_uri(client, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = client.get_run(result.run_id).outputs.model_outputs
    uris = {client.get_logged_model(o.model_id).name: f"models:/{o.model_id}" for o in outputs}
    client.create_registered_model("shop")
    with monkeypatch.context() as patch:  # registering looks the model up in the global store
        patch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
        for kind in ["linear", "xgboost"]:
            client.create_model_version("shop", uris[kind])
    client.set_registered_model_alias("shop", "champion", "1")
    wanted = [uris["linear"], "models:/shop@champion", "models:/shop/2", "models:/shop/latest"]
    assert [load_model(uri).kind for uri in wanted] == ["linear", "linear", "xgboost", "xgboost"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("uri", ["runs:/0000/linear", "runs:/{}/other", "runs:/{}", "models:/no@a"])
def test_an_unknown_model_uri_is_an_input_error(result, uri):
    with pytest.raises(InputError, match=uri.format(result.run_id)):
        load_model(uri.format(result.run_id))


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError, "FAILED"), (KeyboardInterrupt, "KILLED")]
)
def test_a_run_that_does_not_finish_says_how_it_ended(client, error, status):
    with pytest.raises(error), tracked_run(load_config(), "train-l1") as tracker:
        raise error
    assert client.get_run(tracker.run_id).info.status == status


def test_credentials_in_a_url_are_stored_nowhere(home):
    url = "memory://ann:hunter2@bucket/rows.csv"
    with fsspec.open(url, "w") as file:
        file.write(additive_table(300).to_csv(index=False))
    train(quick_config(url, label="bought"))
    contents = [file.read_bytes() for file in home.rglob("*") if file.is_file()]
    assert any(b"bucket/rows.csv" in content for content in contents)
    assert not any(b"hunter2" in content for content in contents)
