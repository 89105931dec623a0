import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from lassoflow.core.errors import InputError
from lassoflow.models import TableClassifier, TableSelector
from support.pipeline import pets_table, shaped_table


def split(table):
    return table.drop(columns="label"), table["label"]


def test_a_pipeline_cross_validates_featurizing_and_selection_and_leaves_no_file(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LASSOFLOW_HOME", raising=False)
    pipeline = make_pipeline(TableSelector(max_features=25), LogisticRegression())
    scores = cross_val_score(pipeline, *split(shaped_table()), cv=2, scoring="roc_auc")
    assert scores.min() > 0.78  # 0.71 without the cross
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
    assert reduced.columns.tolist() == ["age ≥ 40"]
    np.testing.assert_array_equal(reduced["age ≥ 40"], X["age"] >= 40)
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
