"""Later rounds of a search start from, and reuse the packed rows of, the earlier ones."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import Solution, SolverSettings
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.solvers.starts import predicted
from support.problems import scipy_optimum, sparse_case


def solution(C, weights, intercept):
    coef = sp.csr_matrix([weights], dtype=float)
    return Solution(coef, np.array([intercept]), 0, None, Outcome.CONVERGED, 0, [], Penalty(C))


KNOWN = [solution(1, [1, 0, -3], 0), solution(100, [3, 2, -1], 1)]


@pytest.mark.parametrize(
    ("C", "weights", "intercept"),
    [
        (0.1, [1, 0, -3], 0),
        (10, [2, 1, -2], 0.5),
        (100, [3, 2, -1], 1),
        (1e4, [4.6, 3.6, 0], 1.8),  # the last weight would have changed its sign
        (1e9, [4.6, 3.6, 0], 1.8),
    ],
)
def test_a_start_lies_on_the_line_through_its_neighbours(C, weights, intercept):
    coef, found = predicted(KNOWN, C)
    np.testing.assert_allclose(coef.toarray(), [weights])
    np.testing.assert_allclose(found, [intercept])


def test_rounds_on_one_solver_each_reach_their_own_optimum():
    case = sparse_case(n_features=200, density=0.03)
    rows = ArrayRows(case.X, np.arange(2), case.y, case.weights, n_jobs=1)
    known = []
    with open_solver(rows, Penalty(1.0), SolverSettings(tol=1e-5)) as solver:
        # A stronger penalty has fewer candidates, and a mixed one has others.
        for C, l1_ratio in (0.5, 1), (3, 1), (2, 1), (2, 0.3), (0.6, 1), (30, 1):
            (found,) = solver.path(Penalty(1.0, l1_ratio), [C], known=known)
            optimum = scipy_optimum(replace(case, C=C, l1_ratio=l1_ratio))
            assert found.objective == pytest.approx(optimum, rel=1e-5)
            known = sorted([*known, found], key=lambda fit: fit.penalty.C)
