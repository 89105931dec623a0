"""From a solver's weights over all features to a model over the selected ones."""

import numpy as np
import scipy.sparse as sp

from lassoflow.configs.schema import Config
from lassoflow.datasets import BlockStore
from lassoflow.models.model import Fit, Model, Origin
from lassoflow.tasks.data import Dataset, class_weights
from lassoflow.tasks.lanes import used_features


def intercept_correction(config: Config, store: BlockStore) -> np.ndarray:
    """What to add to the intercepts so that class weights leave probabilities true to the data."""
    weights = class_weights(config, store)
    shifts = np.zeros(len(store.classes)) if weights is None else -np.log(weights)
    return np.diff(shifts) if len(shifts) == 2 else shifts


def linear_model(
    config: Config,
    data: Dataset,
    coef: sp.csr_matrix,
    intercept: float | np.ndarray,
    fit: Fit | None = None,
    trained_on: tuple[str, ...] = ("train",),
) -> Model:
    """`coef` is (1, d) or (K, d), as trained with the configured class weights."""
    selected = used_features(coef)
    entries = coef.tocoo()
    entries.eliminate_zeros()
    weights = np.zeros((coef.shape[0], len(selected)))
    weights[entries.row, np.searchsorted(selected, entries.col)] = entries.data
    rows, keys = data.ingested, data.store.featurizer.vocabulary.key
    numbered = rows.layout.format in ("svmlight", "npz") and not config.features.hashing
    return Model(
        featurizer=data.store.featurizer.select(selected),
        weights=weights,
        intercepts=intercept + intercept_correction(config, data.store),
        origin=Origin(
            layout=rows.layout,
            label_rule=rows.label_rule,
            split_rule=rows.split_rule,
            trained_on=trained_on,
            last_id=int(keys.max()) if numbered and len(keys) else None,
        ),
        fit=fit,
    )
