"""Pickles each estimator beside this release's fixtures: run it after `write_fixtures.py`.

Users pickle fitted pipelines, so the classes inside one must stay importable.
"""

import contextlib
import os
import pickle
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file

from lassoflow import solvers
from lassoflow.configs import load_config
from lassoflow.flows.pipeline import select
from lassoflow.models import SavedSelector, TableClassifier, TableSelector

MODELS = ["linear", "xgboost", "multiclass", "selector", "ftrl"]


def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 6)).round(2)
    scores = X[:, :3] * 2 + rng.gumbel(size=(120, 3))
    return X, np.where(scores[:, 0] > scores[:, 1], "yes", "no"), scores.argmax(axis=1)


def fitted(X, two, three):
    return {
        "binary": solvers.L1LogisticRegression(0.5, penalty_factors=np.arange(6)).fit(X, two),
        "multinomial": solvers.L1LogisticRegression().fit(X, three),
        "cv": solvers.L1LogisticRegressionCV(4, cv=2).fit(X, two),
        "selector": solvers.L1FeatureSelector(max_features=2, n_subsamples=2).fit(X, two),
        "block": solvers.BlockProximalClassifier(penalty="l0").fit(X, three),
        "ftrl": solvers.FTRLClassifier(l1=[0.1, 1], trace=[0]).fit(X, two),
        "lazy": solvers.LazySGDClassifier(method="fobos").fit(X, two),
    }


def numbered_selector(X, y):
    """Of svmlight data, whose featurizer has a class that tables do not use."""
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home):
        os.environ["LASSOFLOW_HOME"] = home
        dump_svmlight_file(X, y, "rows.svm")
        select(load_config(data="rows.svm"), Path("selector"))
        return SavedSelector("selector").fit()


def write_table_estimators():
    rows, later = pd.read_csv("rows.csv"), pd.read_csv("later.csv").drop(columns="label")
    X, y = rows.drop(columns="label"), rows["label"]
    classifier = TableClassifier(settings={"search.Cs": [1, 10]}).fit(X, y)
    selector = TableSelector(max_features=4).fit(X, y)
    expected = {"classifier": classifier.predict_proba(later), "labels": classifier.predict(later)}
    expected["labels"] = expected["labels"].astype(str)
    Path("tables").mkdir()
    for name, estimator in {"classifier": classifier, "selector": selector}.items():
        Path("tables", f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    np.savez_compressed(
        "tables/expected.npz", reduced=selector.transform(later).toarray(), **expected
    )


if __name__ == "__main__":
    os.chdir(Path(__file__).parent / version("lassoflow"))
    write_table_estimators()
    Path("pickles").mkdir()
    X, two, three = rows()
    objects, expected = fitted(X, two, three), {"X": X, "two": two, "three": three}
    for name, estimator in objects.items():
        expected[name] = getattr(estimator, "predict_proba", getattr(estimator, "transform", 0))(X)
    for name in MODELS:
        # Used before it is pickled, so that what it caches is in the pickle too.
        objects[f"saved-{name}"] = selector = SavedSelector(name).fit()
        expected[f"saved-{name}"] = selector.transform("later.csv").toarray()
        selector.model_.predict("later.csv")
    objects["numbered"] = selector = numbered_selector(X, three)
    expected["numbered"] = selector.transform(X).toarray()
    for name, found in objects.items():
        Path("pickles", f"{name}.pickle").write_bytes(pickle.dumps(found))
    np.savez_compressed("pickles/expected.npz", **expected)
