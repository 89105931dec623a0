"""update-online with the real MLflow and registry."""

import json
import shutil

import mlflow
import numpy as np
import pytest

from lassoflow.core.errors import InputError
from lassoflow.core.home import tracking_uri
from lassoflow.flows import pipeline
from lassoflow.models import load_model
from support.online import Updated, clicks, online_config
from support.pipeline import additive_table, as_csv, quick_config


@pytest.fixture
def update(tmp_path, request):
    """Delivers a table and updates, under a registered name of the test's own."""
    (inbox := tmp_path / "inbox").mkdir()

    def run(table, *overrides):
        if table is not None:
            as_csv(table, inbox, f"{len(list(inbox.iterdir()))}.csv")
        config = online_config(inbox, f"registry.name={request.node.name}", *overrides)
        return pipeline.update(config, tmp_path / "model")

    return run


def test_the_flow_has_its_name_and_flat_parameters():
    from lassoflow.flows import update_online  # loads Prefect

    parameters = list(update_online.parameters.properties)
    assert update_online.name == "update-online"
    assert parameters == ["config", "data", "label", "overrides", "model"]


def test_lanes_traces_and_the_model_are_logged_once(update, tmp_path):
    result = update(clicks(1500), "online.l1=[0.1, 3, 50]", "online.trace=colour=black")
    client, summary = mlflow.MlflowClient(tracking_uri()), result.summary()
    parent = client.get_run(result.run_id)
    query = f"tags.mlflow.parentRunId = '{result.run_id}'"
    children = client.search_runs([parent.info.experiment_id], query, order_by=["metrics.C"])
    for child, point in zip(children, summary["path"], strict=True):
        for key in "C", "nnz", "auc", "accuracy", "log_loss":
            assert child.data.metrics[key] == pytest.approx(point[key])
    nnz = [point["nnz"] for point in summary["path"]]
    assert nnz == sorted(set(nnz))
    assert sorted(m.step for m in client.get_metric_history(result.run_id, "by_nnz/auc")) == nnz
    losses = client.get_metric_history(result.run_id, "progressive/log_loss")
    assert losses[0].value > losses[-1].value
    client.download_artifacts(result.run_id, "", str(tmp_path))
    assert (tmp_path / "trace.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "features.json").read_text())[0]["name"].startswith("colour=")
    logged = load_model(f"runs:/{result.run_id}/linear")
    np.testing.assert_equal(logged.weights, load_model(result.model).weights)
    again = update(None)
    assert (again.summary()["rows"], again.decision) == (0, None)
    assert not client.get_run(again.run_id).outputs.model_outputs


def test_the_guard_judges_on_the_newest_rows_before_they_are_learned(update, tmp_path, monkeypatch):
    assert update(clicks(100)).decision.promoted
    with monkeypatch.context() as patch:
        patch.setattr("lassoflow.tasks.register.submit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            update(clicks(2000, seed=1))
    better = update(None)  # learns nothing, and makes up for the registration
    assert (better.decision.promoted, better.decision.version) == (True, 2)
    metrics = mlflow.MlflowClient(tracking_uri()).get_run(better.run_id).data.metrics
    assert 350 < metrics["registry/rows"] < 400  # a fifth, less the repeats of earlier rows
    assert not list(tmp_path.glob("model/**/*.arrow"))

    spoilt = clicks(4000, seed=2)
    spoilt.loc[:3199, "label"] = spoilt["label"].map({"yes": "no", "no": "yes"})
    worse = update(spoilt).decision
    assert not worse.promoted
    assert "it is worse" in worse.reason

    test = as_csv(clicks(500, seed=4), tmp_path, "test.csv")
    poisoned = update(
        spoilt[:3200].assign(page="p1"), f"data.test={test}", "gates.columns=false"
    ).decision
    assert not poisoned.promoted
    assert "it is worse" in poisoned.reason
    champion = load_model(f"models:/{worse.name}@champion")
    np.testing.assert_equal(champion.weights, better.published.model.weights)


def test_files_before_a_bad_one_are_saved_and_the_run_fails(update, tmp_path):
    as_csv(clicks(), tmp_path / "inbox", "0.csv")
    with pytest.raises(InputError, match=r"1\.csv: the label 'maybe'.* saved"):
        update(clicks(seed=1).assign(label="maybe"), "registry.enabled=false")
    assert load_model(tmp_path / "model").nnz > 0


@pytest.fixture(scope="module")
def batch_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    settings = ["search.Cs=0.3", "xgboost.enabled=false", "registry.enabled=false"]
    config = quick_config(as_csv(additive_table(1500), folder), *settings, label="bought")
    return pipeline.train(config, folder / "model").model


@pytest.mark.parametrize("learner", ["ftrl", "sgd"])
def test_a_start_from_a_batch_model_predicts_as_it_does(batch_model, tmp_path, learner):
    rows, parent = additive_table(200, seed=1), load_model(batch_model)
    settings = [f"online.start={batch_model}", f"online.learner={learner}"]
    fed = Updated(as_csv(rows[:1], tmp_path), tmp_path / "model", *settings)
    first_margin = fed.learner.window()[0, 2:]
    odds = parent.predict_proba(rows[:1])[0]
    np.testing.assert_allclose(first_margin, np.log(odds[1] / odds[0]), rtol=1e-6)
    np.testing.assert_allclose(fed.model.predict_proba(rows), parent.predict_proba(rows), atol=0.05)


def test_a_batch_model_in_the_folder_is_continued_and_kept(batch_model, tmp_path):
    model = shutil.copytree(batch_model, tmp_path / "model")
    rows = additive_table(400, seed=1)
    rows.loc[::4, ["colour", "bought"]] = ["pink", "yes"]
    names = Updated(as_csv(rows, tmp_path), model).model.feature_names
    assert {"colour=pink", "colour=black", "size"} <= set(names)
    kept = load_model(model / "online" / "replaced")
    np.testing.assert_equal(kept.weights, load_model(batch_model).weights)
