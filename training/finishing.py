"""The stages after the choice: what each column is worth, and the test figures."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from lassoflow.core.storage import write_checked
from lassoflow.models.folder import read_model
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.training.assessment import Assessment, joined, miscalibration, with_threshold
from lassoflow.training.curve import Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.importance import ColumnUse, column_uses
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.results import Comparison, EvaluatedModel, Selection
from lassoflow.training.runner import Runner, stage

USES = "columns.json"
MOST_FOR_BEATEN_TREES = 200_000  # held-out rows, since trees are slow to score
_ENOUGH_UNITS = 10  # to show by themselves how far days or groups vary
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


@stage("evaluate", "scoring the test rows")
def evaluate(
    run: Runner, data: Dataset, selection: Selection, comparison: Comparison
) -> dict[Kind, EvaluatedModel]:
    evaluated = {}
    for output in filter(None, [selection, comparison.trees]):
        model = read_model(output.folder)
        out_of_fold = comparison.deciding if model.trees else selection.outer.scored
        held_out = cache(partial(_held_out, data, model, out_of_fold, comparison.winner))
        model, rows = _tested(run, data, model, held_out)
        test = Assessment.of(model, rows, run.settings.choice, data.sample(), data.compute.n_jobs)
        evaluated[model.kind] = EvaluatedModel(
            output.folder, output.key, model.threshold, test, replace(rows, wider=None)
        )
        is_sampled = run.settings.ingest.split.negative_rate < 1 and model.kind == comparison.winner
        if is_sampled and (off := miscalibration(_together(model, held_out("validation"), rows))):
            run.warn(f"the model is not calibrated: it predicts {off}; raise split.negative_rate")
    return evaluated


def _tested(
    run: Runner, data: Dataset, model: Model, held_out: Callable[[str], Scored]
) -> tuple[Model, Scored]:
    """The model with its threshold, and the test rows under it."""
    settings, validation = run.settings, partial(held_out, "validation")
    model = with_threshold(model, settings.threshold, settings.choice.metric, validation, run.warn)
    rows = replace(held_out("test"), threshold=model.threshold)
    may_borrow = "validation" in data.scheme.unseen and not settings.scheme.has_test_file
    if may_borrow and 0 < (rows.n_units or 0) < _ENOUGH_UNITS:
        return model, replace(rows, wider=_together(model, validation(), rows))
    return model, rows


def _together(model: Model, *parts: Scored) -> Scored:
    """The rows of splits that share no unit."""
    numbers = [np.arange(len(p.labels)) if p.units is None else p.units for p in parts]
    keys = np.concatenate([units * len(parts) + k for k, units in enumerate(numbers)])
    return replace(joined(model, parts), units=units_of(keys))


def _held_out(
    data: Dataset, model: Model, out_of_fold: Scored | None, winner: Kind, split: str
) -> Scored:
    """A split's rows under the model or, if it has learned from them, the folds' predictions."""
    if split in data.scheme.unseen:
        n_rows, marks = data.ingested.n_rows(split), None
        if model.trees and model.kind != winner and n_rows > MOST_FOR_BEATEN_TREES:
            marks = np.zeros(n_rows, bool)
            marks[np.random.default_rng(0).choice(n_rows, MOST_FOR_BEATEN_TREES, False)] = True
        return data.score_own(model, split, marks)
    assert out_of_fold
    predictions = out_of_fold.predictions
    if not model.nnz:  # a constant ranks no rows, whatever the folds selected
        predictions = model.batch_predictions(data.sample()[:1]).repeat(len(predictions), axis=0)
    return replace(out_of_fold, predictions=predictions, threshold=model.threshold)
