"""The stage that measures every C on the validation rows, and chooses one."""

from dataclasses import dataclass

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.models.training.budgets import exceeded_budget, has_budget
from lassoflow.solvers.batch import PathResult
from lassoflow.solvers.evaluation.choice import Choice, choose_C
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.lanes import lane_weights, used_features
from lassoflow.tasks.linear import linear_model
from lassoflow.tasks.scoring import Figures, score_lanes
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, stage


@dataclass(frozen=True)
class Point:
    """One C as the search left it, with its validation figures."""

    C: float
    nnz: int
    objective: float
    outcome: Outcome
    figures: Figures
    over_budget: str | None

    @property
    def eligible(self) -> bool:
        return not self.over_budget and self.outcome != Outcome.STOPPED_EARLY


@dataclass(frozen=True)
class Curve:
    """Sparsity against accuracy, by rising C."""

    points: list[Point]
    choice: Choice


@stage("choose", "scoring every C on the validation rows")
def choose(run: Run, data: Dataset, searched: Searched) -> Curve:
    config, path = run.config, searched.path()
    points, estimates = [], []
    for lane, scored in enumerate(score_lanes(config, data, path, range(len(path.Cs)))):
        estimates.append(scored.estimate(config.choice))
        points.append(
            Point(
                C=float(path.Cs[lane]),
                nnz=len(used_features(lane_weights(path, [lane])[0])),
                objective=float(path.objectives[lane]),
                outcome=path.outcomes[lane],
                figures=scored.figures(config.choice),
                over_budget=_over_budget(run, data, path, lane),
            )
        )
    eligible = [point.eligible for point in points]
    if not any(eligible):
        raise nothing_fits(points[0].C, points[0].over_budget)
    if data.can_validate:
        nnz = [point.nnz for point in points]
        choice = choose_C(path.Cs, nnz, estimates, rule=config.choice.rule, eligible=eligible)
    else:
        nearest = min(
            np.flatnonzero(eligible).tolist(),
            key=lambda lane: (points[lane].nnz == 0, abs(np.log(points[lane].C))),
        )
        choice = Choice(nearest, nearest, None)
    curve = Curve(points, choice)
    run.warn(*_warnings(curve, data))
    return curve


def nothing_fits(smallest_C: float, excess: str | None) -> InputError:
    return InputError(
        f"no model fits the budget: even at C={smallest_C:.3g}, {excess}; "
        "raise the budget or lower search.min_C"
    )


def _over_budget(run: Run, data: Dataset, path: PathResult, lane: int) -> str | None:
    if not has_budget(run.config.choice) or path.outcomes[lane] == Outcome.STOPPED_EARLY:
        return None
    model = linear_model(run.config, data, *lane_weights(path, [lane]))
    return exceeded_budget(model, run.config.choice, data)


def _warnings(curve: Curve, data: Dataset) -> list[str]:
    C, warnings = curve.points[curve.choice.index].C, []
    if not data.can_validate and len(curve.points) > 1:
        warnings.append(f"with no validation rows of two classes, C={C:.3g} is a default")
    if edge := curve.choice.edge:
        advice = "raise search.max_C" if edge == "largest" else "lower search.min_C"
        warnings.append(f"the chosen C={C:.3g} is the grid's {edge}: {advice} to look further")
    if short := [f"{p.C:.3g}" for p in curve.points if p.outcome == Outcome.OUT_OF_STEPS]:
        warnings.append(f"the search reached search.max_passes at C={', '.join(short)}")
    return warnings
