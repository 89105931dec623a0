"""What the online learners' states share: checks on rows, progressive loss, plain arrays."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError, check_version
from lassoflow.core.kernels import kernel
from lassoflow.solvers.rows.csr import LARGEST_VALUE, CsrBlock, frozen
from lassoflow.solvers.rows.kernels.simd import prefetch
from lassoflow.solvers.validation import as_csr, as_one_row, check_sample_weight

FORMAT_VERSION = 1
AHEAD = 64  # entries between asking for a feature's state and using it


class Rows(NamedTuple):
    """A checked block, in the few types that the kernels are compiled for."""

    indptr: np.ndarray
    indices: np.ndarray  # unsigned, which spares the kernels a test for negative indices
    values: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    longest: int  # the most entries in a row


class OnlineState(ABC):
    """All that a learner knows. A lane is one model; lanes learn side by side from the same rows.

    Attributes
    ----------
    table : one entry for each feature, then the intercept's.
    totals : the rows learned from, their weight, and each lane's weighted log loss on them.
    """

    KIND: ClassVar[str]
    SETTINGS: ClassVar[type]
    settings: Any
    table: np.ndarray
    totals: np.ndarray

    def __init__(self, n_features: int, settings: Any, entry: tuple[int, ...], lanes: int) -> None:
        if not isinstance(n_features, Integral) or not 0 <= n_features < 2**31:
            raise InputError(f"n_features must be from 0 to 2,147,483,647, not {n_features!r}")
        self.settings = settings
        self.table = np.zeros((n_features + 1, *entry))
        self.totals = np.zeros(2 + lanes)

    @property
    def n_features(self) -> int:
        return len(self.table) - 1

    @property
    def rows_seen(self) -> int:
        """Rows learned from, apart from repeats and rows of weight 0."""
        return int(self.totals[0])

    @property
    def progressive_losses(self) -> np.ndarray:
        """Each lane's mean log loss, every row scored before it was learned. NaN at first."""
        return self.totals[2:] / (self.totals[1] or np.nan)

    @property
    def best_lane(self) -> int:
        """The lane with the lowest progressive loss; the first among equals."""
        return int(self.totals[2:].argmin())

    @property
    def intercepts(self) -> np.ndarray:
        """Each lane's intercept."""
        return self.weights(np.array([self.n_features]))[0]

    def coefs(self) -> sp.csr_matrix:
        """The current weights, lanes × features, with no stored zeros."""
        features = self._touched()
        features = features[(features < self.n_features) & self.in_use(features)]
        compact = sp.csr_matrix(self.weights(features).T)
        shape = (compact.shape[0], self.n_features)
        return sp.csr_matrix((compact.data, features[compact.indices], compact.indptr), shape)

    def margins(self, X: Any) -> np.ndarray:
        """Log odds of shape (rows, lanes), at a cost that does not depend on the width."""
        X = as_csr(X)
        if X.shape[1] != self.n_features:
            raise InputError(f"X has {X.shape[1]} columns, but the model has {self.n_features}")
        if X.nnz > self.n_features:
            return X @ self.weights(np.arange(self.n_features)) + self.intercepts
        entries = sp.csr_matrix((X.data, np.arange(X.nnz), X.indptr), (X.shape[0], X.nnz))
        return entries @ self.weights(X.indices) + self.intercepts

    @abstractmethod
    def weights(self, features: np.ndarray) -> np.ndarray:
        """The current weights of `features`, of shape (features, lanes)."""

    def in_use(self, features: np.ndarray) -> np.ndarray:
        """Whether each of `features` has a non-zero weight in some lane."""
        return np.count_nonzero(self.weights(features), axis=1) > 0

    @abstractmethod
    def learn(self, block: CsrBlock, *, repeat: bool = False) -> np.ndarray:
        """Learn from the rows in order. Returns their margins, each from before its own step.

        Labels are 0 or 1. Rows of weight 0 are scored but change nothing. `repeat` marks rows
        that were seen before, which would flatter the progressive loss, and leaves them out of it.
        A refused block leaves the state as it was.
        """

    def adopt(self, settings: Any) -> None:
        """Learn under other settings from here on."""
        if settings.nonnegative != self.settings.nonnegative:
            raise InputError("nonnegative cannot change once learning began")
        self.settings = settings

    def to_arrays(self) -> dict[str, np.ndarray]:
        """A copy as plain arrays, for `numpy.savez`. Only features seen so far take space."""
        touched = self._touched()
        return {
            "format_version": np.array(FORMAT_VERSION),
            "kind": np.array(self.KIND),
            "settings": np.array(json.dumps(asdict(self.settings), default=np.generic.item)),
            "n_features": np.array(self.n_features),
            "touched": touched,
            "entries": self.table[touched],
            **{name: array.copy() for name, array in self._small_arrays().items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The state that `to_arrays` saved. It continues exactly as the original would."""
        try:
            version, kind = int(arrays["format_version"]), str(arrays["kind"])
            check_version("the saved state", version, FORMAT_VERSION)
            if kind != cls.KIND:
                raise InputError(f"the saved state is of the learner {kind!r}, not {cls.KIND!r}")
            settings = cls.SETTINGS(**json.loads(str(arrays["settings"])))
            state = cls.start(int(arrays["n_features"]), settings)
            _fill(state.table, arrays["touched"], arrays["entries"])
            for name, array in state._small_arrays().items():
                _fill(array, np.arange(len(array)), arrays[name])
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"the saved state is damaged: {error!r}") from error
        return state

    @classmethod
    @abstractmethod
    def start(
        cls, n_features: int, settings: Any, coef: Any = None, intercept: float = 0.0
    ) -> Self:
        """A new state whose weights are 0, or a batch model's `coef` (1 × d) and `intercept`."""

    def _small_arrays(self) -> dict[str, np.ndarray]:
        return {"totals": self.totals}

    def _touched(self) -> np.ndarray:
        return np.flatnonzero(_any_in_row(self.table.reshape(len(self.table), -1)))

    def _starting_weights(self, coef: Any, intercept: float) -> tuple[np.ndarray, np.ndarray]:
        """A batch model's non-zero weights, as places in the table and values."""
        if coef is None:
            coef = sp.csr_matrix((1, self.n_features))
        row = as_one_row(coef, self.n_features, "a start")
        if not np.isfinite(intercept):
            raise InputError("a start needs a finite intercept")
        if self.settings.nonnegative and (row.data < 0).any():
            raise InputError("a nonnegative learner cannot start from negative weights")
        values = np.append(row.data.astype(np.float64), intercept)
        return np.append(row.indices, self.n_features)[values != 0], values[values != 0]

    def _checked(self, block: CsrBlock) -> Rows:
        """Refuse rows that would corrupt the state: the kernels check nothing."""
        indptr, indices, labels = block.indptr, block.indices, block.labels
        values = np.ones(block.nnz, np.float32) if block.values is None else block.values
        sizes = (len(indptr), indptr[0], indptr[-1], len(values)) if len(indptr) else ()
        if sizes != (block.n_rows + 1, 0, block.nnz, block.nnz) or (np.diff(indptr) < 0).any():
            raise InputError("the block's row pointers, indices, values and labels do not agree")
        if ((labels != 0) & (labels != 1)).any():
            raise InputError("online learners take two classes, coded 0 and 1")
        rows = Rows(
            frozen(indptr, np.int64),
            frozen(indices, np.int32).view(np.uint32),
            frozen(values, np.float32 if values.dtype == np.float32 else np.float64),
            frozen(labels, np.int32),
            frozen(check_sample_weight(block.weights, block.n_rows), np.float64),
            int(np.diff(indptr).max(initial=0)),
        )
        if block.nnz and rows.indices.max() >= self.n_features:
            raise InputError(f"the block has a column outside the model's {self.n_features}")
        if not -LARGEST_VALUE <= values.min(initial=0) <= values.max(initial=0) <= LARGEST_VALUE:
            raise InputError(f"the block has a value that is NaN or beyond ±{LARGEST_VALUE:g}")
        if rows.weights.max(initial=0) > LARGEST_VALUE:
            raise InputError(f"the block has a row weight above {LARGEST_VALUE:g}")
        return rows


def check_rate(name: str, value: Any, *, positive: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or (positive and value == 0):
        bound = "above 0" if positive else "0 or more"
        raise InputError(f"{name} must be a finite number, {bound}, not {value!r}")


@kernel(error_model="numpy")
def fetch_ahead(table: np.ndarray, indices: np.ndarray, at: int, entry_size: int) -> None:
    """Start to load the table entry that will be needed a little after indices[at]."""
    prefetch(table, indices[min(at + AHEAD, len(indices) - 1)] * entry_size)


@kernel(error_model="numpy")
def _any_in_row(table: np.ndarray) -> np.ndarray:
    """numpy's `any` is slow along a short axis."""
    found = np.zeros(len(table), np.bool_)
    for j in range(len(table)):
        for k in range(table.shape[1]):
            found[j] |= table[j, k] != 0
    return found


def _fill(target: np.ndarray, places: np.ndarray, entries: np.ndarray) -> None:
    if entries.shape != (len(places), *target.shape[1:]) or (places < 0).any():
        raise ValueError("its arrays do not fit together")
    if not np.isfinite(entries).all():
        raise ValueError("it holds a number that is not finite")
    target[places] = entries
