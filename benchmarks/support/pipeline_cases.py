"""The data sets on which the whole pipeline is compared with its peers."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.support.places import FLIGHTS, GENES, PUBLIC
from lassoflow.cli.main import ENVIRONMENT_DEFAULTS
from lassoflow.configs import load_config
from lassoflow.configs.schema import Config


def _published_split(folder: str, suffix: str) -> list[str]:
    train, test = (PUBLIC / folder / f"{name}.{suffix}" for name in ("train", "test"))
    return [f"data.path={train}", f"data.test={test}"]


FIXED_GRID = "search.adaptive=false"  # where both sides of a comparison need the same values of C
NO_REFIT = "refit=false"  # where the saved model is scored on the run's own held-out rows
_CONFIGS = {"flights": FLIGHTS, "demo": "demo"}
_SETTINGS = {
    "imdb": _published_split("imdb", "parquet"),
    "urls": [f"data.path={PUBLIC / 'phishing-urls' / 'urls.tsv.gz'}"],
    "sms": [f"data.path={PUBLIC / 'sms-spam' / 'SMSSpamCollection'}"],
    "adult": _published_split("adult", "csv.gz"),
    "20news": [*_published_split("20news", "parquet"), "features.columns.id=ignore"],
    "genes": [f"data.path={GENES}"],
    "prostate": [f"data.path={PUBLIC / 'prostate' / 'singh.csv.gz'}"],
}


def case(name: str, *overrides: str) -> Config:
    """The flights are split at random, and the demo by time. The others have no settings."""
    return load_config(_CONFIGS.get(name), overrides=[*_SETTINGS.get(name, []), *overrides])


def flags(name: str) -> list[str]:
    """The same case, for the command line."""
    config = [f"--config={_CONFIGS[name]}"] if name in _CONFIGS else []
    return config + [f"--set={setting}" for setting in _SETTINGS.get(name, [])]


def cases(*overrides: str) -> Iterator[tuple[str, Config]]:
    """The flights and IMDb, or the one that the command line names."""
    parser, names = argparse.ArgumentParser(), ["flights", "imdb"]
    parser.add_argument("--only", choices=names)
    only = parser.parse_args().only
    return ((name, case(name, *overrides)) for name in names if only in (None, name))


@contextmanager
def empty_home() -> Iterator[None]:
    """So that no stage is reused, and no run reaches the user's MLflow."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        os.environ.update(ENVIRONMENT_DEFAULTS, LASSOFLOW_HOME=home)
        yield
