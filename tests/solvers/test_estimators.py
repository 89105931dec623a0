import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from lassoflow.solvers import (
    InputError,
    L1FeatureSelector,
    L1LogisticRegression,
    L1LogisticRegressionCV,
)
from support.conventions import assert_follows
from support.problems import sparse_case

CASE = sparse_case(n_rows=1500, n_features=80)
INFORMATIVE = np.arange(80) % 4 == 0


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [L1LogisticRegression(), L1LogisticRegressionCV([0.1, 10], cv=2), L1FeatureSelector(Cs=3)]
)
def test_scikit_learn_conventions(estimator, check):
    assert_follows(estimator, check)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix, sp.coo_array, pd.DataFrame])
def test_intercept_is_not_penalised(container):
    model = L1LogisticRegression(1e-6).fit(container(np.ones((10, 1))), [0] * 9 + [1])
    assert not model.coef_.any()
    assert model.intercept_[0] == pytest.approx(np.log(1 / 9))


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (1, 2), ("ham", "spam")])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_larger_label_is_positive_in_any_row_order(labels, order):
    X, y = np.eye(2)[order], np.array(labels)[order]
    model = L1LogisticRegression(100, fit_intercept=False, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.coef_, [[-np.log(99), np.log(99)]], rtol=1e-3)
    np.testing.assert_array_equal(model.predict(X), y)


def test_64_bit_indices_give_the_same_fit():
    wide = CASE.X.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    fits = [L1LogisticRegression().fit(X, CASE.y).coef_ for X in (CASE.X, wide)]
    np.testing.assert_array_equal(*fits)


def test_millions_of_empty_columns_do_no_harm():
    X = sp.csr_matrix(([1.0, 1.0], [4_999_999, 0], [0, 1, 2]))
    assert L1LogisticRegression(100).fit(X, [1, 0]).predict(X).tolist() == [1, 0]


def test_weights_equal_repeated_rows():
    repeats = np.random.default_rng(0).integers(0, 3, len(CASE.y))
    weighted = L1LogisticRegression(tol=1e-9, class_weight={0: 1, 1: 2})
    weighted.fit(CASE.X, CASE.y, repeats)
    rows = np.repeat(np.arange(len(CASE.y)), repeats * (1 + CASE.y))
    repeated = L1LogisticRegression(tol=1e-9).fit(CASE.X[rows], CASE.y[rows])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-4)


def test_more_classes_give_scikit_learns_multinomial_model():
    X, y = load_iris(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    ours = L1LogisticRegression(tol=1e-8).fit(X, y)
    saga = LogisticRegression(l1_ratio=1, solver="saga", tol=1e-9, max_iter=10**5).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), saga.predict_proba(X), atol=1e-3)


def test_cv_scores_are_those_of_separate_fits():
    Cs, folds = [0.02, 0.5, 50], KFold(3)
    model = L1LogisticRegressionCV(Cs, cv=folds).fit(CASE.X, CASE.y)
    held_out = [
        cross_val_predict(L1LogisticRegression(C), CASE.X, CASE.y, cv=folds, method="predict_proba")
        for C in Cs
    ]
    np.testing.assert_allclose(model.scores_, [log_loss(CASE.y, p) for p in held_out], rtol=1e-2)
    assert model.C_ == 0.5


def test_selector_by_validation_finds_the_informative_features():
    support = L1FeatureSelector().fit(CASE.X, CASE.y).get_support()
    assert support[INFORMATIVE].mean() > 0.7
    assert support[~INFORMATIVE].mean() < 0.5


@pytest.mark.parametrize("C", [None, 100])
@pytest.mark.parametrize("wanted", [1, 10, 50])
def test_selector_keeps_max_features(C, wanted):
    support = L1FeatureSelector(C, max_features=wanted).fit(CASE.X, CASE.y).get_support()
    assert wanted - 1 <= support.sum() <= wanted
    assert wanted > 10 or INFORMATIVE[support].all()


def test_selector_keeps_unpenalised_features_and_their_names():
    table = pd.DataFrame(CASE.X.toarray()).add_prefix("x")
    factors = np.where(table.columns.isin(["x1", "x2"]), 0, 1)
    selector = L1FeatureSelector(max_features=3, penalty_factors=factors).fit(table, CASE.y)
    kept = selector.set_output(transform="pandas").transform(table).columns
    assert len(kept) == 3
    assert {"x1", "x2"} < set(kept)
    with pytest.raises(InputError, match="from 2"):
        selector.set_params(max_features=1).fit(table, CASE.y)


def test_stability_selection_tells_signal_from_noise():
    selector = L1FeatureSelector(0.2, n_subsamples=10, min_frequency=0.9, random_state=0)
    frequencies = selector.fit(CASE.X, CASE.y).selection_frequencies_
    assert frequencies[INFORMATIVE].mean() > frequencies[~INFORMATIVE].mean() + 0.3
    np.testing.assert_array_equal(selector.get_support(), frequencies >= 0.9)


def test_selector_that_selects_nothing_names_a_c_that_does():
    with pytest.warns(UserWarning, match="selects no feature") as caught:
        L1FeatureSelector(1e-6).fit(CASE.X, CASE.y)
    C = float(str(caught[0].message).rpartition("=")[2])
    assert L1FeatureSelector(1.05 * C).fit(CASE.X, CASE.y).get_support().any()


def test_selector_takes_more_classes():
    X, y = load_iris(return_X_y=True)
    noise = np.random.default_rng(0).standard_normal((len(y), 6)) / 10
    support = L1FeatureSelector(1).fit(np.hstack([X, noise]), y).get_support()
    assert support[2]
    assert not support[4:].any()


def test_cv_ends_a_tuned_pipeline_on_a_table():
    table = pd.DataFrame(CASE.X.toarray()).add_prefix("x")
    pipeline = make_pipeline(L1LogisticRegressionCV(cv=2))
    grid = GridSearchCV(pipeline, {"l1logisticregressioncv__Cs": [[1e-5], [0.1, 1]]}, cv=2)
    best = grid.fit(table, CASE.y).best_estimator_[-1]
    assert best.Cs == [0.1, 1]
    assert list(best.feature_names_in_) == list(table.columns)


def test_selector_is_tunable_in_a_pipeline():
    pipeline = make_pipeline(L1FeatureSelector(), L1LogisticRegression())
    grid = GridSearchCV(pipeline, {"l1featureselector__max_features": [1, 15]}, cv=2)
    assert grid.fit(CASE.X, CASE.y).best_params_ == {"l1featureselector__max_features": 15}
