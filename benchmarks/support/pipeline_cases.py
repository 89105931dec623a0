"""The data sets on which the whole pipeline is compared with its peers."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.support.places import PUBLIC
from lassoflow.cli.main import ENVIRONMENT_DEFAULTS
from lassoflow.configs import load_config
from lassoflow.configs.schema import Config

IMDB = PUBLIC / "imdb"


def cases(*overrides: str) -> Iterator[tuple[str, Config]]:
    """The demo as shipped, and IMDb with no setting but its published test file."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=["flights", "imdb"])
    only = parser.parse_args().only
    if only != "imdb":
        yield "flights", load_config("demo", overrides=overrides)
    if only != "flights":
        test = f"data.test={IMDB / 'test.parquet'}"
        yield "imdb", load_config(data=str(IMDB / "train.parquet"), overrides=[test, *overrides])


@contextmanager
def empty_home() -> Iterator[None]:
    """So that no stage is reused, and no run reaches the user's MLflow."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        os.environ.update(ENVIRONMENT_DEFAULTS, LASSOFLOW_HOME=home)
        yield
