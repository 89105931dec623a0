"""Writes a model in a format that other tools read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from lassoflow.core.errors import InputError, log
from lassoflow.models.export.check import check_export
from lassoflow.models.export.liblinear import write_liblinear
from lassoflow.models.export.onnx import write_onnx
from lassoflow.models.export.scorecard import write_scorecard
from lassoflow.models.export.spreadsheet import write_weights
from lassoflow.models.export.sql_check import check_query
from lassoflow.models.load import as_model
from lassoflow.models.model import Model
from lassoflow.models.output import whole_file
from lassoflow.models.standalone.c import c_source
from lassoflow.models.standalone.python import python_source
from lassoflow.models.standalone.sql import sql_query
from lassoflow.models.standalone.sql_syntax import Dialect

ExportFormat = Literal["python", "c", "sql", "scorecard", "liblinear", "onnx", "csv"]
STANDALONE = ("python", "c", "sql")


def export_model(
    model: Any,
    format: ExportFormat,
    out: str | Path,
    *,
    reduced: bool = False,
    check: Any = None,
    dialect: Dialect | None = None,
    scale: Sequence[float] | str | None = None,
    favour: Any = None,
) -> list[str]:
    """Write a model to the file `out`, for use without lassoflow.

    Parameters
    ----------
    model : a `Model`, a fitted table estimator or a folder.
    format : "python", "c" or "sql" for the whole model, from a raw row to its score. "liblinear",
        "onnx" or "csv" for the linear part alone. "scorecard" for an additive model's points.
    reduced : number LIBLINEAR's features as the reduced matrix's columns, as ONNX and CSV do.
    check : rows, as `predict` takes them. A whole model is run on these, and is written only if
        every probability is within 1e-6 of `predict_proba`'s, or every number is within 1e-6 of
        `predict`'s in proportion to its size.
    dialect : "sqlite", "duckdb" or "postgres" for a query that is written for that engine, and
        checked on it. By default the query runs on all three, and is checked on those at hand.
    scale : for a scorecard, some points, the odds that have them, and the points that double the
        odds. The default is (600, 50, 20). For a number, a prediction takes the odds' place.
    favour : the class that a scorecard's points make likelier. The default is the commoner one.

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
    model = as_model(model)
    if format not in get_args(ExportFormat):
        raise InputError(
            f"the format must be one of {', '.join(get_args(ExportFormat))}, not {format!r}"
        )
    if check is not None and format not in STANDALONE:
        raise InputError(f"only an export as {', '.join(STANDALONE)} can be checked on raw rows")
    if dialect not in (None, *get_args(Dialect)):
        raise InputError(
            f"the dialect must be one of {', '.join(get_args(Dialect))}, not {dialect!r}"
        )
    if dialect and format != "sql":
        raise InputError(f"a dialect applies only to the format sql, not to {format}")
    if format != "scorecard" and (scale is not None or favour is not None):
        raise InputError(
            f"a scale or a favoured class applies only to a scorecard, not to {format}"
        )
    is_cut = model.trees and format not in STANDALONE
    notes = ["the file holds the linear model alone, without the trees"] if is_cut else []
    with whole_file(Path(out), check) as file:
        if format in STANDALONE:
            file.write((source := standalone_source(model, format, dialect)).encode())
            notes += [] if check is None else _check(model, format, dialect, source, check)
        elif format == "scorecard":
            notes += write_scorecard(model, file, scale, favour)
        elif format == "liblinear":
            notes += write_liblinear(model, file, reduced=reduced)
        else:
            (write_onnx if format == "onnx" else write_weights)(model, file)
            if format == "csv" and model.exposure:
                notes.append(f"the weights are for one unit of the exposure, {model.exposure!r}")
    return notes


def _check(model: Model, format: str, dialect: Dialect | None, source: str, rows: Any) -> list[str]:
    if format == "sql":
        count, difference, engines, notes = check_query(model, source, rows, dialect)
        where = f" in {', '.join(engines)}"
    else:
        (count, difference), notes, where = check_export(model, format, source, rows), [], ""
    most = f"{difference:.1e}" + ("" if model.target.classes else " of a prediction's size")
    log.info(f"on {count:,} rows{where}, the export differs from predict by at most {most}")
    return notes


def standalone_source(model: Model, format: str, dialect: Dialect | None = None) -> str:
    if format == "python":
        return python_source(model.description)
    if format == "c":
        return c_source(model.description)
    return sql_query(model.description, dialect)
