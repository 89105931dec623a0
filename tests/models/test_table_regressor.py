"""The table estimators, given a number."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from lassoflow.core.errors import InputError
from lassoflow.models import TableRegressor, TableSelector
from lassoflow.solvers import L1Regression
from support.amounts import COLUMNS, policies

QUICK = {"search.Cs": [0.01, 1], "split.folds": 0}


def split(family, n=1200):
    X = policies(family, n)
    return X, X.pop(COLUMNS[family][0])


# The rest train for half a minute between them.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_all_zero_sample_weights_error,
        estimator_checks.check_complex_data,
        estimator_checks.check_estimator_sparse_matrix,
        estimator_checks.check_estimators_empty_data_messages,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_fit2d_1sample,
        estimator_checks.check_n_features_in_after_fitting,
        estimator_checks.check_requires_y_none,
        estimator_checks.check_set_params,
        estimator_checks.check_supervised_y_no_nan,
    ],
)
def test_scikit_learn_conventions(check):
    check("TableRegressor", TableRegressor(settings=QUICK))


def test_exposure_scales_the_prediction_and_gives_no_feature():
    X, y = split("poisson")
    fitted = pickle.loads(pickle.dumps(clone(TableRegressor(exposure="years")).fit(X, y)))
    assert fitted.model_.target.family == "poisson"
    assert "years" not in fitted.model_.featurizer.input_columns
    assert fitted.predict(X).sum() == pytest.approx(y.sum(), rel=0.01)
    rates = fitted.predict(X.drop(columns="years"))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        np.testing.assert_allclose(fitted.predict(X.to_numpy()), rates * X["years"])


def test_small_whole_numbers_are_a_number_to_the_regressor_but_classes_to_the_selector():
    X, y = split("poisson")
    y = 1 + y.clip(0, 2)
    regressor = TableRegressor(settings=QUICK).fit(X, y)
    assert regressor.model_.target.family in ("gaussian", "gamma")
    assert regressor.predict(X).mean() == pytest.approx(y.mean(), rel=0.01)
    assert TableSelector(settings=QUICK).fit(X, y).model_.classes.tolist() == [1, 2, 3]
    assert TableSelector(settings=QUICK, family="gamma").fit(X, y).model_.target.family == "gamma"


def test_the_family_is_tunable():
    X, y = split("gaussian")
    X["age"], y = X["age"] / 10, np.exp(y / 1000)
    grid = GridSearchCV(TableRegressor(settings=QUICK), {"family": ["gaussian", "poisson"]}, cv=2)
    assert grid.set_params(refit=False).fit(X, y).best_params_ == {"family": "poisson"}


def test_the_selector_feeds_a_regressor():
    X, y = split("gaussian")
    pipeline = make_pipeline(TableSelector(2), L1Regression()).fit(X, y)
    assert {*pipeline[0].get_feature_names_out()} == {"age", "region=north"}
    assert pipeline.score(X, y) > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "logistic"}, "needs a classifier"),
        ({"family": "gamma"}, "a number above 0"),
        ({"power": 1.2}, "power needs the family"),
        ({"exposure": "months"}, "months"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        TableRegressor(**options).fit(*split("poisson", 50))
