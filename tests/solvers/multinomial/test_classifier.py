import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from lassoflow.core.errors import InputError
from lassoflow.solvers import BlockProximalClassifier, L1LogisticRegression


@parametrize_with_checks(
    [
        BlockProximalClassifier(),
        BlockProximalClassifier(penalty="elasticnet", order="random", form="reference", tol=1e-10),
    ],
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l2", 0), ("elasticnet", 0.5)])
def test_matches_scikit_learn(data, n_classes, penalty, l1_ratio):
    X, y, s = data
    # Only SAGA has the elastic net, and it does not converge under uneven weights.
    solver, s, class_weight = ("saga", None, None) if l1_ratio else ("newton-cg", s, "balanced")
    y = np.array(list("abcd"))[y % n_classes]
    shared = {"C": 0.5, "l1_ratio": l1_ratio, "class_weight": class_weight, "tol": 1e-10}
    ours = BlockProximalClassifier(penalty=penalty, **shared).fit(X, y, s)
    theirs = LogisticRegression(solver=solver, max_iter=20_000, random_state=0, **shared)
    theirs.fit(X.toarray(), y, s)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("form", ["symmetric", "reference"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_two_classes_give_the_binary_solver_s_optimum(data, form, l1_ratio):
    X, y, s = data
    shared = {"l1_ratio": l1_ratio, "tol": 1e-7}
    block = BlockProximalClassifier(penalty="elasticnet", form=form, **shared).fit(X, y % 2, s)
    binary = L1LogisticRegression(**shared).fit(X, y % 2, s)
    assert block.objective_ == pytest.approx(binary.objective_, rel=1e-6)
    np.testing.assert_allclose(block.predict_proba(X), binary.predict_proba(X), atol=1e-3)


def test_the_reference_is_the_last_class(data):
    model = BlockProximalClassifier(form="reference").fit(*data)
    assert list(model.coef_.any(axis=1)) == [True, True, True, False]
    assert model.intercept_[-1] == 0


def test_the_intercept_is_not_penalised():
    model = BlockProximalClassifier(C=1e-6).fit(np.ones((10, 1)), [0] * 9 + [1])
    assert model.coef_ == 0
    assert model.intercept_ == pytest.approx(np.log(1 / 9))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", ["l1", "l2", "l0"])
def test_a_matrix_of_zeros_gives_the_base_rates(fit_intercept, penalty):
    model = BlockProximalClassifier(penalty=penalty, fit_intercept=fit_intercept)
    probabilities = model.fit(np.zeros((4, 2)), [0, 0, 1, 2]).predict_proba(np.ones((1, 2)))
    assert probabilities[0] == pytest.approx([0.5, 0.25, 0.25] if fit_intercept else [1 / 3] * 3)


def test_every_container_gives_one_model_and_is_left_unchanged(data):
    X, y, _ = data
    wide = X.copy()
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    expected = BlockProximalClassifier().fit(X, y).coef_
    for same in (wide, X.tocsc(), X.toarray(), pd.DataFrame(X.toarray()).add_prefix("x")):
        np.testing.assert_array_equal(BlockProximalClassifier().fit(same, y).coef_, expected)
    assert (wide != X).nnz == 0


def test_whole_weights_equal_repeated_rows(data):
    X, y, s = data
    counts = s.astype(int)
    rows = np.repeat(np.arange(len(y)), counts)
    model = BlockProximalClassifier(tol=1e-10)
    weighted = model.fit(X, y, counts).predict_proba(X)
    np.testing.assert_allclose(model.fit(X[rows], y[rows]).predict_proba(X), weighted, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_warm_start_resumes_only_a_fit_of_the_same_shape(data, n_classes):
    X, y = data[0], data[1] % n_classes
    model = BlockProximalClassifier(warm_start=True).fit(X, y)
    reached = model.objective_
    assert model.fit(X, y).objective_history_[0] == pytest.approx(reached)
    assert model.fit(X[:, :5], y).coef_.shape[1] == 5


def test_the_random_order_follows_its_seed(data):
    def history(seed):
        model = BlockProximalClassifier(order="random", random_state=seed)
        return list(model.fit(*data).objective_history_)

    assert history(0) == history(0) != history(1)


def test_an_unfinished_fit_warns(data):
    with pytest.warns(ConvergenceWarning, match="out of steps with a duality gap"):
        BlockProximalClassifier(C=100, max_iter=1).fit(*data)


@pytest.mark.parametrize(
    "setting",
    [{"penalty": "l3"}, {"C": 0}, {"order": "up"}, {"form": "x"}, {"tol": -1}, {"max_iter": 0}],
)
def test_a_bad_setting_is_named(data, setting):
    with pytest.raises(InputError, match=f"^{next(iter(setting))} must"):
        BlockProximalClassifier(**setting).fit(*data)
