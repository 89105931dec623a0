"""The stage that solves the chosen C to a certified optimum."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Fit
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.results import ALIASES, Selection
from lassoflow.training.budgets import exceeded_budget, nothing_fits
from lassoflow.training.curve import Curve, CurvePoint
from lassoflow.training.dataset import Dataset
from lassoflow.training.problem import TrainingProblem


@stage("refine", "solving the chosen C to a certified optimum")
def refine(run: Run, data: Dataset, searched: Searched, curve: Curve) -> Selection:
    config, problem = run.config, TrainingProblem(run.config, data)

    def write(point: CurvePoint, folder: Path) -> None:
        assert point.candidate
        refined = problem.refined(run.engine, point.candidate)
        write_model(problem.model(refined), folder)
        names = data.store.featurizer.names(refined.solution.aliases.ravel())
        copies = defaultdict(list)
        for selected, copy in zip(names[::2], names[1::2], strict=True):
            copies[selected].append(copy)
        (folder / ALIASES).write_text(json.dumps(copies, indent=1))

    # Refinement can add features; a model that outgrows a budget gives way to a smaller one.
    for point in curve.points[curve.points.index(curve.chosen) :: -1]:
        inputs = [searched.key, point.C, point.method, point.nnz, config.refine]
        output = run.output("refine", inputs, partial(write, point))
        model = read_model(output.folder)
        excess = exceeded_budget(model, config.choice, data.sample)
        if excess is None and model.fit:
            run.warn(*fit_warnings(model.fit, config))
            if model.nnz == 0:
                run.warn(_explain_empty(curve, point))
            return Selection(
                output.folder, output.key, replace(curve, chosen=point), model.nnz, model.fit
            )
        run.warn(f"C={point.C:.3g} was passed over: after refinement, {excess}")
    raise nothing_fits(curve.points[0], excess)


def fit_warnings(fit: Fit, config: Config) -> list[str]:
    if fit.outcome == Outcome.CONVERGED:
        return []
    if fit.gap is None:
        return [f"refinement ended short ({fit.outcome}): the objective was still falling"]
    return [
        f"refinement ended short ({fit.outcome}): its duality gap is {fit.gap:.2g}, "
        f"and refine.tol asks for {config.refine.tol:g}"
    ]


def _explain_empty(curve: Curve, chosen: CurvePoint) -> str:
    message = "no feature was selected, so the model gives every row the same probability"
    points = curve.plain or curve.points
    if first := next((p for p in points if p.nnz and p.strength > chosen.strength), None):
        return f"{message}; features enter at C={first.C:.3g}"
    return f"{message}; no C in the grid selects any"
