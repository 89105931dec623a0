"""Writes raw rows as the matrix of a model's selected features, with their labels."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.readers.formats import SUFFIXES
from lassoflow.datasets.readers.layout import WEIGHT
from lassoflow.datasets.source import Data
from lassoflow.models.export.liblinear import integer_labels
from lassoflow.models.model import Model
from lassoflow.models.output import check_output, distinct, whole_file
from lassoflow.models.tables import write_parquet

# Past this, a column for each feature makes Parquet slow to write and its footer huge.
MOST_PARQUET_COLUMNS = 5000
_CELLS_A_ROW_GROUP = 2**25


class _Part(NamedTuple):
    features: sp.csr_matrix
    codes: np.ndarray  # -1 where a row has no label
    weights: np.ndarray | None


_Writer = Callable[[Model, Iterable[_Part], BinaryIO], list[str]]


def check_matrix_path(out: Path, source: Data | None = None) -> None:
    check_output(out, source)
    if SUFFIXES.get(out.suffix.lower()) not in _WRITERS:
        raise InputError(f"{out}: the file's ending sets the format, so use .parquet, .npz or .svm")


def save_matrix(model: Model, data: Data, out: Path) -> tuple[int, list[str]]:
    """One row for each row of `data`, in order. Returns their number, and notes on the file."""
    check_matrix_path(out, data)
    sizes = []

    def part_of(cells: Cells) -> _Part:
        sizes.append(cells.n_rows)
        batch, features = cells.batch, model.featurizer.transform(cells)
        features.sort_indices()
        weights = batch[WEIGHT].to_numpy() if WEIGHT in batch.column_names else None
        return _Part(features, model.target.encode(batch), weights)

    with whole_file(out) as file:
        write = _WRITERS[SUFFIXES[out.suffix.lower()]]
        notes = write(model, model.map_batches(part_of, data.config, every_file=False), file)
    return sum(sizes), notes


def _write_svmlight(model: Model, parts: Iterable[_Part], file: BinaryIO) -> list[str]:
    """Write svmlight rows whose ids count from 1, as in the LIBLINEAR export."""
    labels, notes = integer_labels(model)
    unlabelled, weighted = 0, False
    for features, codes, weights in parts:
        unlabelled += int(np.count_nonzero(codes < 0))
        weighted |= weights is not None
        ids, values = (pa.array(a).cast(pa.string()) for a in (features.indices + 1, features.data))
        pairs = pa.ListArray.from_arrays(
            features.indptr, pc.binary_join_element_wise(ids, values, ":")
        )
        lines = zip(
            np.array([*labels, 0])[codes], pc.binary_join(pairs, " ").to_pylist(), strict=True
        )
        file.write("".join(f"{label} {row}".rstrip() + "\n" for label, row in lines).encode())
    if unlabelled:
        notes.append(f"svmlight needs a label on every row, so {unlabelled:,} without one got 0")
    return notes + ["svmlight has no place for the rows' weights"] * weighted


def _write_npz(model: Model, parts: Iterable[_Part], file: BinaryIO) -> list[str]:
    """What `scipy.sparse.save_npz` writes, and more arrays beside it."""
    features, by_part, weights = zip(*parts, strict=True)
    matrix, codes = sp.vstack(features, format="csr"), np.concatenate(by_part)
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    arrays |= {"format": b"csr", "feature_names": np.array(model.feature_names, str)}
    if (codes >= 0).all():
        arrays["y"] = model.classes[codes]
    elif (codes >= 0).any():
        arrays["y"] = np.array([*model.target.classes, ""])[codes]
    if all(part is not None for part in weights):
        arrays["sample_weight"] = np.concatenate(weights)
    np.savez_compressed(file, **arrays)
    return []


def _write_parquet(model: Model, parts: Iterable[_Part], file: BinaryIO) -> list[str]:
    names, dense = model.feature_names, model.nnz <= MOST_PARQUET_COLUMNS
    tables = (table for part in parts for table in _tables(model, names, part, dense))
    write_parquet(tables, file, {"feature_names": json.dumps(names)})
    note = f"with over {MOST_PARQUET_COLUMNS:,} features, a row holds lists of indices and values"
    return [] if dense else [note]


def _tables(model: Model, names: list[str], part: _Part, dense: bool) -> Iterator[pa.Table]:
    layout, n_rows = model.origin.layout, len(part.codes)
    labels = pa.array(model.classes).take(pa.array(part.codes, mask=part.codes < 0))
    beside = {layout.label or "label": labels}
    if part.weights is not None:
        beside[layout.weight or "weight"] = pa.array(part.weights)
    step = _CELLS_A_ROW_GROUP // max(model.nnz, 1) if dense else n_rows
    for start in range(0, n_rows, step):
        rows = part.features[start : start + step]
        if dense:
            columns = list(rows.toarray(order="F").T)
        else:
            columns = [pa.ListArray.from_arrays(rows.indptr, a) for a in (rows.indices, rows.data)]
        yield pa.table(
            [*(column.slice(start, step) for column in beside.values()), *columns],
            distinct([*beside, *(names if dense else ["indices", "values"])]),
        )


_WRITERS: dict[str, _Writer] = {
    "parquet": _write_parquet,
    "npz": _write_npz,
    "svmlight": _write_svmlight,
}
