"""A home that a release trained in still serves its model, and trains on."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lassoflow.configs import load_config
from lassoflow.flows import pipeline
from lassoflow.models import load_model

HERE = Path(__file__).parent
restore = runpy.run_path(str(HERE / "write_home.py"))["restore"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_its_champion_predicts_the_same_and_meets_a_new_model(release, tmp_path, monkeypatch):
    folder = HERE / release
    restore(folder / "home.tar.xz", home := tmp_path / "home")
    monkeypatch.setenv("LASSOFLOW_HOME", str(home))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    found = load_model("models:/lassoflow@champion").predict_proba(folder / "later.csv")
    np.testing.assert_allclose(found, np.load(folder / "home.npy"), rtol=1e-6)

    rows = pd.concat([pd.read_csv(folder / name) for name in ("rows.csv", "later.csv")])
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    settings = ["search.Cs=[1, 10]", "xgboost.enabled=false", "split.test=0.3"]
    decision = pipeline.train(load_config(None, str(path), "label", settings)).decision
    assert (decision.version, decision.holder) == (2, 1)
    assert not decision.held, decision.reason
