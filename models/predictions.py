"""The table of predictions, which the command writes and MLflow serves."""

import csv
import os
import re
import uuid
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from lassoflow.models.model import Model
from lassoflow.solvers.errors import InputError
from lassoflow.solvers.metrics import decide

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def prediction_columns(model: Model, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """`probability` is the positive class's or, with more than two, the predicted class's."""
    columns = {"prediction": model.classes[decide(probabilities, model.threshold)]}
    if len(model.classes) == 2:
        return columns | {"probability": probabilities[:, 1]}
    by_class = {
        f"probability_{label}": probabilities[:, k] for k, label in enumerate(model.classes)
    }
    return columns | {"probability": probabilities.max(axis=1)} | by_class


def empty_prediction_columns(model: Model) -> dict[str, np.ndarray]:
    return prediction_columns(model, np.empty((0, len(model.classes))))


def write_predictions(model: Model, rows: Any, file: TextIO) -> int:
    """Streams CSV, one line for each of `rows` in order, and returns their number."""
    writer = csv.writer(file, lineterminator="\n")
    header = [list(empty_prediction_columns(model))]
    cells = {label: as_spreadsheet_text(str(label)) for label in model.classes.tolist()}
    count = 0
    for probabilities in model.stream_proba(rows):
        # The header waits for the first batch, so that unreadable input prints nothing.
        writer.writerows(header)
        header = []
        labels, *numbers = (c.tolist() for c in prediction_columns(model, probabilities).values())
        writer.writerows(zip(map(cells.get, labels), *numbers, strict=True))
        count += len(labels)
    writer.writerows(header)
    return count


def save_predictions(model: Model, data: str, out: Path) -> int:
    """`write_predictions` to a file, which appears whole or not at all."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; name a file for the predictions")
    if out.exists() and os.path.exists(data) and out.samefile(data):
        raise InputError(f"{out} is the data itself; name another file for the predictions")
    if out.exists() and not out.is_file():  # a pipe or device must not be replaced
        with out.open("w", encoding="utf-8", newline="") as file:
            return write_predictions(model, data, file)
    target = out.resolve()
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            count = write_predictions(model, data, file)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return count


def as_spreadsheet_text(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = len(text) > 1 and text[0] in "=+-@\t\r" and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
