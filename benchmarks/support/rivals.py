"""Models from elsewhere, each tuned on the pipeline's own validation rows."""

from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from benchmarks.support.curves import LossCurve
from benchmarks.support.stores import matrix_of
from lassoflow.datasets.splits import SPLITS
from lassoflow.datasets.store.blocks import BlockStore
from lassoflow.training.dataset import Dataset

GAMMAS = {"num_gamma": 3, "gamma_max": 1e-2, "gamma_min": 1e-4}
TREE_GRID = {"max_depth": [4, 7, 10], "min_child_weight": [1, 20], "colsample_bynode": [0.5]}


def best_subsets(store: BlockStore, most: int) -> list[tuple]:
    """The L0L2 models of fastsparsegams that no smaller one matches on the validation rows."""
    import fastsparsegams

    X, y = (
        sp.csc_matrix(matrix_of(store, "train"), dtype=np.float64),
        2.0 * store.labels("train") - 1,
    )
    fit = fastsparsegams.fit(X, y, "Logistic", "L0L2", max_support_size=most, **GAMMAS)
    models = [
        (sp.csr_matrix(coefs[:, k].T), np.array([intercept]))
        for coefs, intercepts in zip(fit.coeffs, fit.intercepts, strict=True)
        for k, intercept in enumerate(intercepts)
        if coefs[:, k].count_nonzero()
    ]
    kept, least = {}, np.inf
    for model in sorted(models, key=lambda model: model[0].count_nonzero()):
        if (loss := LossCurve.of(store, "validation", [model]).losses[0]) < least:
            kept[model[0].count_nonzero()], least = model, loss
    return list(kept.values())


def tuned_trees(data: Dataset, categorical: list[str], split: str) -> tuple[np.ndarray, int]:
    """XGBoost on the raw columns, with native categories: a split's chances, and its bytes."""
    import xgboost

    rows = data.ingested
    table = pd.concat({name: pa.concat_tables(rows.batches(name)).to_pandas() for name in SPLITS})
    columns = [name for name in rows.layout.feature_columns if name in table]  # some are ignored
    if rows.split_rule.method == "time":  # no later row has a training row's date
        columns = [name for name in columns if name != rows.split_rule.key]
    table = table[columns]
    for name in columns:
        numbers = pd.to_numeric(table[name], errors="coerce")
        is_number = name not in categorical and numbers.notna().equals(table[name].notna())
        table[name] = numbers if is_number else table[name].astype("category")
    train, validation, judged = (
        xgboost.DMatrix(
            table.loc[name],
            data.store.labels(name),
            weight=data.store.weights(name),
            enable_categorical=True,
        )
        for name in ("train", "validation", split)
    )
    boosters = [
        xgboost.train(
            dict(zip(TREE_GRID, values, strict=True), objective="binary:logistic", eta=0.1),
            train,
            1500,
            evals=[(validation, "validation")],
            early_stopping_rounds=20,
            verbose_eval=False,
        )
        for values in product(*TREE_GRID.values())
    ]
    best = min(boosters, key=lambda booster: booster.best_score)
    best = best[: best.best_iteration + 1]
    return best.predict(judged), len(best.save_raw())
