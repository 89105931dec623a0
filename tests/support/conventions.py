"""scikit-learn's checks of an estimator."""

from sklearn.base import clone


def assert_follows(estimator, check):
    """Weights must equal repeated rows to seven digits, which only a tiny duality gap ensures."""
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)
