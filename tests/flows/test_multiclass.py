"""The pipeline on the block solver: more than two classes, and its options for two."""

import io
import json

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from lassoflow.cli.main import run
from lassoflow.core import memory
from lassoflow.core.errors import InputError
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import select, train
from lassoflow.models import load_model
from lassoflow.models.download import download
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training.procedure import build
from support.pipeline import QUICK, additive_table, as_csv, as_flags, pets_table, quick_config
from support.stores import matrix_of

PETS = ["cat", "dog", "fish"]


@pytest.fixture(scope="module")
def fresh():
    return pets_table(600, seed=1)


@pytest.fixture(scope="module")
def files(tmp_path_factory, fresh):
    folder = tmp_path_factory.mktemp("data")
    return as_csv(pets_table(), folder), as_csv(fresh, folder, "test.csv")


@pytest.fixture(scope="module")
def pets(files):
    return lambda *overrides: quick_config(files[0], f"data.test={files[1]}", *overrides)


@pytest.fixture(scope="module")
def trained(pets):
    return train(pets())


def test_three_classes_need_no_setting(trained):
    model = load_model(trained.folders["linear"])
    assert model.classes.tolist() == PETS
    assert model.weights.shape == (3, trained.summary()["chosen"]["nnz"])
    assert model.weights.any(axis=0).all()
    assert 0 <= model.fit.gap <= 1e-3
    assert trained.curve.chosen.nnz == pytest.approx(model.nnz, rel=0.1)
    assert sum("shop" in name for name in model.feature_names) <= 10


@pytest.mark.parametrize("kind", ["linear", "xgboost"])
def test_figures_are_scikit_learns_on_the_test_file(trained, fresh, kind):
    model, summary, truth = load_model(trained.folders[kind]), trained.summary(), fresh["label"]
    chances, predicted = model.predict_proba(fresh), model.predict(fresh)
    assert {
        name: summary["test"][kind][name] for name in ClassTarget.headline_metrics
    } == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, chances, multi_class="ovr"),
            "accuracy": metrics.accuracy_score(truth, predicted),
            "log_loss": metrics.log_loss(truth, chances),
        }
    )
    assert summary["test"][kind]["auc"] > 0.8
    scores = zip(PETS, *metrics.precision_recall_fscore_support(truth, predicted), strict=True)
    for code, (pet, precision, recall, f1, rows) in enumerate(scores):
        auc = metrics.roc_auc_score(truth == pet, chances[:, code])
        expected = {"rows": rows, "precision": precision, "recall": recall, "f1": f1, "auc": auc}
        assert summary["per_class"][kind][pet] == pytest.approx(expected)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_saved_model_is_the_optimum_that_scikit_learn_finds(pets, class_weight):
    exact = ["search.Cs=0.3", "search.penalty=elasticnet", "refine.tol=1e-10", "refit=false"]
    result = select(pets(*exact, f"search.class_weight={class_weight or 'null'}"))
    store, model = result.data.store, load_model(result.model)
    oracle = LogisticRegression(
        C=0.3, l1_ratio=0.5, solver="saga", tol=1e-7, random_state=0, max_iter=20_000
    ).set_params(class_weight=class_weight)
    oracle.fit(matrix_of(store, "train").astype(float), store.labels("train"))
    np.testing.assert_allclose(model.weights, oracle.coef_[:, oracle.coef_.any(axis=0)], atol=1e-3)
    predicted = result.data.score(model, "train").predictions.mean(axis=0)
    observed = np.bincount(store.labels("train")) / len(store.labels("train"))
    np.testing.assert_allclose(predicted, observed, atol=0.02 if class_weight else 1e-4)
    validation = result.data.score(model, "validation").figures(result.run.config.choice)
    assert result.curve.points[0].figures == pytest.approx(validation, rel=0.02)


def test_predict_and_mlflow_give_a_probability_for_each_label(
    trained, files, fresh, capsys, tmp_path
):
    assert run(["predict", str(trained.model), files[1]]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    columns = [f"probability_{pet}" for pet in PETS]
    assert list(printed) == ["prediction", "probability", *columns]
    np.testing.assert_allclose(printed[columns], load_model(trained.model).predict_proba(fresh))
    assert (printed[columns].idxmax(axis=1) == "probability_" + printed["prediction"]).all()
    folder = download(f"runs:/{trained.run_id}/{trained.champion}", str(tmp_path))
    served = mlflow.pyfunc.load_model(str(folder)).predict(fresh)
    pd.testing.assert_frame_equal(served.drop(columns="model_version"), printed, check_dtype=False)


def test_trees_win_where_features_interact_and_survive_a_refit(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 2000)).round(3)
    label = np.where(a > 0.8, "east", np.where(a * b > 0, "same", "opposite"))
    label[b > 1] = "north"
    rows = pd.DataFrame({"label": label, "a": a, "b": b})
    result = train(quick_config(as_csv(rows, tmp_path)))
    assert result.champion == "xgboost"
    assert np.mean(load_model(result.model).predict(rows) == label) > 0.97


def test_the_reference_form_fixes_the_last_class(pets):
    model = load_model(select(pets("search.form=reference")).model)
    assert model.weights[:-1].any()
    assert not model.weights[-1].any()
    assert model.intercepts[-1] == 0


def test_random_order_takes_another_way_to_the_same_optimum(pets, trained):
    shuffled = select(pets("search.order=random"))
    assert shuffled.selection.fit.objective != trained.selection.fit.objective
    assert shuffled.selection.fit.objective == pytest.approx(trained.selection.fit.objective, 1e-3)


def test_l2_keeps_every_feature(pets):
    result = select(pets("search.penalty=l2"))
    assert result.selection.nnz == result.data.store.n_features
    assert 0 <= result.selection.fit.gap <= 1e-3


def test_l0_has_no_gap_in_any_output(files, capsys):
    arguments = ["train", files[0], "--no-prefect", *as_flags([*QUICK, "search.penalty=l0"])]
    assert run([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["chosen"]["gap"] is None
    assert result["test"]["linear"]["auc"] > 0.8
    assert load_model(result["model"]).fit.penalty == "l0"
    assert run(arguments) == 0
    lines = capsys.readouterr().out.splitlines()
    assert any("no duality gap" in line for line in lines)
    assert {line.split()[0] for line in lines if line} >= set(PETS)


def test_two_classes_reach_one_optimum_with_either_solver(tmp_path):
    table = additive_table()
    exact = [as_csv(table, tmp_path), "search.Cs=0.3", "refine.tol=1e-9", "data.label=bought"]
    usual, block = select(quick_config(*exact)), select(quick_config(*exact, "search.solver=block"))
    assert block.selection.searched.passes != usual.selection.searched.passes
    assert block.selection.fit.objective == pytest.approx(usual.selection.fit.objective, rel=1e-7)
    expected, found = (load_model(result.model).predict_proba(table) for result in (usual, block))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_class_of_one_row_does_not_stop_training(tmp_path):
    rows = pets_table(400)
    rows.loc[0, "label"] = "newt"
    summary = train(quick_config(as_csv(rows, tmp_path))).summary()
    assert list(summary["per_class"]["linear"]) == [*PETS, "newt"]
    assert json.loads(json.dumps(summary, allow_nan=False))["test"]["linear"]["auc"] > 0.7


def test_a_quantity_taken_for_classes_draws_a_warning(tmp_path):
    rows = pd.DataFrame({"label": np.arange(90) % 30, "x": np.arange(90) / 7})
    with open_run(quick_config(as_csv(rows, tmp_path))) as run:
        build(run, ingest(run))
    assert any("30 classes" in text and "data.threshold" in text for text in run.warnings)


def test_rows_that_cannot_fit_in_the_containers_memory_are_refused(pets, monkeypatch, tmp_path):
    config, limits = pets("search.Cs=0.123"), [tmp_path / name for name in ("none", "v1", "v2")]
    limits[1].write_text("100000\n"), limits[2].write_text("max\n")
    monkeypatch.setattr(memory, "CGROUP_LIMITS", limits)
    with pytest.raises(InputError, match=r"3 classes need about.*data\.positive"):
        select(config)
