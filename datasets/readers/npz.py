"""A matrix saved by `scipy.sparse.save_npz`, with its labels. Pickles are never loaded."""

import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.lib import format as npy

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import canonical_labels, is_weight, weight_problem
from lassoflow.datasets.readers.layout import LABEL, Layout
from lassoflow.datasets.readers.locations import LABELS_SUFFIX
from lassoflow.datasets.readers.reader import BadRows, Request, Wanted
from lassoflow.datasets.readers.sparse_rows import SparseRows
from lassoflow.datasets.readers.streams import DataFile, check_expansion, decoding
from lassoflow.solvers.rows.csr import LARGEST_VALUE

_LABEL_ARRAYS = ("y", "label", "labels", "target")
_BATCH_ENTRIES = limits.BATCH_BYTES // 8


class _Array:
    """A `.npy` stream, read in pieces, so that a false header cannot exhaust memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        old = npy.read_magic(stream) == (1, 0)
        shape, _, self._dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
            stream
        )
        if self._dtype.hasobject:
            raise ValueError("an array is pickled, and pickles are never loaded; use astype(str)")
        self.size = math.prod(shape)
        self._stream = stream

    def read(self, count: int | None = None) -> np.ndarray:
        size = (self.size if count is None else count) * self._dtype.itemsize
        data = bytearray()
        while len(data) < size:
            if not (block := self._stream.read(min(size - len(data), limits.BATCH_BYTES))):
                raise ValueError("an array ends early")
            data += block
        return np.frombuffer(data, self._dtype).astype(self._dtype.newbyteorder("="), copy=False)


class NpzReader:
    def __init__(self, file: DataFile, request: Request) -> None:
        self._file = file
        config, known = request.config, request.known
        with self._open() as archive:
            arrays = {name.removesuffix(".npy") for name in archive.namelist()}
        if not {"shape", "data"} <= arrays:
            raise InputError(f"{file.name} is not a matrix saved by scipy.sparse.save_npz")
        named = known.label if known else config.label
        label = next((str(name) for name in (named, *_LABEL_ARRAYS) if name in arrays), None)
        if known is None and named is not None and label != named:
            raise InputError(f"{file.name} has no array of labels named {named!r}")
        if known is None and label is None and file.labels_file is None:
            raise InputError(
                f"{file.name} has no labels; save them beside it as "
                f"{os.path.splitext(file.name)[0]}{LABELS_SUFFIX}, or in it as the array y"
            )
        weight = known.weight if known else config.weight
        if known is None and weight is not None and weight not in arrays:
            raise InputError(f"{file.name} has no array of weights named {weight!r}")
        weight = str(weight) if weight in arrays else None
        self.layout = Layout(format="npz", label=label, weight=weight)

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]:
        with self._open() as archive:
            n_rows, width = map(int, _member(archive, "shape").read())
            labels, weights = self._labels(archive, n_rows), self._weights(archive, n_rows)
            start = 0
            for block in _blocks(archive, n_rows, width):
                part = slice(start, start + block.shape[0])
                rows = SparseRows(
                    pa.nulls(block.shape[0], pa.string()) if labels is None else labels[part],
                    block.indptr,
                    block.indices.astype(np.uint64),
                    block.data,
                    np.ones(block.shape[0], bool),
                    None if weights is None else weights[part],
                )
                problems = _problems(rows) | bad_rows.screen(pa.table({LABEL: rows.labels}))
                for row, cause in sorted(problems.items()):
                    bad_rows.reject(self._file.name, start + row + 1, cause, "", unit="row")
                    rows.usable[row] = False
                yield rows.to_batch()
                start = part.stop

    def _labels(self, archive: zipfile.ZipFile, n_rows: int) -> pa.Array | None:
        if self.layout.label is not None:
            labels = _member(archive, self.layout.label).read()
        elif self._file.labels_file is not None:
            with self._file.labels_file.open() as stream:
                labels = _Array(stream).read()
        else:
            return None
        if len(labels) != n_rows:
            raise InputError(f"{self._file.name} has {n_rows:,} rows but {len(labels):,} labels")
        return canonical_labels(pa.array(labels))

    def _weights(self, archive: zipfile.ZipFile, n_rows: int) -> np.ndarray | None:
        if self.layout.weight is None:
            return None
        weights = _member(archive, self.layout.weight).read().astype(np.float64)
        if len(weights) != n_rows:
            raise InputError(f"{self._file.name} has {n_rows:,} rows but {len(weights):,} weights")
        return weights

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        with (
            self._file.open_seekable() as stream,
            decoding(self._file.name, "is not a usable sparse matrix"),
            zipfile.ZipFile(stream) as archive,
        ):
            expanded = sum(member.file_size for member in archive.infolist())
            check_expansion(self._file.name, expanded, self._file.stored_bytes)
            yield archive


def _member(archive: zipfile.ZipFile, name: str) -> _Array:
    return _Array(archive.open(f"{name}.npy"))


def _blocks(archive: zipfile.ZipFile, n_rows: int, width: int) -> Iterator[sp.csr_matrix]:
    """CSR streams from the archive; other layouts must be loaded whole to be turned into rows."""
    stated = "format.npy" in archive.namelist()
    layout = _member(archive, "format").read().astype(str)[0] if stated else "csr"
    whole = None if layout == "csr" else _load_as_rows(archive, layout, (n_rows, width))
    indptr = _pointers(archive, n_rows) if whole is None else whole.indptr
    if whole is None:
        indices, data = _member(archive, "indices"), _member(archive, "data")
    start = 0
    while start < n_rows:
        fitting = int(np.searchsorted(indptr, int(indptr[start]) + _BATCH_ENTRIES, "right")) - 1
        stop = min(max(fitting, start + 1), start + limits.BATCH_ROWS)
        if whole is None:
            pointers = indptr[start : stop + 1] - indptr[start]
            arrays = _real(data.read(pointers[-1])), _whole(indices.read(pointers[-1])), pointers
            block = sp.csr_matrix(arrays, (stop - start, width))
            block.check_format()
        else:
            block = whole[start:stop]
        block.sum_duplicates()
        yield block
        start = stop


def _load_as_rows(archive: zipfile.ZipFile, layout: str, shape: tuple[int, int]) -> sp.csr_matrix:
    def read(name: str) -> np.ndarray:
        return _whole(_member(archive, name).read())

    data = _real(_member(archive, "data").read())
    if shape[0] > max(len(data), 10**8):  # row pointers would be allocated on the shape's word
        raise ValueError(f"it claims {shape[0]:,} rows, nearly all empty; save it as CSR")
    if layout == "csc":
        matrix = sp.csc_matrix((data, read("indices"), _pointers(archive, shape[1])), shape)
        matrix.check_format()
        return matrix.tocsr()
    if layout == "coo":
        joined = "coords.npy" in archive.namelist()
        rows, columns = read("coords").reshape(2, -1) if joined else (read("row"), read("col"))
        return sp.coo_matrix((data, (rows, columns)), shape).tocsr()
    raise ValueError(f"its layout is {layout}; save it as CSR")


def _pointers(archive: zipfile.ZipFile, count: int) -> np.ndarray:
    """The checked `indptr`. SciPy accepts one that ends at 0 or wraps around, and then crashes."""
    indptr = _whole(_member(archive, "indptr").read()).astype(np.int64)
    if len(indptr) != count + 1 or indptr[0] or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("its indptr does not rise from 0, or does not match its shape")
    return indptr


def _whole(indices: np.ndarray) -> np.ndarray:
    if indices.dtype.kind == "f" and (indices != np.floor(indices)).any():
        raise ValueError("its indices are not whole numbers")
    return indices


def _real(data: np.ndarray) -> np.ndarray:
    if data.dtype.kind not in "biuf":
        raise ValueError(f"its values are {data.dtype}, not real numbers")
    return data.astype(np.float64)


def _problems(rows: SparseRows) -> dict[int, str]:
    problems = {}
    for at in np.flatnonzero(~(np.abs(rows.values) <= LARGEST_VALUE)):
        row = int(np.searchsorted(rows.indptr, at, "right")) - 1
        problems[row] = (
            f"column {rows.ids[at]} holds {rows.values[at]}; "
            f"values must be finite and within ±{LARGEST_VALUE:g}"
        )
    if rows.weights is not None:
        for at in np.flatnonzero(~is_weight(rows.weights)):
            problems[int(at)] = weight_problem(rows.weights[at])
    return problems
