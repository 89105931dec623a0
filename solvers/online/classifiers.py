"""The scikit-learn estimators for the online learners."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.solvers.csr import CsrBlock
from lassoflow.solvers.online.base import OnlineClassifier
from lassoflow.solvers.online.ftrl import FTRLState, FTRLTrace
from lassoflow.solvers.online.lazy import LazyState
from lassoflow.solvers.online.state import OnlineState


class FTRLClassifier(OnlineClassifier):
    """Binary logistic regression on a stream, by FTRL-Proximal.

    Parameters
    ----------
    alpha, beta : a feature's learning rate is alpha / (beta + √(its summed squared gradients)).
    l1, l2 : penalty strengths against the summed loss; the intercept is not penalised. Several
        values of `l1` are learned in one pass, and the lowest progressive loss predicts.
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

    def __init__(
        self,
        *,
        alpha: float = 0.1,
        beta: float = 1.0,
        l1: float | Sequence[float] = 1.0,
        l2: float = 1.0,
        fit_intercept: bool = True,
        trace: Sequence[int] | None = None,
        n_epochs: int = 1,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.l1 = l1
        self.l2 = l2
        self.fit_intercept = fit_intercept
        self.trace = trace
        self.n_epochs = n_epochs
        self.shuffle = shuffle
        self.random_state = random_state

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

    def __init__(
        self,
        *,
        method: str = "sgd",
        l1: float = 1e-6,
        l2: float = 1e-6,
        eta0: float = 0.1,
        schedule: str = "constant",
        fit_intercept: bool = True,
        n_epochs: int = 1,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.l1 = l1
        self.l2 = l2
        self.eta0 = eta0
        self.schedule = schedule
        self.fit_intercept = fit_intercept
        self.n_epochs = n_epochs
        self.shuffle = shuffle
        self.random_state = random_state
