"""Input that used to crash a solver, or to mislead it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

from lassoflow import solvers
from lassoflow.solvers import (
    BlockProximalClassifier,
    FTRLClassifier,
    InputError,
    L1FeatureSelector,
    L1LogisticRegression,
    L1LogisticRegressionCV,
    L1Regression,
    L1RegressionCV,
    LazySGDClassifier,
    logistic_path,
    multinomial_path,
)
from support.problems import Case, scipy_optimum, sparse_case

CASE = sparse_case(n_rows=120, n_features=8, density=0.5)
ESTIMATORS = [
    L1LogisticRegression(),
    L1LogisticRegressionCV(Cs=2, cv=2),
    L1Regression(),
    L1RegressionCV(Cs=2, cv=2),
    L1FeatureSelector(1.0),
    BlockProximalClassifier(),
    FTRLClassifier(),
    LazySGDClassifier(),
]
USES = ["predict", "predict_proba", "predict_log_proba", "decision_function", "transform"]


def broken(flaw, form="csr"):
    X = CASE.X.asformat(form, copy=True)
    if flaw == "pointers":
        X.indptr[3] = 10**9
    else:
        (X.col if form == "coo" else X.indices)[5] = flaw
    return X


@pytest.fixture(
    params=[(-1,), (8,), (2**31 - 1,), ("pointers",), (-1, "csc"), (10**6, "coo")], ids=str
)
def bad(request):
    return broken(*request.param)


def test_every_estimator_is_checked():
    offered = {name for name in solvers.__all__ if hasattr(getattr(solvers, name), "fit")}
    assert {type(estimator).__name__ for estimator in ESTIMATORS} == offered


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_indices_outside_the_matrix_are_refused_by_every_method(estimator, bad):
    fitted = clone(estimator).fit(CASE.X, CASE.y)
    for name in filter(lambda name: hasattr(fitted, name), [*USES, "partial_fit", "score", "fit"]):
        with pytest.raises(InputError, match="X "):
            getattr(fitted, name)(bad, *[CASE.y] * (name not in USES))


def test_indices_outside_the_matrix_are_refused_by_every_function(bad):
    state = FTRLClassifier().fit(CASE.X, CASE.y).state_
    for call in (
        lambda: logistic_path(bad, CASE.y, [1]),
        lambda: logistic_path(CASE.X, CASE.y, [1], coef_init=bad),
        lambda: multinomial_path(bad, CASE.y, [1]),
        lambda: state.margins(bad),
    ):
        with pytest.raises(InputError, match="X "):
            call()


def timestamps(span):
    rng = np.random.default_rng(0)
    seconds = rng.integers(span, size=500).astype(float)
    y = (seconds / span + 0.2 * rng.normal(size=500) > 0.5).astype(int)
    return np.column_stack([seconds, rng.normal(size=500)]), y


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("span", [60, 3600])
def test_a_column_of_unix_times_gives_the_shifted_optimum(span):
    X, y = timestamps(span)
    shifted = Case(sp.csr_matrix(X), y)
    optimum, epoch = scipy_optimum(shifted), np.array([1.7e9, 0])
    (fit,) = logistic_path(X + epoch, y, [1])
    model = L1LogisticRegression().fit(X + epoch, y)
    for coef, intercept in (fit.coef.toarray(), fit.intercept), (model.coef_, model.intercept_):
        reached = shifted.objective(coef, intercept[0] + coef[0] @ epoch)
        assert reached == pytest.approx(optimum, rel=1e-3)


def test_unix_times_that_cannot_be_centred_draw_a_warning():
    X, y = timestamps(60)
    with pytest.warns(ConvergenceWarning, match="column 0 varies too little"):
        logistic_path(X + np.array([1.7e9, 0]), y, [1], fit_intercept=False)


@pytest.mark.parametrize("kind", [L1LogisticRegressionCV, L1FeatureSelector])
def test_groups_reach_the_splitter(kind):
    groups = np.arange(120) % 7
    folds = list(GroupKFold(3).split(CASE.X, CASE.y, groups))
    by_groups = kind(cv=GroupKFold(3)).fit(CASE.X, CASE.y, groups=groups)
    np.testing.assert_array_equal(by_groups.coef_, kind(cv=folds).fit(CASE.X, CASE.y).coef_)


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_penalty_factors_are_aligned_by_name(form):
    X = pd.DataFrame(CASE.X.toarray(), columns=list("abcdefgh"))
    by_name, by_place = form({"h": 0.0, "a": 50.0}), [50, 1, 1, 1, 1, 1, 1, 0]
    expected = L1LogisticRegression(penalty_factors=by_place).fit(X, CASE.y).coef_
    assert expected[0, 0] == 0 != expected[0, 7]
    found = L1LogisticRegression(penalty_factors=by_name).fit(X, CASE.y).coef_
    np.testing.assert_array_equal(found, expected)
    assert logistic_path(X, CASE.y, [1e-3], penalty_factors=by_name).coefs.indices.tolist() == [7]
    with pytest.raises(InputError, match="names 'z'"):
        L1LogisticRegression(penalty_factors=form({"z": 1.0})).fit(X, CASE.y)


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, pd.DataFrame])
def test_a_pipeline_that_selects_nothing_predicts_the_base_rate(form):
    X, y = form(np.ones((10, 1))), [0] * 9 + [1]
    pipeline = make_pipeline(L1FeatureSelector(C=1e-6), L1LogisticRegression())
    with pytest.warns(UserWarning, match="no C would"):
        pipeline.fit(X, y)
    assert pipeline.predict_proba(X)[:, 1] == pytest.approx(0.1, abs=1e-3)
