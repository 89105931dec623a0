"""Checks that turn users' arrays into what the solvers expect.

scikit-learn is imported only where it is needed, since it loads slower than a small problem fits.
"""

import warnings
from collections.abc import Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError, listed
from lassoflow.solvers.rows.csr import LARGEST_VALUE


def as_csr(X: Any) -> sp.csr_matrix:
    """`X` as float CSR with no repeated entry, sharing its arrays where it can."""
    check_structure(X)
    if not sp.issparse(X):
        X = np.asarray(X)
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, not {X.ndim}")
    if X.shape[1] > np.iinfo(np.int32).max:
        raise InputError(f"X has {X.shape[1]:,} columns; the limit is 2,147,483,647")
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)
    matrix = sp.csr_matrix(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    _check_values(matrix)
    return matrix


def check_structure(X: Any) -> None:
    """Refuse a sparse matrix whose indices lead outside it: SciPy and our kernels trust them."""
    if not sp.issparse(X):
        return
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, not {X.ndim}")
    (height, width), axes, agree = X.shape, [], True
    if X.format in ("csr", "csc", "bsr"):
        high, wide = getattr(X, "blocksize", (1, 1))
        major, minor = (width, height) if X.format == "csc" else (height // high, width // wide)
        ends = X.indptr
        agree = len(ends) == major + 1 and ends[0] == 0 and bool((ends[:-1] <= ends[1:]).all())
        agree = agree and ends[-1] <= len(X.indices) == len(X.data)
        axes = [
            ("row" if X.format == "csc" else "column", X.indices[: ends[-1] if agree else 0], minor)
        ]
    elif X.format == "coo":
        agree = len(X.row) == len(X.col) == len(X.data)
        axes = [("row", X.row, height), ("column", X.col, width)]
    elif X.format == "lil":
        agree = len(X.rows) == height and list(map(len, X.rows)) == list(map(len, X.data))
        axes = [("column", np.fromiter(chain.from_iterable(X.rows), np.int64), width)]
    elif X.format == "dia":
        agree = len(X.offsets) == len(X.data)
    if not agree:
        raise InputError(f"X is not a valid {X.format} matrix: its arrays do not fit together")
    for axis, indices, size in axes:
        # As unsigned numbers the negative ones are the largest, so one pass finds both kinds.
        if len(indices) and indices.view(f"u{indices.itemsize}").max() >= size:
            bad = indices[(indices < 0) | (indices >= size)][0]
            raise InputError(f"X holds the {axis} index {bad}, outside its {size:,} {axis}s")


def _check_values(matrix: sp.csr_matrix) -> None:
    values = matrix.data
    if not values.size or (values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE):
        return
    at = int(np.argmin(np.abs(values) <= LARGEST_VALUE))
    row = np.searchsorted(matrix.indptr, at, side="right") - 1
    place = f"row {row}, column {matrix.indices[at]}"
    if np.isfinite(values[at]):
        raise InputError(f"X holds {values[at]:g} at {place}; the limit is ±{LARGEST_VALUE:g}")
    raise InputError(f"X contains {'NaN' if np.isnan(values[at]) else 'infinity'} at {place}")


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    y = np.asarray(y)
    if y.shape != (n_rows,):
        raise InputError(f"y must hold one label for each of {n_rows} rows, not shape {y.shape}")
    if n_rows == 0:
        raise InputError("X has no rows")
    if not _is_plainly_binary(y):
        from sklearn.utils.multiclass import check_classification_targets

        check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) < 2:
        raise InputError(f"y holds only one class ({classes[0]}); training needs two or more")
    return classes, np.searchsorted(classes, y).astype(np.int32)


def _is_plainly_binary(y: np.ndarray) -> bool:
    if y.dtype.kind not in "biuf":
        return False
    low, high = y.min(), y.max()
    is_whole = float(low).is_integer() and float(high).is_integer()
    return is_whole and bool(((y == low) | (y == high)).all())


def check_numbers(values: Any, n_rows: int, name: str) -> np.ndarray:
    """One float64 number for each row, finite and small enough to square."""
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if numbers.shape != (n_rows,):
        raise InputError(f"{name} must have shape ({n_rows},), not {numbers.shape}")
    if len(bad := np.flatnonzero(~(np.abs(numbers) <= LARGEST_VALUE))):
        place = f"{numbers[bad[0]]:g} at row {bad[0]}"
        raise InputError(f"{name} holds {place}; it must lie within ±{LARGEST_VALUE:g}")
    return numbers


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One finite, non-negative float64 weight for each row; None means 1."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight must have shape ({n_rows},), not {weights.shape}")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise InputError("sample_weight must be finite and not negative")
    return np.ascontiguousarray(weights)


def training_weights(
    classes: np.ndarray, codes: np.ndarray, sample_weight: Any, class_weight: Any = None
) -> np.ndarray:
    """Sample weights times class weights, with some weight left on at least two classes."""
    weights = check_sample_weight(sample_weight, len(codes))
    if not weights.any():
        raise InputError("every sample weight is zero")
    if class_weight is not None:
        from sklearn.utils.class_weight import compute_class_weight

        by_class = compute_class_weight(
            class_weight, classes=classes, y=classes[codes], sample_weight=weights
        )
        weights = check_sample_weight(weights * by_class[codes], len(codes))
    if np.count_nonzero(np.bincount(codes, weights)) < 2:
        raise InputError("only one class has weight above zero; training needs two or more")
    return weights


def as_one_row(coef: Any, n_features: int, name: str) -> sp.csr_matrix:
    """A model's weights, flat or 1 × features, sparse or dense."""
    if sp.issparse(coef) and coef.ndim == 1:
        coef = coef.tocoo().reshape(1, -1)
    row = as_csr(coef if sp.issparse(coef) else np.reshape(coef, (1, -1))).reshape(1, -1).tocsr()
    if row.shape[1] != n_features:
        raise InputError(f"{name} must hold {n_features} weights, not {row.shape[1]}")
    return row


def check_penalty_factors(given: Any, n_features: int, names: Any = None) -> np.ndarray | None:
    """A factor for each column, from a sequence, or from a dict or Series by the columns' `names`.

    Columns that a dict or Series leaves out get 1.
    """
    if given is None:
        return None
    if hasattr(given, "keys"):
        given = _by_position(given, n_features, [] if names is None else list(names))
    factors = np.asarray(given, np.float64)
    if factors.shape != (n_features,):
        raise InputError(f"penalty_factors must have shape ({n_features},), not {factors.shape}")
    if not np.all(np.isfinite(factors) & (factors >= 0)):
        raise InputError("penalty_factors must be finite and not negative")
    return factors


def _by_position(given: Any, n_features: int, names: list) -> Any:
    keys, places = list(given.keys()), {name: at for at, name in enumerate(names)}
    if not places.keys() & set(keys):
        if isinstance(given, Mapping):
            places = places | {at: at for at in range(n_features)}
        elif not names or all(isinstance(key, Integral) for key in keys):
            if keys != list(range(n_features)):
                message = "penalty_factors is taken by position: X has no such column names"
                warnings.warn(message, stacklevel=2)
            return given
    if unknown := [str(key) for key in keys if key not in places]:
        raise InputError(f"penalty_factors names {listed(unknown)}, but X has no such column")
    factors = np.ones(n_features)
    factors[[places[key] for key in keys]] = [value for _, value in given.items()]
    return factors
