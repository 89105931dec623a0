"""Loads svmlight text whole, as a SciPy matrix."""

from os import PathLike, fspath

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.lines import TextFile
from lassoflow.datasets.readers.reader import BadRows, NoRows, Request
from lassoflow.datasets.readers.svmlight import SvmlightReader
from lassoflow.datasets.source import open_data


def read_svmlight(
    path: str | PathLike[str], *, zero_based: bool | None = None, n_features: int | None = None
) -> tuple[sp.csr_matrix, np.ndarray]:
    r"""Load svmlight text as a float64 CSR matrix and its labels.

    Parameters
    ----------
    path : a file, folder, glob or fsspec URL, compressed or not.
    zero_based : whether id 0 is the first column. By default it is if any row uses id 0.
    n_features : the width; ids beyond it are ignored. By default, up to the largest id.
        Give both of these to read a test file as its training file was read.

    Returns
    -------
    X, y : `y` is float64 when every label is a number, and strings otherwise.

    Examples
    --------
    >>> with open("rows.svm", "w") as file:
    ...     print("+1 1:0.5 3:2", "-1 2:1", sep="\n", file=file)
    >>> X, y = read_svmlight("rows.svm")
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 1.0, 0.0]], [1.0, -1.0])
    """
    with open_data(DataConfig(path=fspath(path), format="svmlight")) as data:
        name, request = data.name(), Request(data.config)
        readers = (SvmlightReader(TextFile(file, request), request) for file in data.files()[0])
        parts = [rows for reader in readers for rows in reader.rows(BadRows(data.config))]
    indptr = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
    if len(indptr) == 1:
        raise NoRows(f"{name} has no rows")
    columns, width = _as_columns(name, [part.ids for part in parts], zero_based)
    shape = (len(indptr) - 1, max(width, n_features or 1))
    X = sp.csr_matrix((np.concatenate([part.values for part in parts]), columns, indptr), shape)
    if n_features is not None:
        X.resize(shape[0], n_features)
    return X, _label_array(pa.concat_arrays([part.labels for part in parts]))


def _as_columns(
    name: str, ids: list[np.ndarray], zero_based: bool | None
) -> tuple[np.ndarray, int]:
    largest = max(int(part.max(initial=0)) for part in ids)
    uses_zero = any(part.min(initial=1) == 0 for part in ids)
    if uses_zero and zero_based is False:
        raise InputError(f"{name} uses feature id 0, so it is not one-based")
    if largest >= 2**63 - 1:
        raise InputError(
            f"{name} uses feature id {largest}, and a SciPy matrix ends at 2^63 - 2; "
            "`lassoflow train` maps such ids to compact columns"
        )
    base = 0 if uses_zero or zero_based else 1
    columns = np.concatenate(ids, dtype=np.int32 if largest < 2**31 else np.int64, casting="unsafe")
    np.subtract(columns, base, out=columns)
    return columns, largest + 1 - base


def _label_array(labels: pa.Array) -> np.ndarray:
    try:
        return labels.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return np.array(labels.to_pylist())
