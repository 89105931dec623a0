"""From a problem to its curve: the plain path, the smaller models, and the choice among them.

The stages cache each step. `best_curve` runs them straight through, as a fold or an estimator does.
"""

from collections.abc import Callable, Sequence

import numpy as np

from lassoflow.datasets.engines.engine import Engine
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.pruning import Budget, Candidate, Pruner
from lassoflow.training.budgets import (
    exceeded_budget,
    has_cost_budget,
    nothing_fits,
    too_many,
)
from lassoflow.training.curve import Curve, CurvePoint, frontier
from lassoflow.training.grid import plain_paths
from lassoflow.training.problem import TrainingProblem


def best_curve(problem: TrainingProblem, engine: Engine) -> Curve:
    with problem.pruner(engine) as pruner:
        plain = problem.candidates(plain_paths(problem, pruner))
        smaller = smaller_models(problem, pruner, plain, []) if problem.prunes else []
    return chosen_curve(problem, plain, smaller)


def smaller_models(
    problem: TrainingProblem,
    pruner: Pruner,
    plain: Sequence[Candidate],
    found: list[Candidate],
    on_each: Callable[[Candidate], object] = lambda _: None,
) -> list[Candidate]:
    """`found`, completed with the elastic nets and the models pruned from the better of them."""
    choice = problem.config.choice
    fits = (lambda c: not _excess(problem, c)) if has_cost_budget(choice) else None
    budget = Budget(choice.max_nnz, fits)
    C = plain[int(np.argmin(problem.losses(plain)))].solution.penalty.C
    for candidate in pruner.extend(found, C, budget):
        on_each(candidate)
    return found


def chosen_curve(
    problem: TrainingProblem, plain: Sequence[Candidate], smaller: Sequence[Candidate]
) -> Curve:
    """The plain path or, given `smaller` models, the best one at each size."""
    choice, candidates, points, estimates = problem.config.choice, [*plain, *smaller], [], []
    for candidate, scored in zip(candidates, problem.validate(candidates), strict=True):
        C, figures = candidate.solution.penalty.C, scored.figures(choice)
        details, excess = {"objective": candidate.solution.objective}, _excess(problem, candidate)
        points.append(CurvePoint(C, C, candidate.nnz, figures, excess, candidate, details))
        estimates.append(problem.estimate(scored))
    if not (eligible := [point for point in points if point.eligible]):
        raise nothing_fits(points[0], points[0].over_budget)
    nearest_one = min(eligible, key=lambda point: (point.nnz == 0, abs(np.log(point.strength))))
    if not smaller:
        known = estimates if problem.data.can_validate else None
        return Curve.choose("C", points, known, choice.rule, nearest_one)
    best = frontier(points, [estimate.merit for estimate in estimates])
    kept = [points[k] for k in best]
    curve = Curve.choose("C", kept, [estimates[k] for k in best], choice.rule, nearest_one)
    return Curve("C", kept, curve.chosen, curve.best, plain=points[: len(plain)])


def _excess(problem: TrainingProblem, candidate: Candidate) -> str | None:
    choice = problem.config.choice
    if candidate.solution.outcome == Outcome.STOPPED_EARLY:
        return None
    if (excess := too_many(candidate.nnz, choice)) or not has_cost_budget(choice):
        return excess
    return exceeded_budget(problem.model(candidate), choice, problem.data.sample)
