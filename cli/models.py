"""The commands that use a saved model: show, predict, evaluate, transform and export."""

import json
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from lassoflow import configs, flows, models
from lassoflow.cli.imports import scoring_lightly
from lassoflow.cli.options import AsJson, DataPath, Overrides
from lassoflow.cli.terminal import show_json, show_result
from lassoflow.core.errors import counted, log, printable

if TYPE_CHECKING:
    from lassoflow.configs import Config
    from lassoflow.datasets.source import Data
    from lassoflow.models import Model

ModelSource = Annotated[str, Argument(metavar="MODEL", help="A model's folder or MLflow URI.")]
TableFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="A .csv, .parquet or .jsonl file. Default: standard output."),
]
Explain = Annotated[
    int | None, Option(metavar="N", help="Add the N reasons that move each row's score most.")
]
Adverse = Annotated[
    bool,
    Option("--adverse", help="Give only reasons that raise the score, toward the positive class."),
]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy this column to the output. Repeatable.")
]
MatrixFile = Annotated[Path, Option(metavar="FILE", help="A .parquet, .npz or .svm file to write.")]
ExportAs = Annotated[
    Literal["python", "c", "sql", "scorecard", "liblinear", "onnx", "csv"],
    Option(
        metavar="NAME",
        help="python, c, sql or scorecard for the whole model; "
        "liblinear, onnx or csv for its weights.",
    ),
]
Check = Annotated[
    str | None, Option(metavar="DATA", help="Check that the export scores these rows the same.")
]
SqlDialect = Annotated[
    Literal["sqlite", "duckdb", "postgres"] | None,
    Option(metavar="NAME", help="For sql: target only sqlite, duckdb or postgres."),
]
Scale = Annotated[
    str | None,
    Option(metavar="POINTS,ODDS,DOUBLE", help="For scorecard: the scale. Default: 600,50,20."),
]
Favour = Annotated[
    str | None,
    Option(metavar="LABEL", help="For scorecard: the class of high scores. Default: the commoner."),
]
ExportFile = Annotated[Path, Option(metavar="FILE", help="The file to write.")]
Reduced = Annotated[
    bool,
    Option("--reduced", help="For liblinear: number features as transform does, not by their ids."),
]


def show(model: ModelSource, as_json: AsJson = False) -> None:
    """Show what a model does, column by column."""
    with scoring_lightly(model):
        from lassoflow.cli.showing import show_account

        account = models.load_model(model).account
        if as_json:
            show_json(json.loads(account.model_dump_json()))  # in which an open end is null
        else:
            show_account(account)


def predict(
    model: ModelSource,
    data: DataPath,
    out: TableFile = None,
    explain: Explain = None,
    overrides: Overrides = None,
    keep: Keep = None,
    adverse: Adverse = False,
) -> None:
    """Write a prediction for each row and, for classes, its probability."""
    with scoring_lightly(model, data):
        from lassoflow.models.output import as_spreadsheet_text
        from lassoflow.models.predictions import prediction_tables, save_predictions
        from lassoflow.models.tables import write_csv

        loaded = models.load_model(model)
        if adverse and explain and (positive := loaded.target.positive):
            log.info(
                f"adverse reasons are those that make {positive!r}, the positive class, likelier"
            )
        with _opened(data, overrides) as opened:
            if out is None:
                escape = printable if sys.stdout.isatty() else as_spreadsheet_text
                tables = prediction_tables(
                    loaded, opened.config, explain, keep or [], adverse=adverse
                )
                write_csv(tables, sys.stdout, escape)
            else:
                count = save_predictions(
                    loaded, opened, out, explain=explain, keep=keep or [], adverse=adverse
                )
                log.info(f"wrote {counted(count, 'prediction')} to {out}")


def evaluate(
    model: ModelSource, data: DataPath, as_json: AsJson = False, overrides: Overrides = None
) -> None:
    """Measure a model on labelled rows. The metrics are also logged to MLflow."""
    config = _config(data, overrides, "tracking", "choice")
    show_result(flows.pipeline.evaluate_saved(config, model), as_json)


def transform(
    model: ModelSource, data: DataPath, out: MatrixFile, overrides: Overrides = None
) -> None:
    """Turn rows into a matrix of a selector's or model's features."""
    with scoring_lightly(model, data), _opened(data, overrides) as opened:
        write_matrix(models.load_model(model), opened, out)


def export(
    model: ModelSource,
    format: ExportAs,
    out: ExportFile,
    reduced: Reduced = False,
    check: Check = None,
    overrides: Overrides = None,
    dialect: SqlDialect = None,
    scale: Scale = None,
    favour: Favour = None,
) -> None:
    """Write a model as standalone code, a scorecard, or a file of weights."""
    with scoring_lightly(model, check):
        from lassoflow.models.export.formats import STANDALONE
        from lassoflow.models.output import check_output

        loaded = models.load_model(model)
        with _opened(check, overrides) if check else nullcontext() as opened:
            check_output(out, opened)
            rows = opened and opened.config
            notes = models.export_model(
                loaded,
                format,
                out,
                reduced=reduced,
                check=rows,
                dialect=dialect,
                scale=scale,
                favour=favour,
            )
            for note in notes:
                log.warning(note)
        what = f"the whole {loaded.kind} model" if format in STANDALONE else "the weights"
        what = "the scorecard" if format == "scorecard" else what
        log.info(f"wrote {what} ({counted(loaded.nnz, 'feature')}) to {out}")


def write_matrix(model: "Model", data: "Data", out: Path) -> None:
    from lassoflow.models.export.matrix import save_matrix

    n_rows, notes = save_matrix(model, data, out)
    for note in notes:
        log.warning(note)
    log.info(f"wrote {counted(n_rows, 'row')} of {counted(model.nnz, 'feature')} to {out}")


def _opened(path: str, overrides: list[str] | None) -> AbstractContextManager["Data"]:
    from lassoflow.datasets.source import open_data

    if not overrides:  # the other sections of the settings are slow to load
        return open_data(configs.DataConfig(path=path))
    return open_data(_config(path, overrides).data.for_scoring())


def _config(path: str, overrides: list[str] | None, *used: str) -> "Config":
    """The settings, with a warning for each that is neither for reading nor in a `used` section."""
    from lassoflow.configs.load import ignored_settings

    config = configs.load_config(None, path, None, overrides)
    reading = config.data.for_scoring()
    unread = config.data.model_copy(update=dict.fromkeys(reading.model_fields_set))
    others = {name: getattr(configs.Config(), name) for name in used} | {"data": unread}
    reason = "a saved model takes only the data settings that say how to read a file"
    for warning in ignored_settings(config.model_copy(update=others), reason, "*"):
        log.warning(warning)
    return config
