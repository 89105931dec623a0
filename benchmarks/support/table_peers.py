"""Fits one peer on a table, in the peers' environment: `python table_peers.py PEER FOLDER LIMIT`.

The folder holds `train.csv`, `test.csv` and `case.json`. It gains `PEER.npz`, with the predictions
for the test rows, the CPU seconds of the fit, and the size of a scorecard. Every peer has one
thread, and is stopped after LIMIT CPU seconds unless that is 0.
"""

import importlib
import json
import signal
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

MODULES = {
    "lasso": "glum",
    "LightGBM": "lightgbm",
    "CatBoost": "catboost",
    "EBM": "interpret.glassbox",
    "OptBinning": "optbinning",
}
POWERS = {None: 0, "poisson": 1, "tweedie": 1.5}


@dataclass
class Table:
    """`y` holds class codes, or amounts for one unit of the exposure that `weights` holds.

    A peer that makes a scorecard sets `card_size`.
    """

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    test: pd.DataFrame
    has_classes: bool
    family: str | None
    is_text: bool
    card_size: int = 0

    @classmethod
    def read(cls, folder: Path) -> "Table":
        case = json.loads((folder / "case.json").read_text())
        train, test = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test"))
        X, n = pd.concat([train, test], ignore_index=True), len(train)
        y = X.pop(case["label"]).to_numpy()
        weights = X.pop(case["exposure"]).to_numpy()[:n] if case["exposure"] else None
        y = np.unique(y, return_inverse=True)[1] if case["has_classes"] else y
        for name in X.select_dtypes(exclude="number"):
            X[name] = X[name].astype(object).fillna("(missing)").astype(str).astype("category")
        y = y[:n] if weights is None else y[:n] / weights
        return cls(X[:n], y, weights, X[n:], case["has_classes"], case["family"], case["is_text"])

    @property
    def categories(self) -> list[str]:
        return [*self.X.select_dtypes("category")]

    def predicted(self, model: Any, rows: Any) -> np.ndarray:
        return model.predict_proba(rows) if self.has_classes else model.predict(rows)[:, None]


def lasso(table: Table) -> np.ndarray:
    """Five folds, on scaled and one-hot columns or on TF-IDF. glum fits the other families."""
    from glum import GeneralizedLinearRegressorCV, TweedieDistribution
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LassoCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), table.categories),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    if table.is_text:
        columns = make_column_transformer((TfidfVectorizer(min_df=2), table.categories[0]))
    model = LassoCV(alphas=30)
    if table.family:
        family = TweedieDistribution(POWERS[table.family])
        model = GeneralizedLinearRegressorCV(
            family=family, link="log", l1_ratio=1, n_alphas=30, min_alpha_ratio=1e-3, n_jobs=1
        )
    model.fit(columns.fit_transform(table.X), table.y, sample_weight=table.weights)
    return table.predicted(model, columns.transform(table.test))


def lightgbm(table: Table) -> np.ndarray:
    """A learning rate of 0.05 and native categories, stopped early on 15% of its rows."""
    import lightgbm

    cut, options = int(0.85 * len(table.y)), {"learning_rate": 0.05, "n_estimators": 5000}
    weights = np.ones(len(table.y)) if table.weights is None else table.weights
    if table.has_classes:
        model = lightgbm.LGBMClassifier(**options, n_jobs=1, verbose=-1)
    else:
        model = lightgbm.LGBMRegressor(objective=table.family, **options, n_jobs=1, verbose=-1)
    X, test = (rows.set_axis(range(rows.shape[1]), axis=1) for rows in (table.X, table.test))
    model.fit(
        *(X[:cut], table.y[:cut], weights[:cut]),
        eval_X=X[cut:],
        eval_y=table.y[cut:],
        eval_sample_weight=[weights[cut:]],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return table.predicted(model, test)


def catboost(table: Table) -> np.ndarray:
    """At its defaults, for classes."""
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False)
    return table.predicted(model.fit(table.X, table.y, cat_features=table.categories), table.test)


def ebm(table: Table) -> np.ndarray:
    """At its defaults, for classes."""
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(n_jobs=1)
    return table.predicted(model.fit(table.X, table.y), table.test)


def optbinning(table: Table) -> np.ndarray:
    """A scorecard at its defaults, but that a missing number gets its own weight of evidence.

    Its points are not rounded. Its size leaves out empty bins, and columns of only one bin.
    """
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    filled = [*table.X.dropna(axis=1, how="all")]  # it fails on an empty column
    binning = BinningProcess(filled, categorical_variables=table.categories)
    model = Scorecard(binning, LogisticRegression(max_iter=1000))
    card = model.fit(table.X, table.y, metric_missing="empirical").table("detailed")
    sizes = card[card["Count"] > 0].groupby("Variable").size()
    table.card_size = sizes[sizes > 1].sum()
    return table.predicted(model, table.test)


PEERS: dict[str, Callable[[Table], np.ndarray]] = {
    "lasso": lasso,
    "LightGBM": lightgbm,
    "CatBoost": catboost,
    "EBM": ebm,
    "OptBinning": optbinning,
}

if __name__ == "__main__":
    peer, folder, limit = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])
    warnings.simplefilter("ignore")
    importlib.import_module(MODULES[peer])  # before the clock starts
    rows, started = Table.read(folder), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, limit)  # it ends the process after so many CPU seconds
    predictions = PEERS[peer](rows)
    figures = {"seconds": time.process_time() - started, "card_size": rows.card_size}
    np.savez(folder / f"{peer}.npz", predictions=predictions, **figures)
