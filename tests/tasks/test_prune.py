import numpy as np
import pytest

from lassoflow.models.folder import saved_bytes
from lassoflow.training.runner import Checkpoint
from support.pipeline import default_config, wide_file
from support.trained import selected, selection_of


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    file = wide_file(tmp_path_factory.mktemp("data"), 4000)
    return lambda *overrides: default_config(file, *overrides)


def losses(points):
    return {point.nnz: point.figures["log_loss"] for point in points}


def test_the_curve_is_nowhere_above_the_plain_path_and_well_below_it_when_small(wide):
    curve = selection_of(wide()).curve
    ours, plain = losses(curve.points), losses(curve.plain)

    def best(size):
        return min(loss for nnz, loss in ours.items() if nnz <= size)

    assert list(ours) == sorted(ours)
    assert all(best(size) <= loss for size, loss in plain.items())
    assert best(size := min(nnz for nnz in plain if nnz >= 12)) < plain[size] - 0.005


@pytest.mark.parametrize("setting", ["search.plain=true", "search.count=4", "search.l1_ratio=0.5"])
def test_a_problem_that_the_user_sets_is_solved_as_given(wide, setting):
    run, _, selection = selected(wide(setting))
    assert "prune" not in run.seconds
    is_given = [point.C for point in selection.curve.points] == list(run.config.search.grid())
    assert is_given == ("count" in setting)
    assert selection.fit.problem.endswith("over all features")


def test_a_budget_of_features_is_used_in_full(wide):
    selection = selection_of(wide("choice.max_nnz=11", "choice.rule=best"))
    assert selection.nnz == 11
    assert selection.fit.problem.endswith("over the kept features alone")
    assert selection.fit.gap <= 1e-3


def test_a_budget_of_bytes_is_used_nearly_in_full(wide):
    most = saved_bytes(selection_of(wide("choice.max_nnz=11", "choice.rule=best")).model()) + 15
    selection = selection_of(wide(f"choice.max_bytes={most}", "choice.rule=best"))
    assert selection.nnz >= 10
    assert saved_bytes(selection.model()) <= most


def test_a_dense_models_clear_lead_is_told(wide):
    assert any("sparsity has a cost" in w for w in selected(wide("choice.max_nnz=3"))[0].warnings)
    assert not any("sparsity has a cost" in w for w in selected(wide())[0].warnings)


def test_working_from_disk_gives_the_same_model(wide, tmp_path, monkeypatch):
    in_memory = selection_of(wide("choice.max_nnz=11")).model()
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path))
    on_disk = selection_of(wide("choice.max_nnz=11", "compute.memory_budget=200kB")).model()
    assert on_disk.feature_names == in_memory.feature_names
    np.testing.assert_allclose(on_disk.weights, in_memory.weights, atol=0.05)


def test_interrupted_pruning_resumes_and_is_then_reused(wide, tmp_path, monkeypatch):
    config = wide("compute.checkpoint_seconds=0")
    unbroken, save, counts = selection_of(config), Checkpoint.save_if_due, []

    def save_then_interrupt_once(self, state):
        save(self, state)
        if "methods" in (arrays := state()):
            counts.append(len(arrays["methods"]))
            if len(counts) == 5:
                raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_if_due", save_then_interrupt_once)
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        selection_of(config)
    resumed = selection_of(config)
    assert counts == list(range(1, len(counts) + 1))
    assert resumed.model().feature_names == unbroken.model().feature_names
    assert "prune" in selected(config)[0].reused
