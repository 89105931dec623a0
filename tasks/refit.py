"""The stage that trains the winning model again, on every row."""

from dataclasses import replace
from pathlib import Path

from lassoflow.datasets.splits import SPLITS
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Model
from lassoflow.solvers.pruning import Candidate
from lassoflow.tasks.refine import fit_warnings
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.results import EvaluatedModel, Selection
from lassoflow.training.budgets import affordable_tree_rows, exceeded_budget
from lassoflow.training.dataset import Dataset
from lassoflow.training.problem import TrainingProblem


@stage("refit", "training the winning model again on every row")
def refit(run: Run, data: Dataset, selection: Selection, winner: EvaluatedModel) -> EvaluatedModel:
    """At the same C and number of trees. The threshold and test figures stay as they were."""
    config = run.config

    def write(folder: Path) -> None:
        splits = tuple(split for split in SPLITS if data.store.n_blocks(split))
        write_model(refitted(run, data, selection.candidate, winner.model(), splits), folder)

    output = run.output("refit", [winner.key], write)
    model = read_model(output.folder)
    if excess := exceeded_budget(model, config.choice, data.sample):
        run.warn(f"the refit on all rows was dropped: {excess}")
        return winner
    run.warn(*(fit_warnings(model.fit, config) if model.fit else []))
    return replace(winner, folder=output.folder, key=output.key)


def refitted(
    run: Run, data: Dataset, found: Candidate, like: Model, splits: tuple[str, ...]
) -> Model:
    """A model of the same kind as `like`, trained on `splits`."""
    config, problem = run.config, TrainingProblem(run.config, data)
    model = problem.model(problem.refined(run.engine, found, splits), splits)
    if like.trees is None or model.nnz == 0:
        return model
    from lassoflow.training.boosting import Grower, training_sample  # loads XGBoost

    rows = training_sample(model, data, affordable_tree_rows(config, model, data), config.seed)
    return replace(model, trees=Grower(config, rows).grow(like.trees.start, like.trees.rounds)[0])
