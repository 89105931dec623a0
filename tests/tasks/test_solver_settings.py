"""Stages and estimators are thin callers of one solver, so they give the same model."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.solvers import BlockProximalClassifier, L1LogisticRegression
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training import problem
from lassoflow.training.procedure import build, search
from support.pipeline import additive_table, as_csv, pets_table, quick_config
from support.stores import matrix_of
from support.trained import linear_model_of, selection_of

TOL = 1e-9
COLOURS = [f"colour={name}" for name in ("red", "green", "blue", "black")]


def l1(**options):
    return L1LogisticRegression(0.3, tol=TOL, **options)


def block(**options):
    return BlockProximalClassifier(C=0.3, tol=TOL, **options)


@pytest.mark.parametrize(
    ("table", "overrides", "estimator"),
    [
        (additive_table, [], l1()),
        (additive_table, ["search.l1_ratio=0.4"], l1(l1_ratio=0.4)),
        (additive_table, ["search.penalty=l2"], l1(l1_ratio=0)),
        (additive_table, ["search.fit_intercept=false"], l1(fit_intercept=False)),
        (additive_table, ["search.class_weight=balanced"], l1(class_weight="balanced")),
        (
            additive_table,
            ["search.penalty_factors={noise: 0, colour: 3, colour=red: 0.5}"],
            l1(penalty_factors={"noise": 0} | dict.fromkeys(COLOURS, 3) | {"colour=red": 0.5}),
        ),
        (additive_table, ["search.solver=block"], block()),
        (pets_table, [], l1()),
        (pets_table, ["search.form=reference"], block(form="reference")),
    ],
)
def test_stages_and_estimators_give_the_same_model(table, overrides, estimator, tmp_path):
    settings = ["search.Cs=0.3", f"refine.tol={TOL}", "features.columns.noise.bins=0", *overrides]
    data = as_csv(table(900).assign(noise=np.random.default_rng(1).normal(size=900)), tmp_path)
    config = quick_config(data, *settings, label="0")
    with open_run(config) as run:
        store = build(run, ingest(run)).store
    X = pd.DataFrame(matrix_of(store, "train").toarray(), columns=store.featurizer.names())
    estimator.fit(X, store.labels("train"))
    model = selection_of(config).model()
    weights = pd.DataFrame(model.weights, columns=model.feature_names)
    assert model.fit.objective == pytest.approx(estimator.objective_, rel=10 * TOL)
    # One-hot columns and the intercept can trade weight at no cost, but the scores are unique.
    ours = (X[weights.columns] @ weights.T).to_numpy()
    theirs = X.to_numpy() @ estimator.coef_.T
    shift = ours - theirs - (ours - theirs).mean(axis=0)
    assert np.abs(shift - shift.mean(axis=1, keepdims=True) * (len(weights) > 1)).max() < 2e-3


def test_every_solver_option_can_be_set_from_a_flow(tmp_path, monkeypatch):
    overrides = {
        "search": "solver=block fit_intercept=false tol=0.5 max_passes=7 variant=paper max_lanes=2 "
        "interpolate=false order=random form=reference",
        "refine": "tol=0.25 max_steps=3",
        "compute": "memory_budget=1MB",
    }
    given = [f"{name}.{item}" for name, items in overrides.items() for item in items.split()]
    opened = []

    def recording(rows, penalty, settings, loss):
        opened.append(settings)
        return open_solver(rows, penalty, settings, loss)

    monkeypatch.setattr(problem, "open_solver", recording)
    linear_model_of(as_csv(pets_table(300), tmp_path), *given, "seed=4")
    (refining,) = opened
    unchanged = dict(asdict(refining).items() & asdict(SolverSettings()).items())
    assert {*unchanged} == {"first_epoch", "packs_all"}  # only glm_path and the pruner set them


@pytest.mark.parametrize("is_bound", [False, True])
def test_the_search_loads_the_vocabulary_only_to_bind_signs(is_bound, tmp_path, monkeypatch):
    config = quick_config(
        as_csv(additive_table(300), tmp_path), f"search.nonnegative={is_bound}", label="bought"
    )
    loaded, load = [], FittedFeaturizer.open
    with open_run(config) as run:
        data = build(run, ingest(run))
        monkeypatch.setattr(FittedFeaturizer, "open", lambda at: loaded.append(at) or load(at))
        search(run, data)
    assert bool(loaded) == is_bound


def test_a_factor_for_a_column_that_is_not_there_is_refused(tmp_path):
    data = as_csv(additive_table(300), tmp_path)
    with pytest.raises(InputError, match="penalty_factors names 'colur'"):
        linear_model_of(data, "search.penalty_factors={colur: 0}", label="bought")


def test_class_weights_name_labels_as_the_data_does(tmp_path):
    table = additive_table(300)
    data = as_csv(table.assign(bought=np.where(table["bought"] == "yes", 1, -1)), tmp_path)
    plain, signed, unweighted = (
        linear_model_of(data, "search.Cs=1", f"search.class_weight={weights}", label="bought")
        for weights in ("{1: 5}", "{+1: 5}", "")
    )
    assert plain.fit.objective == signed.fit.objective > unweighted.fit.objective
