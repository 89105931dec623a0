"""A run on rows that are kept as a large log's are, compared with one on plain rows."""

import re

import numpy as np
import pandas as pd
import pytest

from lassoflow.datasets import encoding
from lassoflow.datasets.encoding import is_encoded
from lassoflow.datasets.features import cells
from lassoflow.datasets.ingestion import split_writer
from lassoflow.flows.pipeline import train
from lassoflow.tracking.registry.profile import DataProfile
from support.pipeline import default_config

SETTINGS = "split.time=hour", "search.Cs=[0.1, 1]", "discover.crosses=0", "discover.rules=false"


def visits(n=3000):
    """Every column repeats its values. Trees win, as the label follows a product of two signs."""
    rng = np.random.default_rng(0)
    (a, b), town = rng.integers(-20, 20, (2, n)), rng.integers(5, size=n)
    margins = 2.5 * np.sign(a * b) + (a + b) / 15 + (town == 1)
    return pd.DataFrame(
        {
            "label": np.where(margins + rng.logistic(size=n) > 0, "yes", "no"),
            "hour": np.datetime64("2026-03-02T00", "s") + np.arange(n) // 10 * 3600,
            "a": a,
            "b": np.where(rng.random(n) < 0.05, None, b.astype(str)),
            "town": np.array(["Paris", "Köln", None, " Paris", "ann@example.com"])[town],
        }
    )


def outcome(file, home, patch):
    """Whether the rows were encoded, and all that the run's users of their batches made."""
    patch.setenv("LASSOFLOW_HOME", str(home))
    result = train(default_config(file, *SETTINGS, label="label"))
    assert result.champion == "xgboost"
    profile, batch = DataProfile.of_run(result.run_id), result.data.map_batches(lambda b: b, "test")
    models = {kind: found.model() for kind, found in result.evaluated.items()}
    return all(map(is_encoded, batch[0].schema)), {
        "tested": [found.test_rows.predictions for found in result.evaluated.values()],
        "predicted": [model.predict_proba(str(file)) for model in models.values()],
        "measured": [bytes(model.measurements) for model in models.values()],
        "drawn": re.findall(r'<path d="(.*?)"', result.report.read_text()),
        "registered": [profile.baseline.model_dump(), profile.terms, profile.learned.marks],
        "warned": result.run.warnings,
    }


def test_encoded_and_compressed_rows_change_nothing_that_a_run_makes(tmp_path):
    visits().to_parquet(file := tmp_path / "visits.parquet")
    with pytest.MonkeyPatch.context() as patch:
        was_encoded, expected = outcome(file, tmp_path / "plain", patch)
        patch.setattr(encoding, "LEAST_ENCODED_ROWS", 8)
        patch.setattr(cells, "_SHORT_COLUMN", 2)
        patch.setattr(split_writer, "_COMPRESSED_FROM", 0)
        is_now_encoded, found = outcome(file, tmp_path / "encoded", patch)
    assert (was_encoded, is_now_encoded, bool(expected["drawn"])) == (False, True, True)
    np.testing.assert_equal(found, expected)
