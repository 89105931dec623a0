"""The entry point: its commands, and how their errors reach the user."""

import gc
import io
import logging
import os
import signal
import sys
from typing import Annotated, Any

import typer

from lassoflow.cli import cache, deployment, models, registry, training
from lassoflow.cli.terminal import show_error, showing_progress
from lassoflow.core.errors import InputError
from lassoflow.core.room import complaint, lack_of_room

BAD_INPUT, FAILURE = 2, 1
OBJECTS_BETWEEN_COLLECTIONS = 500_000
ENVIRONMENT_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # XGBoost's threads otherwise spin long while they wait, which crawls on a busy machine. A few
    # microseconds of it spare them most of their waking.
    "OMP_WAIT_POLICY": "passive",
    "GOMP_SPINCOUNT": "300",
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(training.train, training.select, training.backtest, training.update, training.inspect),
    *(models.show, models.predict, models.evaluate, models.transform, models.export),
    *(registry.champion, registry.history, registry.promote, registry.rollback),
    *(deployment.up, deployment.deploy, cache.cache),
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"lassoflow {version('lassoflow')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Turn very wide sparse data into a small, accurate model."""


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with showing_progress():
            try:
                app(arguments, prog_name="lassoflow")
            finally:
                _flush_results()
    except SystemExit as ending:
        return int(ending.code or 0)
    except InputError as error:
        show_error(str(error))
        return BAD_INPUT
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        is_full = error.errno and lack_of_room(error)
        show_error(f"{place}{complaint(error) if is_full else error.strerror or error}")
        return FAILURE
    except MemoryError:
        show_error("out of memory: lower compute.memory_budget, or give the process more memory")
        return FAILURE
    except Exception as error:
        if not lack_of_room(error):
            raise
        show_error(complaint(error))
        return FAILURE
    return 0


def _flush_results() -> None:
    """Flush standard output while a full disk can still be reported in one line."""
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()  # or Python would try again as it exits
        raise


def main() -> None:
    """Run the command line, and exit with its status."""
    for name, value in ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' labels must survive any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # MLflow logs a database's error with its traceback, and then raises it. Logging's handlers,
    # Prefect's among them, print a traceback for each line that they cannot store.
    logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)
    logging.raiseExceptions = False
    signal.signal(signal.SIGTERM, _unwind)
    # The libraries make millions of lasting objects, which each collection would search again.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def _unwind(number: int, _frame: Any) -> None:
    """Exit by an exception, so that the run is marked as killed and its files are cleaned up."""
    sys.exit(128 + number)
