"""Writes this release's fixtures, one for each stored format: `python write_fixtures.py`.

Run it once for a release that raises a format's version. Earlier releases' folders never change.
"""

import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from lassoflow.configs import load_config
from lassoflow.flows import pipeline
from lassoflow.models import load_model
from lassoflow.tracking.registry.profile import DataProfile

# Online state records where its files lay, and a fixture must name no real folder.
ROWS = "memory://rows.csv"
SETTINGS = [
    "search.Cs=[1, 10]",
    "xgboost.rounds=8",
    "xgboost.max_depth=3",
    "features.columns={note: {kind: text, words: [1, 2]}, code: {kind: bytes}}",
    "features.crosses=[[colour, day.weekday]]",
    "registry.enabled=false",
]


def table(seed, n=400):
    """Made-up rows with a column of each kind."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n)).round(2)
    colour, word, day = rng.integers(4, size=(3, n))
    chance = expit(3 * np.sign(a * b) + a + b + (colour == 0) - (word == 1) + (day == 2))
    return pd.DataFrame(
        {
            "label": np.where(rng.random(n) < chance, "yes", "no"),
            "a": np.where(rng.random(n) < 0.05, np.nan, a),
            "b": b,
            "colour": np.array(["red", "grün", "blue", "black"])[colour],
            "note": np.array(["very good", "not good", "so so", "très bien"])[word],
            "code": np.array(["AB12", "AB13", "XY12", "XY99"])[rng.integers(4, size=n)],
            "day": [f"2026-03-{k + 1:02}" for k in day],
        }
    )


def config(*overrides, label="label"):
    return load_config(None, ROWS, label, [*SETTINGS, *overrides])


def write_all():
    for place in (ROWS, "rows.csv"):
        table(0).to_csv(place, index=False)
    table(1, 100).to_csv("later.csv", index=False)
    trained = pipeline.train(config())
    for kind, folder in trained.folders.items():
        shutil.copytree(folder, kind)
    pipeline.train(
        config("xgboost.enabled=false", "features.crosses=[]", label="colour"), Path("multiclass")
    )
    pipeline.select(config("features.hashing=10"), Path("selector"))
    for learner in ("ftrl", "fobos"):
        pipeline.update(config(f"online.learner={learner}", "features.hashing=6"), Path(learner))
        shutil.rmtree(Path(learner, "online", "rejects"), ignore_errors=True)
        Path(learner, "online", "lock").unlink(missing_ok=True)

    store = trained.data.store
    DataProfile.of({"no": 3, "yes": 1}, store.featurizer, np.arange(3, dtype=np.uint32)).save(
        Path("profile")
    )
    models = ["linear", "xgboost", "multiclass", "selector", "ftrl", "fobos"]
    np.savez_compressed(
        "expected.npz",
        reduced=load_model("selector").transform("later.csv").toarray(),
        **{name: load_model(name).predict_proba("later.csv") for name in models},
    )


if __name__ == "__main__":
    folder = Path(__file__).parent / version("lassoflow")
    folder.mkdir()
    os.chdir(folder)
    with tempfile.TemporaryDirectory() as home:
        os.environ["LASSOFLOW_HOME"] = home
        write_all()
