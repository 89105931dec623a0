"""A change to any setting recomputes just the stages that read it."""

import shutil

import pytest

from lassoflow.configs import load_config
from lassoflow.configs.schema import settings
from lassoflow.core.home import cache_root
from lassoflow.flows.pipeline import select_stages
from lassoflow.tasks.stage import Run, open_run
from lassoflow.training import teaching
from lassoflow.training.challenge import boost
from lassoflow.training.finishing import evaluate
from lassoflow.training.refitting import refit
from support.pipeline import additive_table, as_csv, shaped_table

# The cached stages that a change is expected to reach. `build` is keyed by what discovery found.
AFTER_PRUNE = {"prune", "refine", "columns", "xgboost", "refit"}
AFTER_SEARCH = {"search", *AFTER_PRUNE}
AFTER_BUILD = {"build", *AFTER_SEARCH}
ALL = {"ingest", "discover", *AFTER_BUILD}

CHANGES = [
    (
        ALL,
        "seed=1 data.path=other.csv data.validation=other.csv data.test=other.csv "
        "data.query=SELECT data.version=1 data.sheet=a data.format=csv data.label=0 "
        "data.positive=1 data.threshold=0.5 data.merge_labels=true data.weight=age "
        "data.delimiter=comma data.encoding=utf-8 data.header=true data.quoted=true data.decimal=. "
        "data.on_bad_rows=skip data.max_bad_share=0.5 features.columns={till:~ignore} "
        "features.other_columns=ignore features.crosses=[[shop,till]] features.min_count=3 "
        "features.keep_leaks=true data.family=logistic data.family=tweedie&data.power=1.2 "
        "data.exposure=age "
        "features.hashing=10 split.validation=0.2 split.test=0.2 split.group=till split.time=age "
        "split.time=age&split.gap=1 split.negative_rate=0.5 split.random=true "
        "features.scaled=false",
    ),
    (AFTER_BUILD, "features.mask_personal=false"),
    (
        {"discover"},
        "discover.crosses=3 discover.steps=false discover.rules=false discover.max_tests=2",
    ),
    (
        {"discover", *AFTER_SEARCH},
        "search.fit_intercept=false search.solver=block search.order=random search.form=reference "
        "search.variant=paper search.tol=0.01 search.max_passes=50 search.max_lanes=2 "
        "search.interpolate=true search.penalty_factors={age:~0} search.nonnegative=true",
    ),
    (
        AFTER_SEARCH,
        "search.adaptive=false search.min_C=0.1 search.max_C=10 search.count=5 search.Cs=1 "
        "search.penalty=l2 search.l1_ratio=0.5 search.class_weight=balanced "
        "search.stop_early=false choice.metric=auc "
        "choice.false_positive_rate=0.1 choice.max_nnz=1000",
    ),
    (AFTER_PRUNE, "choice.max_bytes=1GB choice.max_latency_ms=1000"),
    (AFTER_PRUNE - {"prune"}, "refine.tol=0.01 refine.max_steps=50"),
    (
        {"xgboost"},
        "xgboost.starts=scratch xgboost.drop_hopeless=false xgboost.rounds=4 xgboost.patience=3 "
        "xgboost.learning_rate=0.5 xgboost.max_depth=2 xgboost.subsample=0.5 xgboost.colsample=0.5 "
        "xgboost.max_features=3 xgboost.max_rows=100",
    ),
    # These are read by stages that are not cached, or say only where the work is done. The table
    # has no text to weigh, and is too large for folds.
    (
        set(),
        "refit=false threshold.target=f1 threshold.value=0.3 discover.weighting=false "
        "discover.characters=false "
        "split.folds=0 split.repeats=3 xgboost.enabled=false compute.n_jobs=2 "
        "compute.memory_budget=1GB compute.checkpoint_seconds=5",
    ),
]
# These change which stages run, or which model is refined, so real runs check them.
BY_REAL_RUNS = {"search.plain", "search.prune", "choice.rule"}
NOT_FOR_TRAINING = "online.", "registry.", "gates.", "tracking.", "compute.scheduler"
BASE = ["compute.n_jobs=1", "xgboost.rounds=3"]


def run_stages(run):
    data, selection = select_stages(run)
    comparison = boost(run, data, selection)
    refit(run, data, selection, evaluate(run, data, selection, comparison))


def recomputed(config):
    """The cached stages that a real run does again."""
    with open_run(config) as run:
        run_stages(run)
    return set(run.seconds) - set(run.reused) - {"choose", "evaluate"}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(teaching, "MOST_ROWS", 0)
    shutil.copy(as_csv(shaped_table(1600), tmp_path), "other.csv")
    return lambda *overrides: load_config(None, "rows.csv", "label", [*BASE, *overrides])


def test_every_setting_is_accounted_for():
    changed = {item.split("&")[-1].split("=")[0] for _, row in CHANGES for item in row.split()}
    read = {key for key, _ in settings() if not key.startswith(NOT_FOR_TRAINING)}
    assert read == changed | BY_REAL_RUNS


def test_each_setting_changes_the_keys_of_just_the_stages_that_read_it(table, monkeypatch):
    entry, folders, keys = Run.entry, {}, {}

    def first_result(run, name, key, build):
        """Notes the key, and answers with the first run's folder so that nothing is computed."""
        keys[name] = key
        if name not in folders:
            folders[name] = entry(run, name, key, build)
        return folders[name]

    def keys_under(*overrides):
        keys.clear()
        with open_run(table(*overrides)) as run:
            run.data.fingerprint = lambda: "the same bytes"
            run_stages(run)
        return dict(keys)

    monkeypatch.setattr(Run, "entry", first_result)
    usual = keys_under()
    assert set(usual) == ALL
    for expected, row in CHANGES:
        for item in row.split():
            found = keys_under(*item.replace("~", " ").split("&"), "search.prune=true")
            changed = {name for name, key in found.items() if key != usual.get(name)}
            assert changed - {"rebuild"} == expected, item


def test_a_large_rebuilt_matrix_is_not_kept(table, monkeypatch):
    monkeypatch.setattr("lassoflow.training.refitting._MOST_KEPT_NNZ", 0)
    with open_run(table("split.time=age", "split.folds=0")) as run:
        data, selection = select_stages(run)
        refit(run, data, selection)
        (rebuilt,) = cache_root().glob("rebuild/[!.]*")
    assert (data.folder.exists(), rebuilt.exists()) == (True, False)
    with open_run(run.config) as run:
        refit(run, *select_stages(run))
        assert "refit" in run.reused
        assert not rebuilt.exists()


def test_real_runs_reuse_the_other_stages(table):
    assert recomputed(table()) == ALL
    assert recomputed(table("tracking.experiment=other", "gates.leak=false")) == set()
    assert recomputed(table("xgboost.max_depth=2")) == {"xgboost"}
    assert recomputed(table("choice.rule=best")) <= AFTER_PRUNE - {"prune"}
    assert recomputed(table("search.prune=false")) == AFTER_PRUNE - {"prune"}
    assert recomputed(table("search.plain=true")) == AFTER_BUILD - {"prune", "columns"}
    assert recomputed(table("search.tol=0.01")) >= {"discover", *AFTER_SEARCH}


def test_a_teacher_is_reused_until_its_rows_or_its_columns_change(table, monkeypatch):
    monkeypatch.setattr(teaching, "MOST_ROWS", 2000)
    assert recomputed(table("refit=false")) == ALL - {"refit"} | {"rules"}
    assert "rules" not in recomputed(table("refit=false", "choice.max_nnz=500"))
    assert "rules" in recomputed(table("refit=false", "choice.max_nnz=5"))  # it seeks fewer
    assert {"rules", "search"} <= recomputed(table("refit=false", "discover.steps=false"))


def test_other_folds_reuse_the_rows_and_the_matrix(table, tmp_path):
    as_csv(additive_table(200).rename(columns={"bought": "label"}), tmp_path)
    after_build = AFTER_SEARCH - {"prune", "refit"} | {"folds"}
    quick = "search.Cs=[1]", "split.repeats=1"
    assert recomputed(table(*quick, "split.folds=2")) == {"ingest", "build", *after_build}
    assert recomputed(table(*quick, "split.folds=3")) == after_build
    assert recomputed(table(*quick, "split.folds=3", "split.repeats=2")) == after_build
    assert recomputed(table(*quick, "split.folds=3", "choice.rule=best")) == {"folds", "xgboost"}
