import numpy as np
import pytest

from lassoflow.solvers.interface import SolutionPath
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training import progress
from lassoflow.training.procedure import build, choose, search
from lassoflow.training.runner import Checkpoint
from support.pipeline import quick_config, wide_file


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return wide_file(tmp_path_factory.mktemp("data"))


def searched(file, *overrides):
    config = quick_config(file, "search.Cs=[0.03, 0.1, 0.3, 1, 3, 10, 100, 1000]", *overrides)
    with open_run(config) as run:
        data = build(run, ingest(run))
        found = search(run, data)
        return SolutionPath.of([c.solution for c in found.plain], found.passes), choose(
            run, data, found
        )


def test_small_data_is_solved_at_every_C(wide):
    path, _ = searched(wide)
    assert Outcome.STOPPED_EARLY not in path.outcomes


def test_overfitting_lanes_retire_without_changing_the_choice(wide, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_NNZ", 0)
    full, full_curve = searched(wide, "seed=1", "search.stop_early=false")
    short, short_curve = searched(wide, "seed=1")
    assert Outcome.STOPPED_EARLY not in full.outcomes
    assert short.outcomes[-1] == Outcome.STOPPED_EARLY
    assert short.passes < full.passes
    assert short_curve.chosen.C == full_curve.chosen.C


def test_lanes_past_the_feature_budget_retire(wide, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_NNZ", 0)
    path, curve = searched(wide, "split.validation=0", "choice.max_nnz=30")
    assert path.outcomes[-1] == Outcome.STOPPED_EARLY
    assert 0 < curve.chosen.nnz <= 30


def test_values_of_C_that_never_began_have_no_figures(wide, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_NNZ", 0)
    path, curve = searched(wide, "search.max_lanes=2", "choice.max_nnz=30")
    assert 1 < len(curve.points) == len(path) < 8
    assert all(len(history) for history in path.histories)
    assert all(point.nnz and point.figures["auc"] > 0.6 for point in curve.points)


@pytest.mark.parametrize("limit", ["seed=1", "choice.max_nnz=30"])
def test_the_block_solvers_path_ends_early_without_changing_the_choice(wide, monkeypatch, limit):
    monkeypatch.setattr(progress, "PATIENCE_NNZ", 0)
    full, full_curve = searched(wide, "search.solver=block", limit, "search.stop_early=false")
    short, short_curve = searched(wide, "search.solver=block", limit)
    assert len(short.Cs) < len(full.Cs) == 8
    assert short_curve.chosen.C == full_curve.chosen.C


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize(("solver", "saves"), [("auto", 12), ("block", 4)])
def test_an_interrupted_search_resumes_from_its_checkpoint(
    wide, monkeypatch, home, damaged, solver, saves
):
    settings = [f"seed={2 + damaged}", "compute.checkpoint_seconds=0", f"search.solver={solver}"]
    unbroken, _ = searched(wide, *settings, "search.stop_early=false")
    save, passes = Checkpoint.save_if_due, []

    def save_then_interrupt_once(self, state):
        save(self, state)
        passes.append(state()["passes"])
        if len(passes) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_if_due", save_then_interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        searched(wide, *settings)
    (file,) = home.glob("cache/checkpoint/*/state.npz")
    if damaged:
        file.write_bytes(file.read_bytes()[:100])
    resumed, _ = searched(wide, *settings)

    assert passes[saves] == passes[0] if damaged else passes[saves] >= passes[saves - 1] > passes[0]
    np.testing.assert_allclose(resumed.objectives, unbroken.objectives, rtol=1e-3)
    assert not file.exists()
