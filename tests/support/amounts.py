"""A made-up book of insurance policies, and models of its numbers."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.source import open_data
from lassoflow.training.challenge import boost
from lassoflow.training.procedure import read_rows, select_model
from lassoflow.training.results import EvaluatedModel
from lassoflow.training.runner import ScratchRunner
from lassoflow.training.settings import Settings
from support.pipeline import as_csv, quick_config

FEATURES = ["age", "region", "fuel"]
# For each family, a label that suits it and any exposure.
COLUMNS = {
    "gaussian": ("value", None),
    "gamma": ("premium", None),
    "poisson": ("claims", "years"),
    "tweedie": ("cost", "years"),
}


def policies(family, n=2000, seed=0):
    """The features, with the label and the exposure that `COLUMNS` names."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "region": rng.choice(["north", "south", "east", "west"], n),
            "fuel": rng.choice(["petrol", "diesel"], n),
            "years": rng.uniform(0.1, 2, n).round(2),
        }
    )
    effect = 0.8 * (table.region == "north") - 0.03 * (table.age - 50)
    table["claims"] = rng.poisson(0.4 * np.exp(effect) * table.years)
    table["cost"] = rng.gamma(2.0 * table.claims, 450).round(2)
    table["premium"] = (300 * np.exp(effect) * rng.gamma(20, 1 / 20, n)).round(2)
    table["value"] = (9000 + 2000 * effect + rng.normal(0, 500, n)).round(2)
    return table[[*FEATURES, *filter(None, COLUMNS[family][::-1])]]


def settings_for(family):
    exposure = COLUMNS[family][1]
    return [f"data.family={family}", *[f"data.exposure={exposure}"] * bool(exposure)]


def models_of(config, scratch):
    """The linear model and any with trees, by kind, with no cache and no MLflow."""
    run = ScratchRunner(Settings.of(config), ThreadEngine(1), scratch, lambda *_: None)
    with open_data(config.data) as source:
        rows = read_rows(run, source)
    data, selection = select_model(run, rows)
    outputs = {"linear": selection, "xgboost": boost(run, data, selection).trees}
    return {k: EvaluatedModel(o.folder, o.key).model() for k, o in outputs.items() if o}


@cache
def policy_models(family, start="shrunk"):
    """`models_of` the family's `policies`, trained once in each process."""
    with tempfile.TemporaryDirectory() as name:
        file, label = as_csv(policies(family), Path(name)), COLUMNS[family][0]
        config = quick_config(file, *settings_for(family), f"xgboost.starts={start}", label=label)
        return models_of(config, Path(name))
