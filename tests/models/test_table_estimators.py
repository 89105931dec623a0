import pickle
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.flows.pipeline import train
from lassoflow.models import TableClassifier, TableSelector, export_model, load_model
from lassoflow.models.folder import save_model
from support.homes import home as home
from support.pipeline import as_csv, pets_table, shaped_table


def split(table):
    return table.drop(columns="label"), table["label"]


@pytest.mark.long
def test_a_pipeline_cross_validates_featurizing_and_selection_and_leaves_no_file(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LASSOFLOW_HOME", raising=False)
    pipeline = make_pipeline(TableSelector(max_features=25), LogisticRegression())
    (X, y), folds = split(shaped_table(12_000)), StratifiedKFold(2)
    scores = cross_val_score(pipeline, X, y, cv=folds, scoring="roc_auc")
    truth = (X.shop.map(ord) + X.day.map(ord)) % 2 + (X.age >= 40)
    best = [roc_auc_score(y[rows], truth[rows]) for _, rows in folds.split(X, y)]
    assert scores == pytest.approx(best, abs=0.01)  # 0.07 lower without the cross
    assert not list(tmp_path.iterdir())


def test_pandas_and_polars_give_one_model_which_survives_a_pickle():
    X, y = split(pets_table())
    model, other = TableClassifier().fit(X, y), TableClassifier().fit(pl.from_pandas(X), y)
    chances = model.predict_proba(X)
    np.testing.assert_allclose(other.predict_proba(pl.from_pandas(X)), chances)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), chances)
    assert model.classes_.tolist() == ["cat", "dog", "fish"]
    assert model.score(X, y) > 0.7


def test_settings_weights_and_pandas_output():
    X, y = split(shaped_table())
    settings = {"features.columns.shop": "ignore"}
    selector = clone(TableSelector(1, settings=settings, sparse_output=False))
    reduced = selector.set_output(transform="pandas").fit_transform(X, y)
    assert reduced.columns.tolist() == ["age ≥ 39.5"]
    np.testing.assert_array_equal(reduced["age ≥ 39.5"], X["age"] >= 40)
    weighted = TableClassifier(1).fit(X, y, sample_weight=1 + 9 * y, groups=X.index // 4)
    assert weighted.predict_proba(X)[:, 1].mean() > 0.8 > 2 * y.mean() - 0.2


def test_mistakes_are_named():
    X, y = split(pets_table(50))
    with pytest.raises(InputError, match=r"not 'xgboost\.rounds'"):
        TableSelector(settings={"xgboost.rounds": 3}).fit(X, y)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        TableSelector().fit(X, y[:-1])


def test_a_frames_categories_are_declared_to_training():
    X, y = split(pets_table(100))
    X["code"] = (X.index % 7).astype("category")
    assert TableClassifier().fit(X, y).model_.origin.layout.category_columns == ("code",)


@pytest.mark.parametrize(
    "labels",
    [
        ["yes", "no"],
        [-1, 1],
        [True, False],
        [10, 9, 100],
        ["007", "7", "NA"],
        ["Spam", "spam"],
        ["b", "C"],
    ],
)
def test_the_model_its_folder_and_its_export_predict_the_users_labels(tmp_path, labels):
    codes = np.arange(90) % len(labels)
    X = pd.DataFrame({"kind": np.array(["a", "b", "c"])[codes]})
    y = pd.Series(np.array(labels)[codes], name="answer")
    model = TableClassifier().fit(X, y).model_
    save_model(model, tmp_path / "model")
    export_model(model, "python", tmp_path / "model.py")
    predict = runpy.run_path(str(tmp_path / "model.py"))["predict"]
    for found in (
        model.predict(X).tolist(),
        load_model(tmp_path / "model").predict(X).tolist(),
        [*map(predict, X.to_dict("records"))],
    ):
        assert [*map(repr, found)] == [*map(repr, y.tolist())]
    (batch,) = model.map_batches(lambda cells: cells.batch, as_csv(X.assign(answer=y), tmp_path))
    assert model.classes[model.target.encode(batch)].tolist() == y.tolist()


def test_class_weights_and_messages_name_the_users_labels():
    X, y = split(pets_table(200))
    by_class = TableClassifier(settings={"search.Cs": [1], "search.class_weight": {"fish": 9}})
    plain = TableClassifier(settings={"search.Cs": [1]})
    assert by_class.fit(X, y).model_.fit.objective > plain.fit(X, y).model_.fit.objective
    with pytest.raises(InputError, match="the labels are cat, dog, fish"):
        TableClassifier(settings={"search.class_weight": {"cow": 2}}).fit(X, y)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (shaped_table(3000), {}),
        (pets_table(1200), {"choice.max_nnz": 4, "search.class_weight": "balanced"}),
        (pets_table(200), {"split.folds": 3, "split.repeats": 1, "search.Cs": [0.1, 1]}),
    ],
)
def test_it_gives_the_linear_model_of_train_with_refit(table, settings, tmp_path, home):
    ours = TableClassifier(settings=settings, random_state=3).fit(*split(table)).model_
    overrides = [f"{key}={value}" for key, value in settings.items()]
    overrides += ["seed=3", "refit=true", "xgboost.enabled=false", "registry.enabled=false"]
    theirs = load_model(train(load_config(None, as_csv(table, tmp_path), "label", overrides)).model)
    assert ours.nnz > 2
    assert (ours.feature_names, ours.fit.problem) == (theirs.feature_names, theirs.fit.problem)
    assert ours.origin.trained_on == ("train", "validation", "test")
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-9)
    np.testing.assert_allclose(ours.intercepts, theirs.intercepts, atol=1e-9)


def test_a_model_that_more_rows_would_take_over_budget_keeps_its_features():
    X, y = split(pets_table(1200))
    settings = {"search.Cs": [0.5]}
    whole = TableClassifier(settings=settings).fit(X, y).model_
    model = TableClassifier(whole.nnz - 1, settings=settings).fit(X, y).model_
    assert 0 < model.nnz < whole.nnz
    assert model.origin.trained_on == whole.origin.trained_on
    with pytest.raises(InputError, match="no model fits the budget"):
        TableClassifier(1, settings=settings).fit(X, y)


def test_padded_labels_are_predicted_as_they_were_given():
    X, y = split(pets_table(200))
    model = TableClassifier(settings={"search.Cs": [1]})
    expected = clone(model).fit(X, y).predict(X)
    assert model.fit(X, " " + y).predict(X).tolist() == [f" {label}" for label in expected]
    with pytest.raises(InputError, match="differ only in their outer spaces"):
        model.fit(X, y.replace("cat", "dog "))


def test_a_blank_label_is_refused():
    X, y = split(pets_table(50))
    with pytest.raises(InputError, match="y holds a blank label"):
        TableClassifier().fit(X, y.replace("cat", ""))
