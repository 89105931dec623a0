"""The grid that follows the data."""

import numpy as np
import pytest

from lassoflow.training import progress
from lassoflow.training.runner import Checkpoint
from support.pipeline import as_csv, default_config, pets_table, wide_file
from support.trained import selected, selection_of

PLAIN = "search.plain=true"


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return wide_file(tmp_path_factory.mktemp("wide"))


def least_loss(curve):
    return min(point.figures["log_loss"] for point in curve.points)


@pytest.mark.parametrize("kind", ["two classes", "three classes"])
def test_it_starts_empty_and_is_finest_around_the_best(wide, tmp_path, kind):
    data = wide if kind == "two classes" else as_csv(pets_table(), tmp_path)
    curve = selection_of(default_config(data, PLAIN)).curve
    fixed = selection_of(default_config(data, PLAIN, "search.count=16")).curve
    Cs, best = np.array([point.C for point in curve.points]), curve.points.index(curve.best)
    assert len(Cs) >= 16
    assert (curve.points[0].nnz, curve.points[1].nnz > 0) == (0, True)
    assert Cs[best] / Cs[best - 1] < 1.5
    assert least_loss(curve) < least_loss(fixed) + 1e-3
    assert kind == "three classes" or Cs[-1] < 20 * Cs[best]


def test_it_follows_the_scale_of_the_values(wide, tmp_path):
    (tiny := tmp_path / "tiny.svm").write_text(wide.read_text().replace(":1", ":1e-6"))
    usual, scaled = (selection_of(default_config(data, PLAIN)).curve for data in (wide, tiny))
    assert 1e5 < scaled.best.C / usual.best.C < 1e7
    assert least_loss(scaled) < 0.9 * scaled.points[0].figures["log_loss"]


def test_it_stops_climbing_at_the_budget(wide):
    curve = selection_of(default_config(wide, PLAIN, "choice.max_nnz=8")).curve
    assert max(point.C for point in curve.points) <= 128.1 * curve.points[0].C
    assert curve.best.nnz >= 7


def test_a_value_of_C_wins_over_a_saved_adaptive(wide):
    curve = selection_of(default_config(wide, PLAIN, "search.adaptive=true", "search.Cs=1")).curve
    assert [point.C for point in curve.points] == [1]


def test_it_resumes_in_a_later_round(wide, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(progress, "PATIENCE_NNZ", 0)
    config = default_config(wide, PLAIN, "compute.checkpoint_seconds=0", "seed=5")
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "whole"))
    whole = selection_of(config).curve
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "cut"))
    save = Checkpoint.save_if_due

    def dying(checkpoint, state):
        save(checkpoint, state)
        if "found_Cs" in state():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save_if_due", dying)
        with pytest.raises(KeyboardInterrupt):
            selected(config)
    with caplog.at_level("INFO", "lassoflow"):
        resumed = selection_of(config).curve
    assert "resuming" in caplog.text
    assert [point.C for point in resumed.points] == pytest.approx([p.C for p in whole.points])
    assert least_loss(resumed) == pytest.approx(least_loss(whole), abs=1e-3)
