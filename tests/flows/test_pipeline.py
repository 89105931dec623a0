"""The stages together, without Prefect."""

import filecmp
import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.datasets.splits import SPLITS
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.flows.pipeline import select, train
from lassoflow.models import load_model
from lassoflow.models.folder import saved_bytes
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training.boosting import training_sample
from lassoflow.training.procedure import build, choose, refine, search
from support.pipeline import additive_table, as_csv, interacting_table, quick_config
from support.shared_data import shared_path
from support.stores import matrix_of

STARTS = ["scratch", "linear", "shrunk"]
EXACT = ["search.Cs=0.3", "search.l1_ratio=0.5", "refine.tol=1e-9"]


def exact_oracle(store, splits=("train",), **options):
    oracle = LogisticRegression(
        C=0.3, l1_ratio=0.5, solver="saga", tol=1e-7, random_state=0, max_iter=20_000, **options
    )
    X = sp.vstack([matrix_of(store, split) for split in splits]).astype(float)
    return oracle.fit(X, np.concatenate([*map(store.labels, splits)]))


@pytest.fixture(scope="module")
def additive(tmp_path_factory):
    path = as_csv(additive_table(), tmp_path_factory.mktemp("data"))
    return lambda *overrides: quick_config(path, *overrides, label="bought")


@pytest.fixture(scope="module")
def interacting(tmp_path_factory):
    path = as_csv(interacting_table(), tmp_path_factory.mktemp("data"))
    return lambda *overrides: quick_config(path, "choice.rule=best", *overrides)


def test_the_linear_model_keeps_the_title_on_additive_data(additive):
    result = train(additive())
    names = load_model(result.model).feature_names
    assert result.champion == "linear"
    assert set(result.comparison.figures) == {"linear"} | {f"xgboost_{start}" for start in STARTS}
    assert 0 <= result.selection.fit.gap <= 1e-3
    assert any("colour" in name for name in names)
    assert sum("shop" in name for name in names) <= 5


def test_trees_on_a_wide_selection_see_the_features_that_the_f_test_ranks_first(additive):
    result = train(additive("search.Cs=10", "xgboost.max_features=3"))
    model, rows = load_model(result.folders["xgboost"]), additive_table(500, seed=1)
    seen = training_sample(model, result.data, 10**6, 0)
    strongest = SelectKBest(k=3).fit(seen.features, seen.labels).get_support(indices=True)
    assert model.nnz > 20
    assert model.trees.columns.tolist() == strongest.tolist()
    assert metrics.roc_auc_score(rows["bought"], model.predict_proba(rows)[:, 1]) > 0.8


def test_the_saved_model_is_the_optimum_that_scikit_learn_finds(additive):
    result = select(additive(*EXACT))
    store = result.data.store
    oracle = exact_oracle(store, SPLITS)
    ours = result.data.score(load_model(result.model), "test").predictions
    np.testing.assert_allclose(ours, oracle.predict_proba(matrix_of(store, "test")), atol=1e-4)


def test_test_figures_are_the_saved_models_on_the_test_file(additive, tmp_path):
    fresh = additive_table(800, seed=1)
    result = train(additive(f"data.test={as_csv(fresh, tmp_path)}", "threshold.value=0.3"))
    truth = fresh["bought"]
    for kind, figures in result.summary()["test"].items():
        model = load_model(result.folders[kind])
        chances = model.predict_proba(fresh)[:, 1]
        assert {name: figures[name] for name in ClassTarget.headline_metrics} == pytest.approx(
            {
                "auc": metrics.roc_auc_score(truth, chances),
                "accuracy": np.mean((chances > 0.3) == (truth == "yes")),
                "log_loss": metrics.log_loss(truth, chances),
            }
        )
        assert figures["accuracy"] == pytest.approx(np.mean(model.predict(fresh) == truth))


@pytest.mark.parametrize("start", STARTS)
def test_trees_win_where_features_interact(interacting, start):
    result = train(interacting(f"xgboost.starts={start}"))
    fresh = interacting_table(1000, seed=1)
    model = load_model(result.model)
    assert (result.champion, model.trees.start) == ("xgboost", start)
    assert metrics.log_loss(fresh["label"], model.predict_proba(fresh)) < 0.4
    assert result.evaluated["linear"].test.figures["log_loss"] > 0.6


def test_better_trees_over_a_budget_do_not_win(interacting):
    result = train(interacting("choice.max_bytes=12kB"))
    assert result.champion == "linear"
    assert "choice.max_bytes" in result.comparison.reason
    assert saved_bytes(load_model(result.model)) <= 12_000


def test_trees_see_only_the_rows_that_memory_allows(interacting):
    settings = ["compute.memory_budget=64kB", "xgboost.starts=scratch", "xgboost.subsample=1"]
    result = train(interacting(*settings))
    assert any("XGBoost saw 500 of" in warning for warning in result.run.warnings)
    first_tree = load_model(result.folders["xgboost"]).trees.booster[0].trees_to_dataframe()
    assert first_tree["Cover"][0] == pytest.approx(500 / 4, rel=0.05)  # the sum of p(1 - p)


def test_the_feature_budget_binds(additive):
    free = select(additive("search.Cs=[0.01, 1]", "choice.rule=best"))
    bound = select(additive("search.Cs=[0.01, 1]", "choice.rule=best", "choice.max_nnz=6"))
    assert free.selection.nnz > 6 >= bound.selection.nnz > 0


def test_a_model_that_outgrows_the_budget_in_refinement_gives_way(additive):
    with open_run(additive("search.Cs=[0.01, 1]", "choice.rule=best")) as free:
        data = build(free, ingest(free))
        searched = search(free, data)
        curve = choose(free, data, searched)
    with open_run(additive("choice.max_nnz=6")) as run:
        selection = refine(run, data, searched, curve)
    assert selection.fit.C == selection.curve.chosen.C == 0.01
    assert "C=1 was passed over" in run.warnings[0]


@pytest.mark.parametrize("budget", ["max_nnz=0", "max_bytes=10", "max_latency_ms=1e-9"])
def test_a_budget_that_nothing_fits_is_an_error(additive, budget):
    with pytest.raises(InputError, match=f"no model fits.*choice.{budget.partition('=')[0]}"):
        select(additive(f"choice.{budget}"))


def test_a_choice_at_the_grids_edge_draws_a_warning(additive):
    result = select(additive("search.Cs=[0.001, 0.01]"))
    assert any("raise search.max_C" in warning for warning in result.run.warnings)


def test_no_selected_feature_gives_the_base_rate(additive):
    result = train(additive("search.Cs=1e-6"))
    base_rate = np.mean(additive_table()["bought"] == "yes")
    assert result.summary()["test"]["xgboost"] is None
    assert any("no feature was selected" in warning for warning in result.run.warnings)
    chances = load_model(result.model).predict_proba(additive_table(5))[:, 1]
    np.testing.assert_allclose(chances, [base_rate] * 5, atol=1e-3)


@pytest.mark.parametrize(
    ("setting", "weights"), [("balanced", "balanced"), ("{yes: 8}", {0: 1, 1: 8})]
)
def test_class_weights_shape_the_fit_but_leave_probabilities_calibrated(additive, setting, weights):
    result = select(additive(*EXACT, "refit=false", f"search.class_weight={setting}"))
    model, store = load_model(result.model), result.data.store
    chances = result.data.score(model, "train").predictions[:, 1]
    assert chances.mean() == pytest.approx(store.labels("train").mean(), abs=0.02)
    expected = exact_oracle(store, class_weight=weights).coef_
    np.testing.assert_allclose(model.weights[0], expected[expected != 0], atol=1e-3)
    validation = result.data.score(model, "validation").figures(result.run.config.choice)
    assert result.curve.points[0].figures["log_loss"] == pytest.approx(validation["log_loss"], 0.01)


def test_a_class_weight_for_an_unknown_label_is_refused(additive):
    with pytest.raises(InputError, match="'maybe', but the labels are no, yes"):
        select(additive("search.class_weight={maybe: 2}"))


def test_a_threshold_target_holds_on_the_validation_rows(additive):
    result = train(additive("threshold.target=recall", "threshold.value=0.95", "refit=false"))
    for folder in result.folders.values():
        model = load_model(folder)
        rows = result.data.score(model, "validation")
        recall = np.mean(rows.predictions[rows.labels == 1, 1] > model.threshold)
        assert 0.95 <= recall < 0.97


def test_a_refit_trains_on_every_row_and_keeps_the_test_figures(interacting):
    plain, refitted = train(interacting("refit=false")), train(interacting())
    before, after = load_model(plain.model), load_model(refitted.model)
    assert after.origin.trained_on == ("train", "validation", "test")
    assert after.trees.rounds == before.trees.rounds
    for kind, model in plain.evaluated.items():
        assert refitted.evaluated[kind].test.intervals == model.test.intervals
    seen = plain.data.score(after, "test").figures(plain.run.config.choice)
    assert seen["log_loss"] < plain.evaluated["xgboost"].test.figures["log_loss"]


def test_a_rerun_reuses_stages_until_the_file_changes(tmp_path):
    table = additive_table(600)
    config = quick_config(as_csv(table, tmp_path), label="bought")
    first, second = train(config), train(config)
    assert first.run.reused == []
    stages = ["ingest", "build", "search", "refine", "xgboost", "refit", "measure", "save"]
    assert second.run.reused == stages
    assert second.run_id != first.run_id

    table.loc[0, "bought"] = {"yes": "no", "no": "yes"}[table.loc[0, "bought"]]
    as_csv(table, tmp_path)
    assert train(config).run.reused == []


def test_two_homes_give_the_same_model(interacting, tmp_path, monkeypatch, home):
    first = train(interacting("compute.n_jobs=2"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path))
    second = train(interacting("compute.n_jobs=2"))
    assert second.run.reused == []
    for name in ["model.json", "weights.npy", "trees.ubj"]:
        assert filecmp.cmp(first.model / name, second.model / name, shallow=False)


def test_four_rows_train_without_validation(tmp_path):
    (tmp_path / "tiny.svm").write_text("1 1:1\n0 2:1\n1 1:1 3:1\n0 2:1 3:1\n")
    result = train(quick_config(tmp_path / "tiny.svm", "split.validation=0"))
    assert result.selection.fit.C == 10  # the nearest to 1 that selects anything
    assert any("C=10 is a default" in warning for warning in result.run.warnings)
    assert json.loads(json.dumps(result.summary(), allow_nan=False))["path"][0]["auc"] is None


@pytest.mark.parametrize(
    ("name", "auc"), [("heart_scale/heart_scale", 0.8), ("sms-spam/SMSSpamCollection", 0.97)]
)
def test_real_data_needs_only_a_path(name, auc):
    result = train(quick_config(shared_path(name), "refit=false"))
    assert result.evaluated["linear"].test.figures["auc"] > auc
    searched = result.curve.chosen
    assert searched.nnz == pytest.approx(result.selection.nnz, rel=0.1)


@pytest.mark.long
def test_the_demo_reaches_its_accuracy():
    result = select(load_config("demo", overrides=["refit=false"]))
    test = result.data.score(load_model(result.model), "test")
    assert result.data.ingested.division.by == "time"
    assert metrics.roc_auc_score(test.labels, test.predictions[:, 1]) >= 0.73
    assert result.data.store.n_features > 10_000
    assert len(result.selection.found.crosses) >= 2
    assert result.selection.fit.gap <= 1e-3
    searched = result.curve.chosen
    assert searched.nnz == pytest.approx(result.selection.nnz, rel=0.1)
