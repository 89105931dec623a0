"""The estimators of a number, and the selector when it is given one."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, TweedieRegressor
from sklearn.metrics import mean_absolute_error, mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lassoflow.solvers import InputError, L1FeatureSelector, L1Regression, L1RegressionCV
from lassoflow.solvers.condensing import condensed
from lassoflow.solvers.losses.squared import SQUARED
from lassoflow.solvers.path import number_rows
from support.conventions import assert_follows

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 12))
INFORMATIVE = np.arange(12) < 3
EFFECTS = X[:, :3] @ [0.6, -0.4, 0.3]
YEARS, WEIGHTS = RNG.uniform(0.2, 3, 600), RNG.choice([0, 0.5, 2], 600)
COUNTS = RNG.poisson(0.5 * np.exp(EFFECTS) * YEARS)
LABELS = {
    "gaussian": 50 + 10 * EFFECTS + RNG.normal(0, 5, 600),
    "poisson": COUNTS,
    "gamma": np.exp(EFFECTS) * RNG.gamma(4, 100, 600),
    "tweedie": RNG.gamma(2.0 * COUNTS, 400),
}
PRICES = LABELS["gaussian"]
every_family = pytest.mark.parametrize("family", LABELS)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        *(L1Regression(family=family) for family in LABELS),
        L1RegressionCV(4, cv=2),
        L1FeatureSelector(1.0, family="poisson"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    assert_follows(estimator, check)


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_gaussian_is_scikit_learns_elastic_net(form, l1_ratio):
    ours = L1Regression(0.004, l1_ratio=l1_ratio, tol=1e-12).fit(form(X), PRICES, WEIGHTS)
    theirs = ElasticNet(1 / (0.004 * WEIGHTS.sum()), l1_ratio=l1_ratio, tol=1e-12)
    theirs.fit(X, PRICES, WEIGHTS)
    assert 0 < np.count_nonzero(ours.coef_) < 12
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.predict(form(X)), theirs.predict(X), rtol=1e-6)


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("gamma", 2), ("tweedie", 1.3)])
def test_a_log_link_with_exposure_is_scikit_learns_model_of_the_rates(family, power):
    y, given = LABELS[family], power if family == "tweedie" else None
    ours = L1Regression(0.1, family=family, power=given, l1_ratio=0, tol=1e-12)
    theirs = TweedieRegressor(power=power, alpha=10 / YEARS.sum(), solver="newton-cholesky")
    theirs.set_params(tol=1e-12).fit(X, y / YEARS, YEARS)
    ours.fit(X, y, exposure=YEARS)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    np.testing.assert_allclose(ours.predict(X, YEARS), theirs.predict(X) * YEARS, rtol=1e-5)


def test_a_warm_start_goes_on_from_the_last_fit():
    alike = X + 5 * X[:, -1:]
    model = L1Regression(family="gamma", tol=0, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        first, second = (model.fit(alike, PRICES).objective_ for _ in range(2))
    assert second < first
    assert model.set_params(tol=1e-6, max_iter=50).fit(X[:, :5], PRICES).dual_gap_ <= 1e-6


def test_condensed_rows_give_every_model_the_same_loss():
    awkward = np.column_stack([X[:, :4], X[:, 0], np.zeros(600), 1e6 + X[:, 5]])
    rows = number_rows(SQUARED, awkward, PRICES, WEIGHTS)
    few = condensed(rows, SQUARED)
    assert few.X.shape == (9, 7)
    for coef in np.random.default_rng(1).standard_normal((5, 7)):
        losses = [r.weights @ (r.X @ coef - 1e6 * coef[-1] - r.codes) ** 2 for r in (rows, few)]
        assert losses[1] == pytest.approx(losses[0], rel=1e-8)


@pytest.mark.parametrize(
    ("scoring", "metric"),
    [("deviance", mean_squared_error), ("neg_mean_absolute_error", mean_absolute_error)],
)
def test_cv_scores_are_those_of_scikit_learns_lasso(scoring, metric):
    Cs, folds = [0.001, 0.01, 10], KFold(3)
    model = L1RegressionCV(Cs, cv=folds, scoring=scoring).fit(X, PRICES)
    held_out = [cross_val_predict(Lasso(1 / (400 * C)), X, PRICES, cv=folds) for C in Cs]
    np.testing.assert_allclose(model.scores_, [metric(PRICES, p) for p in held_out], rtol=1e-3)
    np.testing.assert_allclose(model.fold_scores_.mean(axis=0), model.scores_)


def test_cv_weighs_the_deviance_of_rates_by_exposure():
    groups = np.arange(600) % 7
    model = L1RegressionCV([0.01, 0.1, 99], family="poisson", cv=GroupKFold(2))
    model.fit(X, COUNTS, groups=groups, exposure=YEARS)
    one, options = L1Regression(0.1, family="poisson"), {"params": {"exposure": YEARS}}
    rates = cross_val_predict(one, X, COUNTS, groups=groups, cv=GroupKFold(2), **options)
    expected = mean_poisson_deviance(COUNTS / YEARS, rates, sample_weight=YEARS)
    assert model.scores_[1] == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*C=")
def test_a_count_of_folds_keeps_groups_whole():
    rng = np.random.default_rng(0)
    groups = np.arange(200) % 40
    members, y = np.eye(40)[groups], rng.standard_normal(40)[groups]
    model = L1RegressionCV([1e-3, 1, 1e3], scoring="r2")
    assert model.fit(members, y).scores_.max() > 0.99
    assert model.fit(members, y, groups=groups).scores_.max() < 0


@pytest.mark.filterwarnings("error")
@every_family
def test_cents_give_the_model_of_dollars(family):
    y = LABELS[family]
    dollars, cents = (L1RegressionCV(family=family).fit(X, unit * y) for unit in (1, 100))
    assert dollars.coef_[INFORMATIVE].all()
    np.testing.assert_array_equal(cents.coef_ != 0, dollars.coef_ != 0)
    np.testing.assert_allclose(cents.predict(X), 100 * dollars.predict(X), rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_grid_of_an_elastic_net_reaches_a_good_model_in_any_unit(unit, l1_ratio):
    model = L1RegressionCV(l1_ratio=l1_ratio, cv=2).fit(X, unit * PRICES)
    assert model.score(X, unit * PRICES) > Lasso(0.1).fit(X, PRICES).score(X, PRICES) - 0.01


def test_of_identical_columns_the_first_is_kept():
    support = L1FeatureSelector().fit(X[:, [0, 0, 1, 0]], PRICES).get_support()
    assert support.tolist() == [True, False, True, False]


def test_the_grid_ends_once_models_overfit():
    wide = np.hstack([X[:100], np.random.default_rng(1).standard_normal((100, 150))])
    model = L1RegressionCV().fit(wide, PRICES[:100])
    assert model.fold_scores_.shape == (5, len(model.Cs_))
    assert model.C_ < model.Cs_[-1] < 1e3 * model.Cs_[0]


def test_exposure_is_routed_through_a_tuned_pipeline_which_survives_a_pickle():
    with sklearn.config_context(enable_metadata_routing=True):
        model = L1Regression(family="poisson")
        for request in model.set_fit_request, model.set_predict_request, model.set_score_request:
            request(exposure=True)
        pipeline = make_pipeline(StandardScaler(), model)
        grid = GridSearchCV(pipeline, {"l1regression__C": [1e-5, 1]}, cv=2)
        best = pickle.loads(pickle.dumps(grid.fit(X, COUNTS, exposure=YEARS))).best_estimator_
        assert best.predict(X, exposure=YEARS).sum() == pytest.approx(COUNTS.sum(), rel=1e-3)
    assert best[-1].C == 1


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (L1Regression(family="logistic"), {}, "needs a classifier"),
        (L1Regression(family="normal"), {}, "family must be one of"),
        (L1Regression(family="gamma"), {}, "y holds 0 at row"),
        (L1Regression(), {"exposure": -YEARS}, "exposure holds -.* at row 0"),
        (L1RegressionCV(scoring="auc"), {}, "auc does not apply"),
        (L1RegressionCV(cv=1), {}, "2 or more folds"),
        (L1FeatureSelector(family="logistic"), {"exposure": YEARS}, "exposure needs"),
        (L1FeatureSelector(family="poisson", class_weight="balanced"), {}, "class_weight needs"),
    ],
)
def test_mistakes_are_named(model, given, message):
    with pytest.raises(InputError, match=message):
        clone(model).fit(X, COUNTS, **given)


@pytest.mark.parametrize(
    ("y", "exposure", "family"),
    [
        (PRICES, None, "gaussian"),
        ((100 * PRICES).astype(int), None, "gaussian"),
        (LABELS["tweedie"], None, "tweedie"),
        (COUNTS.clip(0, 2), None, "logistic"),
        (COUNTS.clip(0, 2) / 2, None, "tweedie"),
        (COUNTS, YEARS, "poisson"),
    ],
)
def test_the_selector_finds_the_family(y, exposure, family):
    selector = L1FeatureSelector(max_features=3).fit(X, y, exposure=exposure)
    assert selector.family_ == family
    np.testing.assert_array_equal(selector.get_support(), INFORMATIVE)


@pytest.mark.parametrize(("family", "fit_intercept"), [("gaussian", True), ("tweedie", False)])
def test_pruning_keeps_the_same_features_in_any_unit(family, fit_intercept):
    selector = L1FeatureSelector(prune=True, family=family, fit_intercept=fit_intercept)
    y, unit = (PRICES, 1e6) if fit_intercept else (COUNTS, 1)
    selector.fit(X, unit * y)
    assert selector.support_[INFORMATIVE].all()
    plain = L1Regression(1e3, family=family, fit_intercept=fit_intercept)
    plain.fit(selector.transform(X), y)
    np.testing.assert_allclose(selector.coef_[0, :3], unit * plain.coef_[:3], rtol=0.2)
    assert selector.intercept_[0] == pytest.approx(unit * plain.intercept_, rel=0.01)


@every_family
def test_stability_selection_tells_signal_from_noise(family):
    selector = L1FeatureSelector(max_features=5, family=family, n_subsamples=8, random_state=0)
    frequencies = selector.fit(X, LABELS[family]).selection_frequencies_
    assert frequencies[INFORMATIVE].min() == 1
    assert 0 < frequencies[~INFORMATIVE].mean() < 0.7
