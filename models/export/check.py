"""Runs a Python or C export on real rows, and compares it with the model."""

import ctypes
import os
import runpy
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.models.model import Model
from lassoflow.models.records import Record, typed_rows
from lassoflow.models.standalone.runtime import as_text, cell, sparse_terms

TOLERANCE = 1e-6
_NULL, _NUMBER, _INTEGER, _TEXT, _LIST = range(5)

# From typed rows to each one's probabilities or expected value: NaN where the export refuses it.
Runner = Callable[[Sequence[Record]], np.ndarray]


def check_export(model: Model, format: str, source: str, rows: Any) -> tuple[int, float]:
    """The number of rows and the largest difference. One beyond `TOLERANCE` is an InputError."""
    count, largest = 0, 0.0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run = RUNNERS[format](model, source, Path(scratch))

        def compared(cells: Cells) -> np.ndarray:
            rows = typed_rows(cells.batch, model.featurizer, model.origin.layout, model.exposure)
            if not model.target.classes:
                return relative_errors(model, cells, run(rows).ravel())
            return np.abs(run(rows) - model.batch_predictions(cells)).max(axis=1)

        for differences in model.map_batches(compared, rows):
            require_equal(differences, count)
            count, largest = count + len(differences), max(largest, differences.max(initial=0))
    return count, largest


def relative_errors(model: Model, cells: Cells, found: np.ndarray) -> np.ndarray:
    """How far each number is from `predict`'s, as a share of that prediction's size."""
    target, rates = model.target, model.batch_predictions(cells)
    # Without a logarithm, terms may cancel to nearly 0, so no size is below the labels' spread.
    least = target.units.margin if target.loss.link == "identity" else 0
    expected, sizes = (
        target.columns(own, model.threshold, cells)["prediction"]
        for own in (rates, np.maximum(np.abs(rates), least))
    )
    return np.abs(found - expected) / sizes


def require_equal(
    differences: np.ndarray, rows_before: int, where: str = "", advice: str = ""
) -> None:
    """A difference is NaN where the export refuses the row."""
    for row in np.flatnonzero(~(differences <= TOLERANCE))[:1]:
        gap = f"differs from predict by {differences[row]:.2g} on"
        problem = "refuses" if np.isnan(differences[row]) else gap
        raise InputError(
            f"{where}the export {problem} row {rows_before + row + 1:,}; nothing is written{advice}"
        )


def python_runner(model: Model, source: str, folder: Path) -> Runner:
    (file := folder / "model.py").write_text(source, encoding="utf-8")
    predict = runpy.run_path(str(file))["predict_proba" if model.target.classes else "predict"]

    def scored(row: Record) -> np.ndarray:
        try:
            return np.atleast_1d(predict(row))
        except ValueError:
            return np.full(len(model.classes) or 1, np.nan)

    return lambda rows: np.array([*map(scored, rows)])


class Cell(ctypes.Structure):
    """The C export's `lassoflow_cell`."""


Cell._fields_ = [
    ("type", ctypes.c_int),
    ("number", ctypes.c_double),
    ("integer", ctypes.c_int64),
    ("text", ctypes.c_char_p),
    ("size", ctypes.c_size_t),
    ("items", ctypes.POINTER(Cell)),
    ("labels", ctypes.POINTER(Cell)),
]


def c_runner(model: Model, source: str, folder: Path) -> Runner:
    """Compile the export with the program that CC names, or else cc, and give its runner."""
    (folder / "model.c").write_text(source, encoding="ascii")
    command = shlex.split(os.environ.get("CC", "cc"))
    command += ["-std=c99", "-O1", "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"]
    try:
        subprocess.run(command, cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"checking C needs a compiler; set CC to one ({error})") from None
    library, layout = ctypes.CDLL(str(folder / "model.so")), model.origin.layout
    name = "lassoflow_predict_proba" if model.target.classes else "lassoflow_predict_value"
    predict = library[name + "_sparse" * layout.is_sparse]

    def scored(row: Record) -> list[float]:
        out = (ctypes.c_double * (len(model.classes) or 1))()
        if not layout.is_sparse:
            return _unless(predict(c_row(model, row), out), out)
        terms = sparse_terms(row, layout.format)
        ids = (ctypes.c_uint64 * len(terms))(*(key for key, _ in terms))
        values = (ctypes.c_double * len(terms))(*(value for _, value in terms))
        count = ctypes.c_size_t(len(terms))
        return _unless(predict(ids, values, count, out), out)

    return lambda rows: np.array([*map(scored, rows)])


def _unless(status: int, results: Any) -> list[float]:
    return [np.nan if status else value for value in results]


def c_row(model: Model, row: Record) -> Any:
    """The array of cells that the C export takes."""
    cells = []
    for name, kind in model.inputs.kinds.items():
        if isinstance(value := cell(row, name), dict) and kind == "tags":
            value = [f"{label}:{item}" for label, item in value.items()]
        cells.append(value)
    return _cells(cells)


def _cells(values: Sequence[Any]) -> Any:
    return (Cell * len(values))(*map(_cell, values))


def _cell(value: Any) -> Cell:
    if isinstance(value, dict):
        items, labels = _cells([*value.values()]), _cells([*value])
        return Cell(_LIST, size=len(value), items=items, labels=labels)
    if isinstance(value, list):
        return Cell(_LIST, size=len(value), items=_cells(value))
    if isinstance(value, float):
        return Cell(_NUMBER, number=value)
    if type(value) is int and abs(value) < 2**63:
        return Cell(_INTEGER, integer=value)
    data = value if isinstance(value, bytes) else as_text(value).encode()
    return Cell(_NULL if value is None else _TEXT, text=data, size=len(data))


RUNNERS = {"python": python_runner, "c": c_runner}
