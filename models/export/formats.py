"""Writes a model in a format that other tools read."""

from pathlib import Path
from typing import Any, Literal, get_args

from lassoflow.core.errors import InputError, log
from lassoflow.models.export.check import check_export
from lassoflow.models.export.liblinear import write_liblinear
from lassoflow.models.export.onnx import write_onnx
from lassoflow.models.export.spreadsheet import write_weights
from lassoflow.models.model import Model
from lassoflow.models.output import whole_file
from lassoflow.models.standalone.c import c_source
from lassoflow.models.standalone.python import python_source
from lassoflow.models.standalone.sql import sql_query

ExportFormat = Literal["python", "c", "sql", "liblinear", "onnx", "csv"]
STANDALONE = ("python", "c", "sql")


def export_model(
    model: Model, format: ExportFormat, out: str | Path, *, reduced: bool = False, check: Any = None
) -> list[str]:
    """Write a model to the file `out`, for use without lassoflow.

    Parameters
    ----------
    format : "python", "c" or "sql" for the whole model, from a raw row to its score. "liblinear",
        "onnx" or "csv" for the linear part alone.
    reduced : number LIBLINEAR's features as the reduced matrix's columns, as ONNX and CSV do.
    check : rows, as `predict` takes them. A whole model is run on these, and is written only if
        every probability is within 1e-6 of `predict_proba`'s.

    Returns
    -------
    Notes on where the file differs from the model, or how to feed it.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> export_model(load_model("model"), "python", "shop_model.py", check="shop.csv")
    []
    >>> import runpy
    >>> predict = runpy.run_path("shop_model.py")["predict"]
    >>> predict({"colour": "black", "size": 2.0})
    'yes'
    """
    if format not in get_args(ExportFormat):
        raise InputError(f"the format is one of {', '.join(get_args(ExportFormat))}: {format!r}")
    if check is not None and format not in STANDALONE:
        raise InputError(f"only an export as {', '.join(STANDALONE)} can be checked on raw rows")
    is_cut = model.trees and format not in STANDALONE
    notes = ["the file holds the linear model alone, without the trees"] if is_cut else []
    with whole_file(Path(out), check) as file:
        if format in STANDALONE:
            file.write((source := standalone_source(model, format)).encode())
            if check is not None:
                count, difference = check_export(model, format, source, check)
                log.info(f"on {count:,} rows, it differs from predict by at most {difference:.1e}")
        elif format == "liblinear":
            notes += write_liblinear(model, file, reduced=reduced)
        else:
            (write_onnx if format == "onnx" else write_weights)(model, file)
    return notes


def standalone_source(model: Model, format: str) -> str:
    if format == "python":
        return python_source(model.description)
    return (c_source if format == "c" else sql_query)(model.description, model.feature_names)
