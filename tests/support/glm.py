"""Our own solvers on the cases of `problems.py` and `regression.py`."""

from dataclasses import replace

from lassoflow.solvers import glm_path
from lassoflow.solvers.dispatch import open_solver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.losses import loss_of
from lassoflow.solvers.path import number_rows
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.arrays import ArrayRows


def run(case, Cs=None, family="gaussian", **options):
    options |= {"sample_weight": case.sample_weight, "offset": case.offset, **case.options}
    return glm_path(case.X, case.y, [case.C] if Cs is None else Cs, family, **options)


def solver_of(case, family="gaussian", **options):
    loss = loss_of(family, case.options.get("power"))
    if loss.has_classes:
        rows = ArrayRows.checked(case.X, case.y, case.weights, None)
    else:
        rows = number_rows(loss, case.X, case.y, case.weights, case.options.get("exposure"))
    settings = SolverSettings(fit_intercept=case.fit_intercept, **options)
    return open_solver(replace(rows, offsets=case.offset), penalty_of(case), settings, loss)


def penalty_of(case):
    return Penalty(case.C, case.l1_ratio, case.penalty_factors, signs=case.signs)


def reached(case, fit):
    return case.objective(fit.coef, fit.intercept[0])
