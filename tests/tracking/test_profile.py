"""The side artifact, and the small model that it leaves."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp

from lassoflow.models.folder import saved_bytes
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.problems import Candidate, Method
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.tracking.registry import profile
from lassoflow.tracking.registry.profile import DataProfile
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.procedure import build
from lassoflow.training.settings import Settings
from support.pipeline import as_csv, quick_config

N_SITES = 100_000


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """One feature for each of many long names that compress badly."""
    random = np.random.default_rng(0)
    sites = [f"{number:x}.example" for number in random.integers(2**48, size=N_SITES)]
    table = pd.DataFrame({"label": random.integers(2, size=N_SITES), "site": sites})
    settings = ["features.columns.site=categorical", "features.min_count=1"]
    settings += ["split.validation=0", "split.test=0"]
    with open_run(quick_config(as_csv(table, tmp_path_factory.mktemp("data")), *settings)) as run:
        return run.config, build(run, ingest(run)), sites


def test_a_model_of_50_000_features_fits_in_2_MB(wide):
    config, data, _ = wide
    weights = np.random.default_rng(1).normal(size=N_SITES) * (np.arange(N_SITES) % 2)
    solution = Solution(sp.csr_matrix(weights), np.zeros(1), 1, 0, Outcome.CONVERGED, 0, np.ones(1))
    model = TrainingProblem(Settings.of(config).problem, data).model(
        Candidate(Method(1.0), (solution,))
    )
    assert model.nnz == 50_000
    assert saved_bytes(model) <= 2_000_000


def test_a_sample_of_a_large_vocabulary_still_gives_the_unseen_rate(wide, tmp_path, monkeypatch):
    _, data, sites = wide
    monkeypatch.setattr(profile, "MOST_TERMS", 10_000)
    DataProfile.of({}, data.store.featurizer, None).save(tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 50_000
    rows = pa.table({"site": sites[:30_000] + [f"new{k}" for k in range(10_000)]})
    unseen, total = DataProfile.open(tmp_path).unseen_terms([rows])["site"]
    assert unseen / total == pytest.approx(0.25, abs=0.03)
