"""The stages after the choice: what each column is worth, the test figures, and the refit."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from lassoflow.configs.schema import RefineConfig
from lassoflow.core.storage import write_checked
from lassoflow.datasets.splits import SPLITS
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.pruning import Candidate
from lassoflow.training.assessment import Assessment, joined, miscalibration, with_threshold
from lassoflow.training.challenge import affordable_tree_rows
from lassoflow.training.curve import Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.doubts import about_fit
from lassoflow.training.importance import ColumnUse, column_uses
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.results import Comparison, EvaluatedModel, Selection
from lassoflow.training.runner import Runner, stage
from lassoflow.training.settings import BoostSettings

USES = "columns.json"
_LIST_OF_USES = TypeAdapter(list[ColumnUse])


def columns(run: Runner, data: Dataset, selection: Selection) -> list[ColumnUse]:
    """Empty unless there are columns to compare."""
    problem = TrainingProblem(run.settings.problem, data)
    is_table = len(data.store.featurizer.input_columns) > 1 and not data.ingested.layout.is_sparse
    is_wanted = run.settings.measures_columns and is_table and selection.nnz
    return _columns(run, problem, selection) if is_wanted and problem.validation.can_judge else []


@stage("columns", "fitting again without each column")
def _columns(run: Runner, problem: TrainingProblem, selection: Selection) -> list[ColumnUse]:
    output = run.output("columns", _write_uses, problem, selection)
    return _LIST_OF_USES.validate_json((output.folder / USES).read_bytes())


def _write_uses(folder: Path, problem: TrainingProblem, selection: Selection) -> None:
    write_checked(folder / USES, _LIST_OF_USES.dump_json(column_uses(problem, selection.candidate)))


@stage("evaluate", "setting thresholds and scoring the test rows")
def evaluate(
    run: Runner, data: Dataset, selection: Selection, comparison: Comparison
) -> dict[Kind, EvaluatedModel]:
    settings, evaluated = run.settings, {}
    for output in filter(None, [selection, comparison.trees]):
        model = read_model(output.folder)
        out_of_fold = comparison.deciding if model.trees else selection.outer.scored
        validation = partial(_held_out, data, model, "validation", out_of_fold)
        model = with_threshold(model, settings.threshold, validation, run.warn)
        rows = _held_out(data, model, "test", out_of_fold)
        test = Assessment.of(model, rows, settings.choice, data.sample())
        evaluated[model.kind] = EvaluatedModel(
            output.folder, output.key, model.threshold, test, rows
        )
        is_sampled = settings.ingest.split.negative_rate < 1 and model.kind == comparison.winner
        if is_sampled and (off := miscalibration(joined(model, [validation(), rows]))):
            run.warn(f"the model is not calibrated: it predicts {off}; raise split.negative_rate")
    return evaluated


def _held_out(data: Dataset, model: Model, split: str, out_of_fold: Scored | None) -> Scored:
    """A split's rows under the model or, if it has learned from them, the folds' predictions."""
    if split in data.scheme.unseen:
        return data.score(model, split)
    assert out_of_fold
    predictions = out_of_fold.predictions
    if not model.nnz:  # a constant ranks no rows, whatever the folds selected
        predictions = model.batch_proba(data.sample()[:1]).repeat(len(predictions), axis=0)
    return replace(out_of_fold, predictions=predictions, threshold=model.threshold)


@stage("refit", "training the winning model again on every row")
def refit(
    run: Runner, data: Dataset, selection: Selection, winner: EvaluatedModel
) -> EvaluatedModel:
    """Keeps C and the number of trees. The threshold and test figures stay as they were."""
    settings, problem = run.settings, TrainingProblem(run.settings.problem, data)
    boost = None if winner.key == selection.key else settings.boost
    output = run.output("refit", _write_refit, problem, selection, winner, settings.refine, boost)
    model = read_model(output.folder)
    if excess := settings.limits.exceeded_by(model, data.sample):
        run.warn(f"the refit on all rows was dropped: {excess}")
        return winner
    run.warn(*about_fit(model.fit, settings.refine))
    return replace(winner, folder=output.folder, key=output.key)


def _write_refit(
    folder: Path,
    problem: TrainingProblem,
    selection: Selection,
    winner: EvaluatedModel,
    refine: RefineConfig,
    boost: BoostSettings | None,
) -> None:
    splits = tuple(split for split in SPLITS if problem.data.store.blocks[split])
    model = refitted(problem, selection.candidate, winner.model(), splits, refine, boost)
    write_model(model, folder)


def stand_in(run: Runner, data: Dataset, selection: Selection, tested: Model) -> Model:
    """What the registry judges: `tested` or, if that saw the test split, one made without it."""
    if (found := selection.outer.stand_in) is None:
        return tested
    settings, splits = run.settings, data.scheme.splits[:-1]
    problem = TrainingProblem(settings.problem, data)
    model = refitted(problem, found, tested, splits, settings.refine, settings.boost)
    return replace(model, threshold=tested.threshold)


def refitted(
    problem: TrainingProblem,
    found: Candidate,
    like: Model,
    splits: tuple[str, ...],
    refine: RefineConfig,
    boost: BoostSettings | None,
) -> Model:
    """A model of the same kind as `like`, trained on `splits`. Only trees need `boost`."""
    model, data = problem.model(problem.refined(found, refine, splits), splits), problem.data
    if not (like.trees and boost and model.nnz):
        return model
    from lassoflow.training.boosting import Grower, training_sample  # loads XGBoost

    rows = training_sample(model, data, affordable_tree_rows(boost, model, data), boost.seed)
    trees, _ = Grower(boost, data.compute.n_jobs, rows).grow(like.trees.start, like.trees.rounds)
    return replace(model, trees=trees)
