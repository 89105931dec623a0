"""The shortcuts for large data, taken on a small log and compared with the full work."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from lassoflow.flows.pipeline import train_stages
from lassoflow.solvers import problems
from lassoflow.solvers.binary.refine import driver
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.evaluation import metrics
from lassoflow.solvers.rows import rowblocks
from lassoflow.solvers.rows.shard import Shard
from lassoflow.tasks.stage import open_run
from lassoflow.tracking.registry import run_rows
from lassoflow.tracking.report.groups import by_prediction
from lassoflow.training import boosting, choosing, finishing, grid, schemes
from lassoflow.training.pace import Pace
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.refitting import Recipe, learnable
from lassoflow.training.settings import Settings
from support.pipeline import as_csv, default_config

SIZES = {"site": 300, "app": 100, "kind": 6}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    rng, n = np.random.default_rng(0), 30_000
    codes = {name: ((size + 1) ** rng.random(n)).astype(int) - 1 for name, size in SIZES.items()}
    hours = np.arange(n) * 240 // n
    codes["site"] += 300 * ((hours > 200) & (codes["site"] > 50))  # the refit has new features
    margins = sum(rng.normal(size=600)[values] for values in codes.values())
    table = pd.DataFrame({name: np.char.mod("x%dy", values) for name, values in codes.items()})
    table = table.assign(hour=hours, label=rng.random(n) < expit(margins))
    return as_csv(table, tmp_path_factory.mktemp("data"))


def trained(log, home, *overrides, is_large=True):
    """The run, what it trained, and the rows of each path, certificate, race and packing."""
    rows = {"path": [], "refine": [], "trees": [], "pack": []}

    def noting(name, function, count):
        return lambda *args, **named: rows[name].append(count(args)) or function(*args, **named)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LASSOFLOW_HOME", str(home))
        for name in "path", "refine":
            noted = noting(name, getattr(BinarySolver, name), lambda args: args[0].rows.n_rows)
            patch.setattr(BinarySolver, name, noted)
        packed = noting("pack", Shard.pack, lambda args: sum(b.n_rows for b in args[0].blocks))
        patch.setattr(Shard, "pack", packed)
        sample = noting("trees", boosting.training_sample, lambda args: args[2])
        patch.setattr(boosting, "training_sample", sample)
        if is_large:
            patch.setattr(schemes, "LARGE_WORK", 0)
            patch.setattr(choosing, "_MOST_HELD", 0)
            patch.setattr(finishing, "MOST_FOR_BEATEN_TREES", 2000)
            patch.setattr(rowblocks, "TALL_ENTRIES", 0)
            patch.setattr(driver, "_COSTLY_ENTRIES", 0)
            patch.setattr(grid, "FEWEST_SAMPLED", 1000)
            patch.setattr(problems, "_FEWEST_SAMPLED", 2000)
            patch.setattr(boosting, "SAMPLED_ROWS", 2500)
            patch.setattr(boosting, "SAMPLED_NATS", 0)
        settings = "split.time=hour", "discover.crosses=0", "discover.rules=false", *overrides
        with open_run(default_config(log, *settings)) as run:
            result = train_stages(run)
            recipe = Recipe.of(run, result.data, result.selection, learnable(run, result.data))
            recipe.matrix()  # while the run lasts
            assert recipe.searched_on.validation.is_large == is_large
    return run, result, rows, recipe


@pytest.fixture(scope="module")
def full(log, tmp_path_factory):
    return trained(log, tmp_path_factory.mktemp("full"), is_large=False)


@pytest.fixture(scope="module")
def quick(log, tmp_path_factory):
    return trained(log, tmp_path_factory.mktemp("quick"))


def test_the_model_and_the_worth_of_columns_are_those_of_the_full_work(full, quick):
    ours, theirs = (r.tested["linear"].test.figures["log_loss"] for _, r, *_ in (quick, full))
    assert ours == pytest.approx(theirs, rel=1e-3)
    ours, theirs = ({u.column: u.loss for u in r.selection.columns} for _, r, *_ in (quick, full))
    assert [ours[name] for name in SIZES] == pytest.approx([theirs[n] for n in SIZES], rel=0.02)


def test_a_sample_leads_the_search_to_the_same_C_in_fewer_passes(full, quick):
    ours, theirs = (result.selection for _, result, *_ in (quick, full))
    assert ours.searched.passes < 0.8 * theirs.searched.passes
    assert len(ours.curve.plain) >= grid.POINTS
    assert ours.curve.plain[0].nnz == 0
    best = [min(s.curve.plain, key=lambda p: p.figures["log_loss"]) for s in (ours, theirs)]
    assert best[0].figures["log_loss"] == pytest.approx(best[1].figures["log_loss"], rel=2e-4)


def test_searches_and_pruned_models_share_their_copies_of_the_rows(full, quick):
    n_rows = quick[1].data.ingested.n_rows("train")
    assert quick[2]["pack"].count(n_rows) <= 3 < full[2]["pack"].count(n_rows) / 3
    assert quick[2]["pack"].count(30_000) == 1


def test_beaten_models_are_fewer_and_learn_from_samples_that_cost_them_little(full, quick):
    ours, theirs = (result.selection.curve.points for _, result, *_ in (quick, full))
    assert len(ours) < len(theirs)
    assert min(quick[2]["path"]) < min(full[2]["path"]) / 2
    assert max(point.C for point in ours) <= 2 * max(point.C for point in theirs)
    sizes, losses = zip(*((p.nnz, p.figures["log_loss"]) for p in theirs), strict=True)
    for point in ours:
        distance = np.interp(point.nnz, sizes, losses) - min(losses)
        assert point.figures["log_loss"] - min(losses) <= 1.2 * distance + 1e-3


def test_the_figures_of_every_point_are_its_own_on_all_validation_rows(quick):
    run, result, *_ = quick
    problem = TrainingProblem(run.settings.problem, result.data)
    for point in result.selection.curve.points[::4]:
        rows = result.data.score(problem.model(point.candidate), "validation")
        for name, oracle in ("log_loss", log_loss), ("auc", roc_auc_score):
            expected = oracle(rows.labels, rows.predictions[:, 1])
            assert point.figures[name] == pytest.approx(expected, abs=1e-5)


def test_only_beaten_trees_are_tested_on_a_sample(quick):
    _, result, *_ = quick
    linear, trees = result.tested["linear"], result.tested["xgboost"]
    served = result.data.score(linear.model(), "test")
    np.testing.assert_allclose(linear.test_rows.predictions, served.predictions, rtol=1e-12)
    assert (result.comparison.winner, trees.test.figures["rows"]) == ("linear", 2000)
    served = result.data.score(trees.model(), "test")
    own = result.data.score_own(trees.model(), "test")
    np.testing.assert_allclose(own.predictions, served.predictions, rtol=1e-6)
    low, high = trees.test.intervals["log_loss"]
    assert low < log_loss(served.labels, served.predictions) < high


def test_the_registrys_sample_keeps_each_rows_label_and_period(quick, monkeypatch):
    run, result, *_ = quick
    monkeypatch.setattr(run_rows, "MOST_ROWS", 3000)
    monkeypatch.setattr(run_rows, "_ROWS_AT_ONCE", 4000)
    rows = run_rows.RunRows(result.data, run.data)
    sample = rows.sample(np.concatenate([*rows.times.values()]))
    assert 1000 < len(sample.codes) <= 3000
    assert sample.weights.sum() == pytest.approx(30_000, rel=0.05)
    assert (sample.codes == result.data.target.encode(sample.cells)).all()
    assert (sample.periods == sample.cells.parsed("hour").values).all()


def test_a_histogram_gives_the_reports_deciles(quick, monkeypatch):
    rows = quick[1].tested["linear"].test_rows
    exact = by_prediction(rows)
    monkeypatch.setattr(metrics, "MOST_SORTED", 0)
    assert (binned := by_prediction(rows)).names == exact.names
    assert np.mean(binned.codes == exact.codes) > 0.995


def test_the_matrix_scores_a_model_that_lacks_its_first_columns(quick):
    model, data = quick[1].tested["linear"].model(), quick[1].data
    kept = np.flatnonzero(model.featurizer.vocabulary.family == len(model.featurizer.families) - 1)
    model = replace(model, featurizer=model.featurizer.select(kept), weights=model.weights[:, kept])
    ours, served = (score(model, "test").predictions for score in (data.score_own, data.score))
    np.testing.assert_allclose(ours, served, rtol=1e-12)


def test_only_the_saved_model_is_certified(full, quick):
    _, result, rows, _ = quick
    assert (rows["refine"], len(full[2]["refine"])) == ([30_000], 2)
    assert result.tested["linear"].model().fit.gap is None
    assert result.selection.fit.gap == result.final["linear"].model().fit.gap <= 1e-3


@pytest.mark.parametrize("setting", ["refit=false", "choice.max_nnz=20"])
def test_a_model_that_may_be_saved_is_certified_at_once(log, tmp_path, setting):
    _, result, *_ = trained(log, tmp_path, setting, "xgboost.enabled=false")
    assert result.tested["linear"].model().fit.gap <= 1e-3


def test_the_refit_starts_at_the_same_weights_among_its_new_features(quick):
    _, result, _, recipe = quick

    def named(fit, data):
        return dict(zip(data.store.featurizer.names(fit.coef.indices), fit.coef.data, strict=True))

    chosen, rebuilt = result.selection.candidate, recipe.problem.data
    assert rebuilt.store.n_features > result.data.store.n_features
    assert named(recipe._start(chosen), rebuilt) == named(chosen.solution, result.data)


def test_a_category_that_only_the_refit_learned_is_no_cause_to_warn(log, tmp_path, caplog):
    table = pd.read_csv(log)[::10]
    table.loc[(table["hour"] > 200) & (table["kind"] == "x0y"), "kind"] = "late"
    settings = "search.plain=true", "xgboost.enabled=false", "registry.enabled=false"
    _, result, *_ = trained(as_csv(table, tmp_path), tmp_path, *settings, is_large=False)
    for models, is_new in (result.final, False), (result.tested, True):
        caplog.clear()
        models["linear"].model().predict_proba(table[table["kind"] == "late"])
        assert ("'kind' has values that training never saw" in caplog.text) == is_new


def test_trees_get_all_rows_only_if_they_gain_on_a_sample(log, full, quick, tmp_path):
    assert quick[2]["trees"] == [2500]
    judged = [len(result.comparison.deciding.labels) for _, result, *_ in (quick, full)]
    assert judged[0] == 2500 < judged[1]
    table = pd.read_csv(log)
    is_odd = table[["app", "kind"]].isin(["x0y", "x1y"]).sum(axis=1) == 1
    crossed = as_csv(table.assign(label=table["label"] ^ is_odd), tmp_path)
    _, result, rows, _ = trained(crossed, tmp_path, "refit=false")
    assert rows["trees"] == [2500, *full[2]["trees"]]
    assert result.comparison.winner == "xgboost"


def test_a_dense_model_is_left_out_where_it_cannot_matter(log, full, quick, tmp_path):
    assert full[1].selection.searched.dense
    assert not quick[1].selection.searched.dense
    run, *_ = trained(log, tmp_path, "choice.max_nnz=5", "xgboost.enabled=false")
    assert any("sparsity has a cost" in warning for warning in run.warnings)


def test_a_long_run_says_how_long_its_later_stages_will_take(log, quick):
    settings = Settings.of(default_config(log, "search.plain=true", "refit=false"))
    pace = Pace.of(settings, "xgboost", "evaluate", "register")
    seconds = {"ingest": 0.1, "discover": 20.0, "build": 30.0}
    assert pace.after("build", seconds, ["ingest"]) == ""
    pace.n_rows = 100 * quick[0].pace.n_rows
    assert pace.after("build", seconds, ["ingest"]) == "; 42% of the run, about 70 s left"
    assert pace.after("build", seconds, ["ingest", "build"]) == ""
    assert pace.after("choose", seconds | {"search": 54.0, "choose": 12.0}, ["ingest"]) == ""


@pytest.mark.long
@pytest.mark.parametrize("kind", ["classes", "gamma"])
def test_other_labels_get_the_same_model_from_samples(log, tmp_path, kind):
    table, rng = pd.read_csv(log, nrows=12_000), np.random.default_rng(0)
    codes = table["label"] + table["kind"].eq("x0y") * rng.integers(2, size=len(table))
    labels = 1000 * rng.gamma(20, 1 + codes) if kind == "gamma" else "c" + codes.astype(str)
    file = as_csv(table.assign(label=labels), tmp_path)
    settings = ["xgboost.enabled=false", *["data.family=gamma"] * (kind == "gamma")]
    results = [
        trained(file, tmp_path / str(is_large), *settings, is_large=is_large)[1]
        for is_large in (True, False)
    ]
    loss = results[0].data.target.loss_metric
    ours, theirs = (result.tested["linear"].test.figures[loss] for result in results)
    assert ours == pytest.approx(theirs, rel=2e-3)
    assert results[0].selection.fit.gap <= 1e-3


def test_a_sample_keeps_the_worth_of_columns_under_a_strong_penalty(log, tmp_path):
    settings = "search.Cs=[0.002]", "xgboost.enabled=false", "refit=false"
    ours, theirs = (
        trained(log, tmp_path / str(is_large), *settings, is_large=is_large)[1].selection.columns
        for is_large in (True, False)
    )
    assert [use.loss for use in ours] == pytest.approx([use.loss for use in theirs], rel=0.1)
