"""The scikit-learn interface that both online learners share."""

from dataclasses import asdict, fields
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lassoflow.solvers.csr import CsrBlock
from lassoflow.solvers.errors import InputError
from lassoflow.solvers.linear_classifier import ACCEPTED, LinearClassifier
from lassoflow.solvers.online.state import OnlineState
from lassoflow.solvers.validation import as_csr, check_sample_weight, training_weights


class OnlineClassifier(LinearClassifier):
    """A binary classifier around an online state. Weights are worked out only when asked for."""

    STATE: ClassVar[type[OnlineState]]
    n_epochs: int
    shuffle: bool
    random_state: Any

    @classmethod
    def from_state(cls, state: OnlineState, classes: Any = (0, 1)) -> Self:
        """An estimator that predicts from `state`, and whose `partial_fit` advances it."""
        if not isinstance(state, cls.STATE):
            raise InputError(f"{cls.__name__} needs a {cls.STATE.__name__}")
        model = cls(**asdict(state.settings))
        model._begin(state, _two_classes(classes))
        model.n_features_in_ = state.n_features
        return model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learned, and pass over the rows `n_epochs` times."""
        settings, random = self._settings(), check_random_state(self.random_state)
        if not isinstance(self.n_epochs, Integral) or self.n_epochs < 1:
            raise InputError(f"n_epochs must be a whole number above 0, not {self.n_epochs!r}")
        X, y = validate_data(self, X, y, **ACCEPTED)
        X, classes = as_csr(X), _two_classes(y)
        codes = (y == classes[1]).astype(np.int32)
        weights = training_weights(classes, codes, sample_weight)
        self._begin(self.STATE.start(X.shape[1], settings), classes)
        for epoch in range(self.n_epochs):
            if self.shuffle:
                order = random.permutation(len(y))
                X, codes, weights = X[order], codes[order], weights[order]
            self._learn(_block(X, codes, weights), repeat=epoch > 0)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, in order. The first call needs `classes` unless `y` has both."""
        settings, first = self._settings(), not hasattr(self, "state_")
        X, y = validate_data(self, X, y, reset=first, **ACCEPTED)
        if first and classes is None and len(np.unique(y)) == 1:
            raise InputError("y holds one class; pass both as classes= in the first partial_fit")
        known = _two_classes(y if classes is None else classes) if first else self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise InputError(f"classes must stay {known.tolist()}, as in the first call")
        positive = y == known[1]
        unknown = y[~positive & (y != known[0])]
        if len(unknown):
            raise InputError(f"y holds the label {unknown[0]}, which is not in {known.tolist()}")
        block = _block(as_csr(X), positive, check_sample_weight(sample_weight, len(y)))
        if first:
            self._begin(self.STATE.start(X.shape[1], settings), known)
        self.state_.adopt(settings)
        self._learn(block, repeat=False)
        return self

    @property
    def coef_(self) -> np.ndarray:  # type: ignore[override]  # read-only here
        lane = self._lane()
        return self.state_.coefs()[lane].toarray()

    @property
    def intercept_(self) -> np.ndarray:  # type: ignore[override]  # read-only here
        lane = self._lane()
        return self.state_.intercepts[[lane]]

    @property
    def progressive_loss_(self) -> float:
        lane = self._lane()
        return float(self.state_.progressive_losses[lane])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _scores(self, X: Any) -> np.ndarray:
        """Without `coef_`, whose cost grows with the width."""
        lane = self._lane()
        margins = self.state_.margins(validate_data(self, X, reset=False, **ACCEPTED))
        return np.outer(margins[:, lane], [0, 1])

    def _settings(self) -> Any:
        kind = self.STATE.SETTINGS
        return kind(**{field.name: getattr(self, field.name) for field in fields(kind)})

    def _begin(self, state: OnlineState, classes: np.ndarray) -> None:
        self.state_: Any = state
        self.classes_ = classes

    def _learn(self, block: CsrBlock, *, repeat: bool) -> None:
        self.state_.learn(block, repeat=repeat)

    def _lane(self) -> int:
        check_is_fitted(self, "state_")
        return self.state_.best_lane


def _two_classes(labels: Any) -> np.ndarray:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) < 2:
        raise InputError("the labels hold only one class; training needs two")
    if len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported. For these {len(classes)} classes, "
            "use BlockProximalClassifier or scikit-learn's OneVsRestClassifier"
        )
    return classes


def _block(X: sp.csr_matrix, codes: np.ndarray, weights: np.ndarray) -> CsrBlock:
    return CsrBlock(
        X.indptr.astype(np.int64, copy=False),
        X.indices.astype(np.int32, copy=False),
        X.data,
        codes.astype(np.int32, copy=False),
        weights,
    )
