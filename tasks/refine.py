"""The stage that solves the chosen C to a certified optimum."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.models.folder import read_model, save_model
from lassoflow.models.model import Fit, Model
from lassoflow.models.training.budgets import exceeded_budget
from lassoflow.solvers import batch
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.penalty import Penalty
from lassoflow.tasks.choose import Curve, nothing_fits
from lassoflow.tasks.data import Dataset, training_rows
from lassoflow.tasks.lanes import lane_weights
from lassoflow.tasks.linear import linear_model
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Output, Run, stage

if TYPE_CHECKING:
    from lassoflow.solvers.batch import Refined
    from lassoflow.solvers.multinomial import MultinomialFit

ALIASES = "aliases.json"


@dataclass(frozen=True)
class Selection(Output):
    """The refined linear model, and its position on the curve."""

    lane: int
    nnz: int
    fit: Fit

    def model(self) -> Model:
        return read_model(self.folder)

    def aliases(self) -> dict[str, list[str]]:
        """For a selected feature, those left out because they equal it on every training row."""
        return json.loads((self.folder / ALIASES).read_bytes())


@stage("refine", "solving the chosen C to a certified optimum")
def refine(run: Run, data: Dataset, searched: Searched, curve: Curve) -> Selection:
    config = run.config

    def write(lane: int, folder: Path) -> None:
        model, aliases = refined_model(config, data, searched, lane)
        save_model(model, folder)
        (folder / ALIASES).write_text(json.dumps(_by_name(aliases, data), indent=1))

    # Refinement can add features; a model that outgrows a budget gives way to a smaller C.
    for lane in range(curve.choice.index, -1, -1):
        output = run.output("refine", [searched.key, lane, config.refine], partial(write, lane))
        model = read_model(output.folder)
        excess = exceeded_budget(model, config.choice, data)
        if excess is None and model.fit:
            run.warn(*fit_warnings(model.fit, config))
            if model.nnz == 0:
                run.warn(_explain_empty(curve, lane))
            return Selection(output.folder, output.key, lane, model.nnz, model.fit)
        run.warn(f"C={curve.points[lane].C:.3g} was passed over: after refinement, {excess}")
    raise nothing_fits(curve.points[0].C, excess)


def refined_model(
    config: Config,
    data: Dataset,
    searched: Searched,
    lane: int,
    splits: tuple[str, ...] = ("train",),
) -> tuple[Model, np.ndarray]:
    """The optimum on `splits` at one lane's C, and pairs of a selected column and its copy."""
    search, path = config.search, searched.path()
    C, (coef, intercepts) = float(path.Cs[lane]), lane_weights(path, [lane])
    refined: Refined | MultinomialFit
    if search.uses_block_solver(len(data.store.classes)):
        from lassoflow.tasks.block import BlockSolver  # loads scikit-learn

        refined = BlockSolver(config, data.store, splits).refine(C, (coef, intercepts))
        aliases = np.empty((0, 2), np.int64)
    else:
        with training_rows(config, data.store, list(splits)) as rows:
            refined = batch.refine(
                rows,
                Penalty(C, search.l1_ratio),
                coef,
                intercepts[0],
                fit_intercept=search.fit_intercept,
                tol=config.refine.tol,
            )
        aliases = refined.aliases
    fit = Fit(
        C=C,
        penalty=search.penalty,
        l1_ratio=search.l1_ratio,
        objective=refined.objective,
        gap=refined.gap,
        outcome=refined.outcome,
    )
    return linear_model(config, data, refined.coef, refined.intercept, fit, splits), aliases


def _by_name(aliases: np.ndarray, data: Dataset) -> dict[str, list[str]]:
    copies: dict[str, list[str]] = {}
    names = data.store.featurizer.names(aliases.ravel())
    for selected, copy in zip(names[::2], names[1::2], strict=True):
        copies.setdefault(selected, []).append(copy)
    return copies


def fit_warnings(fit: Fit, config: Config) -> list[str]:
    if fit.outcome == Outcome.CONVERGED:
        return []
    if fit.gap is None:
        return [f"refinement ended short ({fit.outcome}): the objective was still falling"]
    return [
        f"refinement ended short ({fit.outcome}): its duality gap is {fit.gap:.2g}, "
        f"and refine.tol asks for {config.refine.tol:g}"
    ]


def _explain_empty(curve: Curve, lane: int) -> str:
    message = "no feature was selected, so the model gives every row the same probability"
    if first := next((point for point in curve.points[lane + 1 :] if point.nnz), None):
        return f"{message}; features enter at C={first.C:.3g}"
    return f"{message}; no C in the grid selects any"
