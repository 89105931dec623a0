"""`Penalty.signs` in every solver, against L-BFGS-B with bounds."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from lassoflow.solvers import InputError
from lassoflow.solvers.interface import smallest_useful_C
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Method, Problem
from lassoflow.solvers.pruning import Budget, Pruner
from support.glm import penalty_of, reached, solver_of
from support.problems import scipy_optimum, sparse_case
from support.regression import POWERS, family_cases

pytestmark = pytest.mark.filterwarnings("error")
SOLVERS = [
    *((family, "auto") for family in ["logistic", "gaussian", *POWERS]),
    ("logistic", "block"),
]


def signed(case, seed=0, choices=(-1, 0, 1)):
    signs = np.random.default_rng(seed).choice(choices, case.X.shape[1])
    return replace(case, signs=signs.astype(np.int8))


@st.composite
def signed_cases(draw, family, solver):
    case = draw(family_cases(family))
    if solver == "block":
        case = replace(case, penalty_factors=None, offset=None)
    return signed(case, draw(st.integers(0, 10**6)), draw(st.sampled_from([(-1, 0, 1), (1,)])))


def obeys(case, fit):
    return (case.signs * fit.coef.toarray() >= 0).all()


def any_start(case, spread):
    coef = spread * np.random.default_rng(0).standard_normal((1, case.X.shape[1]))
    return sp.csr_matrix(coef), np.zeros(1)


@pytest.mark.parametrize(("family", "kind"), SOLVERS)
@settings(max_examples=20)
@given(st.data())
def test_search_and_refinement_match_scipy(family, kind, data):
    case = data.draw(signed_cases(family, kind))
    with solver_of(case, family, solver=kind, tol=1e-4, gap=1e-7) as solver:
        (rough,) = solver.path(penalty_of(case), [case.C])
        fit = solver.refine(penalty_of(case), rough.weights)
    optimum = scipy_optimum(case)
    assert obeys(case, rough)
    assert obeys(case, fit)
    assert reached(case, rough) <= optimum * (1 + 1e-3)
    assert fit.gap <= 1e-7
    assert reached(case, fit) == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize(("family", "kind"), SOLVERS)
@settings(max_examples=25)
@given(st.data(), st.sampled_from([0, 0.3, 3]), st.integers(1, 4), st.sampled_from([0, 0.01, 0.3]))
def test_gap_is_never_below_the_true_distance(family, kind, data, spread, steps, gap):
    case = data.draw(signed_cases(family, kind))
    with solver_of(case, family, solver=kind, gap=gap, max_steps=steps) as solver:
        fit = solver.refine(penalty_of(case), any_start(case, spread))
    assert obeys(case, fit)
    assert fit.gap >= 1 - scipy_optimum(case) / reached(case, fit) - 1e-11


@pytest.mark.parametrize("options", [{}, {"variant": "paper"}, {"solver": "block"}])
@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_every_point_on_the_way_obeys(options, l1_ratio):
    case, Cs, seen = signed(sparse_case(l1_ratio=l1_ratio)), np.geomspace(0.05, 5, 10), []
    with solver_of(case, "logistic", tol=1e-4, **options) as solver:
        watch = lambda progress: seen.extend(progress.path())  # noqa: E731
        path = solver.path(penalty_of(case), Cs, start=any_start(case, 1), callback=watch)
        further = solver.path(penalty_of(case), [0.3, 20], known=[*path])
    assert all(obeys(case, fit) for fit in [*seen, *path, *further])
    for fit in path[4], further[1]:
        at = case.at(fit.penalty.C)
        assert reached(at, fit) == pytest.approx(scipy_optimum(at), rel=3e-3)


def test_l0_obeys_and_keeps_the_strong_features_that_it_may():
    case = signed(sparse_case())
    with solver_of(case, "logistic", solver="block") as solver:
        free, held = (solver.refine(Penalty(0.3, is_l0=True, signs=s)) for s in (None, case.signs))
    assert obeys(case, held)
    assert not obeys(case, free)
    assert np.argmax(case.signs * free.coef.toarray()) in held.support


@pytest.mark.parametrize("multiple", [-2, 0.5])
def test_a_copy_stands_in_only_for_a_column_that_may_act_the_same_way(multiple):
    case = sparse_case()
    case = signed(replace(case, X=sp.hstack([case.X, multiple * case.X], format="csr")))
    with solver_of(case, "logistic") as solver:
        (rough,) = solver.path(penalty_of(case), [case.C])
        fit = solver.refine(penalty_of(case), rough.weights)
    assert reached(case, rough) == pytest.approx(scipy_optimum(case), rel=1e-3)
    assert len(fit.aliases)
    assert all(case.signs[j] == np.sign(multiple) * case.signs[k] for j, k in fit.aliases)


def test_features_that_push_against_their_signs_do_not_crowd_out_the_rest():
    """More steep features are held at zero than a working set may take in at once."""
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.random((200, 2600)) < np.where(y[:, None], 0.01, 0.3)
    X[:, 0] = rng.random(200) < np.where(y, 0.2, 0.05)
    case = signed(replace(sparse_case(), X=sp.csr_matrix(X * 1.0), y=y), choices=[1])
    with solver_of(case, "logistic") as solver:
        (rough,) = solver.path(penalty_of(case), [case.C])
        fit = solver.refine(penalty_of(case), any_start(case, 0))
    assert rough.support.tolist() == fit.support.tolist() == [0]


@pytest.mark.parametrize("kind", ["auto", "block"])
def test_the_grid_starts_where_an_allowed_feature_enters(kind):
    case = sparse_case()
    slopes = case.X.T @ (case.y - case.y.mean())
    case = replace(case, signs=np.where(abs(slopes) > 3, -np.sign(slopes), 0).astype(np.int8))
    with solver_of(case, "logistic", solver=kind) as solver:
        first = smallest_useful_C(solver, penalty_of(case))
        none = smallest_useful_C(solver, Penalty(1.0, signs=-np.sign(slopes).astype(np.int8)))
    assert first == pytest.approx(1 / abs(slopes)[case.signs == 0].max())
    assert none is None


def test_pruned_and_dense_models_obey():
    case = signed(sparse_case())

    def losses(candidates):
        return [reached(case, candidate.solution) for candidate in candidates]

    with solver_of(case, "logistic", gap=1e-8) as solver:
        problem = Problem(solver, penalty_of(case))
        pruner = Pruner([problem], losses, float)
        found = [pruner.best(Method(0.0), 1), *pruner.extend([], 1, Budget(5))]
        fit = problem.refine(found[-1].method, found[-1].solution)
    assert found[-1].method.pruned
    assert all(obeys(case, candidate.solution) for candidate in found)
    assert obeys(case, fit)
    assert fit.gap <= 1e-8


def test_many_classes_are_refused():
    case = signed(replace(sparse_case(), y=np.arange(300) % 3))
    with pytest.raises(InputError, match="two classes, not 3"), solver_of(case, "logistic"):
        pass
