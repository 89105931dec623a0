"""Estimators that users pickled under a release still load, predict and learn."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def pickles(pattern):
    files = sorted(Path(__file__).parent.glob(f"*/pickles/{pattern}.pickle"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda f: f"{f.parts[-3]}-{f.stem}")


def opened(file):
    with np.load(file.with_name("expected.npz")) as arrays:
        return pickle.loads(file.read_bytes()), dict(arrays)


@pickles("[!ns]*")
def test_classifier_predicts_the_same_and_can_be_fitted_again(file):
    estimator, expected = opened(file)
    np.testing.assert_allclose(estimator.predict_proba(expected["X"]), expected[file.stem])
    y = expected["two" if len(estimator.classes_) == 2 else "three"]
    refitted = clone(estimator).fit(expected["X"], y)
    np.testing.assert_allclose(
        refitted.predict_proba(expected["X"]), expected[file.stem], atol=0.02
    )


@pickles("selector")
def test_selector_keeps_the_same_columns(file):
    selector, expected = opened(file)
    np.testing.assert_array_equal(selector.transform(expected["X"]), expected["selector"])


@pickles("[fl]*")
def test_online_learner_goes_on_as_if_it_had_never_been_pickled(file):
    learner, expected = opened(file)
    X, y = expected["X"], expected["two"]
    unbroken = clone(learner).fit(X, y).partial_fit(X, y)
    np.testing.assert_allclose(learner.partial_fit(X, y).coef_, unbroken.coef_)


@pickles("saved-*")
def test_saved_selector_carries_its_whole_model(file):
    selector, expected = opened(file)
    rows, name = file.parents[1] / "later.csv", file.stem.removeprefix("saved-")
    np.testing.assert_allclose(selector.transform(rows).toarray(), expected[file.stem], rtol=1e-6)
    assert len(selector.get_feature_names_out()) == expected[file.stem].shape[1]
    with np.load(file.parents[1] / "expected.npz") as probabilities:
        found = selector.model_.predict_proba(rows)
        np.testing.assert_allclose(found, probabilities[name], rtol=1e-5)


@pickles("numbered")
def test_saved_selector_of_numbered_features_takes_a_matrix(file):
    selector, expected = opened(file)
    np.testing.assert_allclose(selector.transform(expected["X"]).toarray(), expected["numbered"])


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("*/tables")), ids=lambda f: f.parent.name
)
def test_table_estimators_predict_the_same_and_can_be_fitted_again(folder):
    (classifier, expected), (selector, _) = (
        opened(folder / f"{name}.pickle") for name in ("classifier", "selector")
    )
    later = pd.read_csv(folder.parent / "later.csv")
    y = later.pop("label")
    np.testing.assert_allclose(classifier.predict_proba(later), expected["classifier"])
    np.testing.assert_array_equal(classifier.predict(later), expected["labels"])
    np.testing.assert_allclose(selector.transform(later).toarray(), expected["reduced"])
    assert {*clone(classifier).fit(later, y).predict(later)} <= {"no", "yes"}
