import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris, load_svmlight_files
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from lassoflow.core.errors import InputError
from lassoflow.solvers import FTRLClassifier, LazySGDClassifier
from support.shared_data import shared_path

both = pytest.mark.parametrize("Model", [FTRLClassifier, LazySGDClassifier])

ORDER_DEPENDENT = {
    f"check_sample_weight_equivalence_on_{kind}_data": "one heavy step is not several light ones"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [FTRLClassifier(), LazySGDClassifier()], expected_failed_checks=lambda _: ORDER_DEPENDENT
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both
def test_chunks_with_a_save_between_them_equal_one_fit(Model, stream):
    X, y, weights = stream()
    y = np.array(["ham", "spam"])[y]
    whole = Model().fit(X, y, weights)
    model = Model().partial_fit(X[:1], y[:1], ["spam", "ham"], weights[:1])
    for rows in np.array_split(np.arange(1, len(y)), 4):
        state = type(model.state_).from_arrays(model.state_.to_arrays())
        model = Model.from_state(state, model.classes_)
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    np.testing.assert_array_equal(model.coef_, whole.coef_)
    np.testing.assert_array_equal(model.predict(X), whole.predict(X))
    assert model.progressive_loss_ == whole.progressive_loss_
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)


@both
def test_every_container_gives_one_model(Model, stream):
    X, y, _ = stream()
    wide = sp.csr_matrix(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for same in (wide, sp.coo_array(X), pd.DataFrame(X).add_prefix("x")):
        np.testing.assert_array_equal(Model().fit(same, y).coef_, Model().fit(X, y).coef_)


@both
def test_updating_and_predicting_allocate_nothing_as_wide_as_the_model(Model):
    X = sp.csr_matrix(([1.0, 1.0], [0, 4_999_999], [0, 1, 2]))
    model = Model().partial_fit(X, [0, 1])
    tracemalloc.start()
    model.partial_fit(X, [0, 1]).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@both
def test_defaults_learn_real_data_in_one_pass(Model):
    X, y, X_test, y_test = load_svmlight_files([shared_path(f"a9a/a9a{e}.gz") for e in ("", ".t")])
    assert roc_auc_score(y_test, Model().fit(X, y).decision_function(X_test)) > 0.88


@both
def test_more_epochs_keep_the_first_one_s_progressive_loss(Model, stream):
    once, thrice = (Model(n_epochs=n, shuffle=True, random_state=0).fit(*stream()) for n in (1, 3))
    assert once.progressive_loss_ == thrice.progressive_loss_
    assert once.progressive_loss_ != Model().fit(*stream()).progressive_loss_
    assert abs(thrice.coef_).sum() > abs(once.coef_).sum()


@both
def test_many_classes_work_one_against_the_rest(Model):
    X, y = load_iris(return_X_y=True)
    model = OneVsRestClassifier(Model(n_epochs=20, shuffle=True, random_state=0))
    assert model.fit(scale(X), y).score(scale(X), y) > 0.8


def test_the_lane_with_the_lowest_progressive_loss_predicts(stream):
    model = FTRLClassifier(l1=[1000, 0.1, 8]).fit(*stream())
    alone = FTRLClassifier(l1=0.1).fit(*stream())
    assert model.l1_ == 0.1
    assert model.progressive_loss_ == model.progressive_losses_.min()
    assert 0 == model.coefs_[0].nnz < model.coefs_[2].nnz < model.coefs_[1].nnz
    np.testing.assert_array_equal(model.coef_, alone.coef_)
    np.testing.assert_array_equal(
        model.predict_proba(stream()[0]), alone.predict_proba(stream()[0])
    )


def test_the_trace_spans_calls(stream):
    X, y, _ = stream()
    model = FTRLClassifier(trace=[2]).partial_fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    np.testing.assert_array_equal(model.trace_.steps, np.flatnonzero(X[:, 2]) + 1)
    assert model.trace_.w[-1, 0] == model.coef_[0, 2]
    assert FTRLClassifier().fit(X, y).trace_ is None


@both
def test_a_changed_setting_applies_to_the_next_rows(Model, stream):
    X, y, _ = stream()
    model = Model().partial_fit(X, y)
    assert model.coef_.any()
    assert not model.set_params(l1=1e4).partial_fit(X, y).coef_.any()


@both
def test_labels_are_checked_before_anything_is_learned(Model):
    with pytest.raises(InputError, match="pass both as classes="):
        Model().partial_fit([[1.0]], [1])
    model = Model().partial_fit([[1.0]], [1], classes=[-1, 1])
    with pytest.raises(InputError, match="label 0, which is not in"):
        model.partial_fit([[1.0], [1.0]], [1, 0])
    with pytest.raises(InputError, match="classes must stay"):
        model.partial_fit([[1.0]], [1], classes=[0, 1])
    assert model.state_.rows_seen == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FTRLClassifier(alpha=0), "alpha must"),
        (FTRLClassifier(l1=[1, -1]), "l1 must"),
        (FTRLClassifier(l1=[]), "l1 must"),
        (FTRLClassifier(l2="1"), "l2 must"),
        (FTRLClassifier(n_epochs=0), "n_epochs must"),
        (LazySGDClassifier(method="adam"), "method must"),
        (LazySGDClassifier(schedule="1/t"), "schedule must"),
        (LazySGDClassifier(eta0=np.nan), "eta0 must"),
        (LazySGDClassifier(eta0=0.5, l2=2), "below 1 for 'sgd'"),
    ],
)
def test_a_bad_setting_is_named(model, message, stream):
    with pytest.raises(InputError, match=message):
        model.fit(*stream())
