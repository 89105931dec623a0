"""The stage that measures every C on the validation rows, and chooses one."""

import numpy as np

from lassoflow.models.curve import Curve, CurvePoint
from lassoflow.models.training.budgets import exceeded_budget, has_budget, nothing_fits
from lassoflow.models.training.problem import Dataset, TrainingProblem
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking import names


@stage("choose", "scoring every C on the validation rows")
def choose(run: Run, data: Dataset, searched: Searched) -> Curve:
    choice, problem = run.config.choice, TrainingProblem(run.config, data)
    solutions, points, estimates = list(searched.path), [], []
    for solution, scored in zip(solutions, problem.validate(solutions), strict=True):
        C, excess = solution.penalty.C, None
        if has_budget(choice) and solution.outcome != Outcome.STOPPED_EARLY:
            excess = exceeded_budget(problem.model(solution), choice, data.sample)
        figures, details = scored.figures(choice), {names.OBJECTIVE: solution.objective}
        points.append(CurvePoint(C, C, len(solution.support), figures, excess, solution, details))
        estimates.append(scored.estimate(choice))
    if not (eligible := [point for point in points if point.eligible]):
        raise nothing_fits(points[0], points[0].over_budget)
    nearest_one = min(eligible, key=lambda point: (point.nnz == 0, abs(np.log(point.strength))))
    curve = Curve.choose(
        "C", points, estimates if data.can_validate else None, choice.rule, nearest_one
    )
    C = curve.chosen.strength
    if not data.can_validate and len(points) > 1:
        run.warn(f"with no validation rows of two classes, C={C:.3g} is a default")
    if edge := curve.edge:
        advice = "raise search.max_C" if edge == "largest" else "lower search.min_C"
        run.warn(f"the chosen C={C:.3g} is the grid's {edge}: {advice} to look further")
    if short := [f"{p.C:.3g}" for p in points if p.outcome == Outcome.OUT_OF_STEPS]:
        run.warn(f"the search reached search.max_passes at C={', '.join(short)}")
    return curve
