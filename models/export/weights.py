"""Writes a model's linear part in a format that other tools read."""

from pathlib import Path
from typing import BinaryIO, Literal, get_args

from lassoflow.core.errors import InputError
from lassoflow.models.export.liblinear import write_liblinear
from lassoflow.models.export.onnx import write_onnx
from lassoflow.models.model import Model
from lassoflow.models.output import as_spreadsheet_text, as_text, csv_writer, whole_file

ExportFormat = Literal["liblinear", "onnx", "csv"]
INTERCEPT = "(intercept)"


def export_model(
    model: Model, format: ExportFormat, out: str | Path, *, reduced: bool = False
) -> list[str]:
    """Write a model's linear part to the file `out`, for other tools.

    Parameters
    ----------
    format : "liblinear", "onnx" or "csv".
    reduced : number LIBLINEAR's features as the reduced matrix's columns, as ONNX and CSV do.

    Returns
    -------
    Notes on where the file differs from the model, or how to feed it.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> export_model(load_model("model"), "csv", "weights.csv")
    []
    >>> Path("weights.csv").read_text().splitlines()[0]
    '"feature","weight"'
    """
    if format not in get_args(ExportFormat):
        raise InputError(f"the format is one of {', '.join(get_args(ExportFormat))}: {format!r}")
    notes = ["the file holds the linear model alone, without the trees"] if model.trees else []
    with whole_file(Path(out)) as file:
        if format == "liblinear":
            notes += write_liblinear(model, file, reduced=reduced)
        elif format == "onnx":
            write_onnx(model, file)
        else:
            _write_csv(model, file)
    return notes


def _write_csv(model: Model, file: BinaryIO) -> None:
    """A line for each feature in the reduced matrix's order, and then the intercept."""
    by_class = [as_spreadsheet_text(f"weight_{label}") for label in model.origin.label_rule.classes]
    with as_text(file) as text:
        writer = csv_writer(text, quote_text=True)
        writer.writerow(["feature", *(by_class if len(model.weights) > 1 else ["weight"])])
        for name, weights in zip(model.feature_names, model.weights.T.tolist(), strict=True):
            writer.writerow([as_spreadsheet_text(name), *weights])
        writer.writerow([INTERCEPT, *model.intercepts.tolist()])
