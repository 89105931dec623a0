"""A saved selector as a step of a scikit-learn pipeline."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from lassoflow.models.load import load_model
from lassoflow.models.model import Model


class SavedSelector(TransformerMixin, BaseEstimator):
    """Turns raw rows into the features that `lassoflow select` or `train` chose.

    It learns nothing: `fit` loads the selector, and is optional.

    Parameters
    ----------
    source : a folder, or an MLflow URI such as `runs:/RUN_ID/linear`.
    sparse_output : give a CSR matrix, or else an array, which `set_output` needs.

    Attributes
    ----------
    model_ : the loaded `Model`. A pickled pipeline carries it along.

    Examples
    --------
    >>> selector = SavedSelector("model")
    >>> matrix = selector.transform({"colour": ["red", "blue"], "size": [0.5, 2.0]})
    >>> matrix.shape == (2, len(selector.get_feature_names_out()))
    True
    """

    def __init__(self, source: str | Path, *, sparse_output: bool = True) -> None:
        self.source = source
        self.sparse_output = sparse_output

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the selector. `X` and `y` are not looked at."""
        self.model_ = load_model(self.source)
        return self

    def transform(self, X: Any) -> Any:
        """`X` is a DataFrame, an Arrow table, a path or, for numbered features, a matrix."""
        matrix = self._model().transform(X)
        matrix.sort_indices()
        return matrix if self.sparse_output else matrix.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        return np.array(self._model().feature_names, object)

    def _model(self) -> Model:
        return self.model_ if hasattr(self, "model_") else self.fit().model_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
