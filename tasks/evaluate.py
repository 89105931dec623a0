"""The stage that sets each model's threshold, and takes its figures on the test rows."""

from functools import partial

from lassoflow.models.curve import with_threshold
from lassoflow.models.folder import read_model
from lassoflow.models.model import Kind
from lassoflow.models.training.problem import Dataset
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.results import Comparison, EvaluatedModel, Selection


@stage("evaluate", "setting thresholds and scoring the test rows")
def evaluate(
    run: Run, data: Dataset, selection: Selection, comparison: Comparison
) -> dict[Kind, EvaluatedModel]:
    evaluated, classes = {}, data.store.classes
    for output in filter(None, [selection, comparison.trees]):
        model = read_model(output.folder)
        validation = partial(data.score, model, "validation")
        model = with_threshold(model, run.config.threshold, validation, run.warn)
        rows = data.score(model, "test")
        per_class = rows.per_class(classes) if len(classes) > 2 else None
        test = rows.figures(run.config.choice), rows, per_class
        evaluated[model.kind] = EvaluatedModel(output.folder, output.key, model.threshold, *test)
    return evaluated
