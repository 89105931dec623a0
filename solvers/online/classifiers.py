"""The scikit-learn estimators for the online learners."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from lassoflow.core.errors import InputError
from lassoflow.solvers.estimator_base import LinearClassifier, validated
from lassoflow.solvers.online.ftrl import FTRLState, FTRLTrace
from lassoflow.solvers.online.lazy import LazyState
from lassoflow.solvers.online.state import OnlineState
from lassoflow.solvers.rows.csr import CsrBlock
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
        X, y = validated(self, X, y)
        X, classes = as_csr(X), _two_classes(y)
        codes = (y == classes[1]).astype(np.int32)
        weights = training_weights(classes, codes, sample_weight)
        self._begin(self.STATE.start(X.shape[1], settings), classes)
        for epoch in range(self.n_epochs):
            if self.shuffle:
                order = random.permutation(len(y))
                X, codes, weights = X[order], codes[order], weights[order]
            self._learn(CsrBlock.from_scipy(X, codes, weights), repeat=epoch > 0)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, in order. The first call needs `classes` unless `y` has both."""
        settings, first = self._settings(), not hasattr(self, "state_")
        X, y = validated(self, X, y, reset=first)
        if first and classes is None and len(np.unique(y)) == 1:
            raise InputError("y holds one class; pass both as classes= in the first partial_fit")
        known = _two_classes(y if classes is None else classes) if first else self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise InputError(f"classes must stay {known.tolist()}, as in the first call")
        positive = y == known[1]
        unknown = y[~positive & (y != known[0])]
        if len(unknown):
            raise InputError(f"y holds the label {unknown[0]}, which is not in {known.tolist()}")
        block = CsrBlock.from_scipy(
            as_csr(X), positive.astype(np.int32), check_sample_weight(sample_weight, len(y))
        )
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
        margins = self.state_.margins(validated(self, X, reset=False))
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


@dataclass(repr=False, eq=False, kw_only=True)
class FTRLClassifier(OnlineClassifier):
    """Binary logistic regression on a stream, by FTRL-Proximal.

    Parameters
    ----------
    alpha, beta : a feature's learning rate is alpha / (beta + √(its summed squared gradients)).
    l1, l2 : penalty strengths against the summed loss; the intercept is not penalised. Several
        values of `l1` are learned in one pass, and the lowest progressive loss predicts.
    nonnegative : allow no negative weight, the intercept aside.
    trace : column numbers whose w, z and n to record at every row that holds them.
    n_epochs, shuffle, random_state : how `fit` passes over the rows; by default once, in order.

    Attributes
    ----------
    coef_, intercept_ : of shapes (1, d) and (1,), for the strength `l1_`.
    progressive_loss_ : its mean log loss, each row scored before it was first learned.
    coefs_, progressive_losses_ : sparse weights and that loss, for every value of `l1`.
    trace_ : an FTRLTrace, or None if nothing was traced.
    state_ : the FTRLState.

    Examples
    --------
    >>> X, y = [[1, 0, 1], [0, 1, 1]] * 50, [1, 0] * 50
    >>> np.sign(FTRLClassifier().partial_fit(X, y).coef_)
    array([[ 1., -1.,  0.]])
    """

    STATE = FTRLState

    alpha: float = 0.1
    beta: float = 1.0
    l1: float | Sequence[float] = 1.0
    l2: float = 1.0
    fit_intercept: bool = True
    nonnegative: bool = False
    trace: Sequence[int] | None = None
    n_epochs: int = 1
    shuffle: bool = False
    random_state: Any = None

    @property
    def l1_(self) -> float:
        return self.state_.settings.l1[self._lane()]

    @property
    def coefs_(self) -> sp.csr_matrix:
        return self.state_.coefs()

    @property
    def progressive_losses_(self) -> np.ndarray:
        return self.state_.progressive_losses

    @property
    def trace_(self) -> FTRLTrace | None:
        return FTRLTrace.join(self._traces) if self._traces else None

    def _begin(self, state: OnlineState, classes: np.ndarray) -> None:
        super()._begin(state, classes)
        self._traces: list[FTRLTrace] = []

    def _learn(self, block: CsrBlock, *, repeat: bool) -> None:
        if self.trace is None:
            self.state_.learn(block, repeat=repeat)
        else:
            self._traces.append(self.state_.learn_traced(block, self.trace, repeat=repeat)[1])


@dataclass(repr=False, eq=False, kw_only=True)
class LazySGDClassifier(OnlineClassifier):
    """Binary logistic regression on a stream, by SGD or FoBoS with lazy elastic-net shrinkage.

    The weights equal those of shrinking every weight at every step, but a step costs only as
    much as its row's non-zeros.

    Parameters
    ----------
    method : "sgd", which needs eta0·l2 < 1, or "fobos", which takes the exact proximal step.
    l1, l2 : penalty strengths against one row's loss; the intercept is not penalised.
    eta0, schedule : step t has length eta0 ("constant"), eta0/√t ("inverse_sqrt") or
        eta0/t ("inverse").
    nonnegative : allow no negative weight, the intercept aside.
    n_epochs, shuffle, random_state : how `fit` passes over the rows; by default once, in order.

    Attributes
    ----------
    coef_, intercept_ : of shapes (1, d) and (1,).
    progressive_loss_ : the mean log loss, each row scored before it was first learned.
    state_ : the LazyState.

    Examples
    --------
    >>> X, y = [[1, 0, 0], [0, 1, 0]] * 50, [1, 0] * 50
    >>> np.sign(LazySGDClassifier(method="fobos").partial_fit(X, y).coef_)
    array([[ 1., -1.,  0.]])
    """

    STATE = LazyState

    method: str = "sgd"
    l1: float = 1e-6
    l2: float = 1e-6
    eta0: float = 0.1
    schedule: str = "constant"
    fit_intercept: bool = True
    nonnegative: bool = False
    n_epochs: int = 1
    shuffle: bool = False
    random_state: Any = None
