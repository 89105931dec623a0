"""What a log link needs beyond any loss: finite values, a safe dual, and hard labels and starts."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_tweedie_deviance

from lassoflow.solvers import InputError
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import SolverSettings, smallest_useful_C
from lassoflow.solvers.losses import tweedie
from lassoflow.solvers.losses.interface import Responses
from lassoflow.solvers.losses.tweedie import Tweedie
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.arrays import ArrayRows
from support.glm import penalty_of, reached, run, solver_of
from support.problems import sparse_case
from support.regression import amounts, numeric

pytestmark = pytest.mark.filterwarnings("error")
each_power = pytest.mark.parametrize("power", [1, 1.5, 2])
BASE = sparse_case(n_features=30, binary=True, C=0.3)


@each_power
def test_values_are_half_the_deviance_of_scikit_learn(power):
    y, scores = amounts(BASE, power).y, np.linspace(-3, 3, 300)
    halves = [
        mean_tweedie_deviance(y[[k]], np.exp(scores[[k]]), power=power) / 2 for k in range(40)
    ]
    assert Tweedie(power).values(y, scores)[:40] == pytest.approx(halves, rel=1e-12)


@pytest.mark.parametrize("power", [1, 1 + 1e-9, 1.5, 2 - 1e-9, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_finite_score_gives_finite_values(power, dtype):
    loss, largest = Tweedie(power), np.finfo(dtype).max
    scores = np.array([-largest, -1e4, -100, 0, 100, 1e4, largest], dtype)
    assert (loss.inverse_link(scores) > 0).all()
    assert np.isfinite(loss.inverse_link(scores) ** 2).all()
    for label in [1e-300, 1, 1e100] + [0] * (power < 2):
        for function in loss.values, loss.gradients, loss.hessians:
            assert np.isfinite(function(np.full(7, float(label)), scores)).all()


@each_power
def test_a_score_near_its_label_keeps_its_digits(power):
    assert Tweedie(power).values(np.ones(1), np.full(1, 1e-7)) == pytest.approx(5e-15, 1e-6, 0)


@pytest.mark.parametrize("power", [1.001, 1.5, 1.999])
def test_the_numerical_dual_errs_downwards_however_few_its_steps(power, monkeypatch):
    loss, labels = Tweedie(power), np.repeat([1e-6, 1, 1e4], 5)
    gradients = loss.gradients(labels, np.log(labels) + np.tile([-9, -0.3, 0, 0.3, 9], 3))

    def least(label, gradient):
        def tilted(score):
            return loss.values(np.array([label]), np.array([score]))[0] - gradient * score

        return minimize_scalar(tilted, (-25, 20), tol=1e-10).fun

    truth = np.array([*map(least, labels, gradients)])
    assert loss.duals(labels, gradients) == pytest.approx(truth, rel=1e-9)
    for steps in 0, 1, 2:
        monkeypatch.setattr(tweedie, "_MOST_NEWTON_STEPS", steps)
        assert (loss.duals(labels, gradients) <= truth + 1e-12 * (1 + np.abs(truth))).all()


def hardened(case, kind):
    rng, y, first = np.random.default_rng(0), case.y, np.arange(300) == 0
    if kind == "Pareto":
        return replace(case, y=y * rng.pareto(0.7, 300))
    if kind == "lognormal":
        return replace(case, y=y * rng.lognormal(0, 3, 300))
    if kind == "one huge label":
        return replace(case, y=np.where(first, 1e6 * y.mean(), y))
    if kind == "99% zeros":
        return replace(case, y=np.where(np.arange(300) < 3, 5, 1e-9 * (case.power == 2)))
    if kind == "tiny exposures":
        return replace(case, exposure=10 ** rng.uniform(-9, 0, 300))
    if kind == "little noise":
        return replace(
            case, y=1e6 * np.exp(case.X[:, 0].toarray()[:, 0] + rng.normal(0, 1e-3, 300))
        )
    columns = (case.X.toarray() + rng.choice([0, 100], 30)) * np.geomspace(1e-3, 1e6, 30)
    return replace(case, X=sp.csr_matrix(columns), penalty_factors=np.geomspace(1e-3, 1e6, 30))


KINDS = ["Pareto", "lognormal", "one huge label", "99% zeros", "tiny exposures", "little noise"]


@each_power
@pytest.mark.parametrize("kind", [*KINDS, "unscaled columns"])
def test_hard_data_is_solved_from_cold_and_from_starts_that_overflow(kind, power):
    case = hardened(amounts(BASE, power), kind)
    with solver_of(case, case.family, gap=1e-7) as solver:
        case = case.at(200 * smallest_useful_C(solver, penalty_of(case)))
        far = sp.csr_matrix(np.random.default_rng(0).normal(0, 100, (1, 30))), np.array([50.0])
        best = solver.refine(penalty_of(case), far)
        assert best.gap <= 1e-7
        for start in None, far, (best.coef / 2, best.intercept):
            (fit,) = solver.path(penalty_of(case), [case.C], start=start)
            assert reached(case, fit) == pytest.approx(reached(case, best), rel=1e-3)
            assert fit.objective == pytest.approx(reached(case, fit), rel=1e-4)


def test_a_curvature_beyond_float32_ends_the_search_with_a_warning():
    case = amounts(BASE, 2)
    case = replace(case, X=1e15 * case.X, exposure=np.full(300, 1e15))
    with pytest.warns(ConvergenceWarning, match="stalled"):
        (fit,) = run(case, family="gamma")
    assert fit.objective == pytest.approx(reached(case, fit), rel=1e-5)


@each_power
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_y_does_not_matter(power, unit):
    case, paths = amounts(BASE, power), []
    for scale in 1, unit:
        rows = ArrayRows(case.X, np.empty(0), case.y * scale, case.weights)
        with open_solver(rows, Penalty(1.0), SolverSettings(), Tweedie(power)) as solver:
            paths.append(solver.path(Penalty(1.0), np.array([0.1, 10]) / scale ** (2 - power)))
    plain, moved = paths
    np.testing.assert_allclose(moved.objectives / unit ** (2 - power), plain.objectives, rtol=1e-6)
    np.testing.assert_allclose(moved.coefs.toarray(), plain.coefs.toarray(), atol=1e-4)
    np.testing.assert_allclose(moved.intercepts - np.log(unit), plain.intercepts, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_poisson_exposure_in_any_unit_is_an_offset_of_its_logarithm(unit):
    exposure = np.random.default_rng(0).uniform(0.01, 2, 300)
    case = replace(amounts(BASE, 1, exposure=exposure), exposure=exposure * unit)
    (by_exposure,) = run(case, family="poisson", tol=1e-6)
    as_offset = replace(case, exposure=None, offset=np.log(case.exposure))
    (by_offset,) = run(as_offset, family="poisson", gap=1e-10)
    assert by_exposure.objective == pytest.approx(by_offset.objective, rel=1e-6)
    assert by_exposure.intercept == pytest.approx(by_offset.intercept, abs=1e-3)


@each_power
def test_a_constant_label_gives_the_intercept_alone(power):
    case = replace(amounts(BASE, power), y=np.full(300, 0.3))
    (fit,) = run(case, family=case.family, gap=1e-6)
    assert fit.coef.nnz == 0
    assert (fit.intercept[0], fit.objective) == pytest.approx((np.log(0.3), 0))


def test_rows_whose_labels_are_all_zero_have_no_units():
    with pytest.raises(InputError, match="every label to learn from is zero"):
        Tweedie(1).units(Responses(np.array([0.0, 4]), np.array([1.0, 0]), 0.0), True)


@each_power
def test_slopes_and_hessians_are_in_the_units_of_y(power):
    case = amounts(BASE, power, exposure=np.linspace(0.1, 2, 300))
    case = replace(case, y=1000 * case.y, C=0.3 / 1000 ** (2 - power))
    X, null_score = case.X.toarray(), np.log(case.y.sum() / case.exposure.sum())
    with solver_of(case, case.family) as solver:
        slopes = X.T @ case.losses(np.full(300, null_score))[1]
        np.testing.assert_allclose(solver.first_slopes(), np.abs(slopes), rtol=1e-9)
        fit = solver.refine(penalty_of(case))
        scores = X @ fit.coef.toarray()[0] + fit.intercept
        by_row = (case.losses(scores + 1e-5)[1] - case.losses(scores - 1e-5)[1]) / 2e-5
        centred = X - np.average(X, axis=0, weights=by_row)
        hessian = centred.T * by_row @ centred
        np.testing.assert_allclose(solver.hessian(fit.weights), hessian, atol=1e-8 * hessian.max())
        np.testing.assert_allclose(solver.curvatures(fit.weights)[0], np.diag(hessian), rtol=1e-8)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_number_of_two_values_has_the_associations_of_two_equal_classes(family):
    classes = replace(BASE, y=np.arange(300) % 2)
    with solver_of(classes, "logistic") as solver:
        expected = solver.associations()
    with solver_of(replace(numeric(BASE), y=7 + 1000.0 * classes.y), family) as solver:
        np.testing.assert_allclose(solver.associations(), expected, atol=1e-12)
    with solver_of(replace(numeric(BASE), y=np.full(300, 7.0)), family) as solver:
        assert solver.associations() is None
