"""Writes raw rows as the matrix of a model's selected features, with labels and exposures."""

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
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.models.export.liblinear import integer_labels
from lassoflow.models.model import Model
from lassoflow.models.output import check_output, distinct, whole_file
from lassoflow.models.tables import write_parquet

# Past this, a column for each feature makes Parquet slow to write and its footer huge.
MOST_PARQUET_COLUMNS = 5000
_CELLS_A_ROW_GROUP = 2**25


class _Part(NamedTuple):
    features: sp.csr_matrix
    labels: np.ma.MaskedArray  # class codes or numbers, masked where a row has none
    exposures: np.ndarray | None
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
        return _Part(features, *_responses(model, cells), weights)

    with whole_file(out) as file:
        write = _WRITERS[SUFFIXES[out.suffix.lower()]]
        parts = model.map_batches(part_of, data.config, every_file=False, uses_exposure=True)
        notes = write(model, parts, file)
    return sum(sizes), notes


def _responses(model: Model, cells: Cells) -> tuple[np.ma.MaskedArray, np.ndarray | None]:
    """The rows' labels, and their exposures as in scoring."""
    if not isinstance(target := model.target, NumberTarget):
        return np.ma.masked_less(target.encode(cells), 0), None
    values = target.model_copy(update={"exposure": None}).encode(cells)["value"]
    return np.ma.masked_invalid(values), target.exposures(cells) if target.exposure else None


def _write_svmlight(model: Model, parts: Iterable[_Part], file: BinaryIO) -> list[str]:
    """Write svmlight rows whose ids count from 1, as in the LIBLINEAR export."""
    integers, notes = integer_labels(model)
    unlabelled, weighted = 0, False
    for features, labels, _, weights in parts:
        unlabelled += int(np.ma.count_masked(labels))
        written = np.array([*integers, 0])[labels.filled(-1)] if integers else labels.filled(0)
        weighted |= weights is not None
        ids, values = (pa.array(a).cast(pa.string()) for a in (features.indices + 1, features.data))
        pairs = pa.ListArray.from_arrays(
            features.indptr, pc.binary_join_element_wise(ids, values, ":")
        )
        lines = zip(written, pc.binary_join(pairs, " ").to_pylist(), strict=True)
        file.write("".join(f"{label} {row}".rstrip() + "\n" for label, row in lines).encode())
    if unlabelled:
        notes.append(f"svmlight needs a label on every row, so {unlabelled:,} without one got 0")
    notes += ["svmlight has no place for the rows' exposures"] * bool(model.exposure)
    return notes + ["svmlight has no place for the rows' weights"] * weighted


def _write_npz(model: Model, parts: Iterable[_Part], file: BinaryIO) -> list[str]:
    """What `scipy.sparse.save_npz` writes, and more arrays beside it."""
    features, by_part, exposures, weights = zip(*parts, strict=True)
    matrix, labels = sp.vstack(features, format="csr"), np.ma.concatenate(by_part)
    arrays = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    arrays |= {"format": b"csr", "feature_names": np.array(model.feature_names, str)}
    if labels.count() and not model.target.classes:
        arrays["y"] = labels.filled(np.nan)
    elif labels.count() == len(labels):
        arrays["y"] = model.classes[labels.data]
    elif labels.count():
        arrays["y"] = np.array([*model.target.classes, ""])[labels.filled(-1)]
    if model.exposure:
        arrays["exposure"] = np.concatenate(exposures)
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
    layout, n_rows, labels = model.origin.layout, len(part.labels), pa.array(part.labels)
    labels = pa.array(model.classes).take(labels) if model.target.classes else labels
    beside = {layout.label or "label": labels}
    if model.exposure:
        beside[model.exposure] = pa.array(part.exposures)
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
