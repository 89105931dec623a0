"""The stage that sets each model's threshold, and takes its figures on the test rows."""

from dataclasses import replace
from functools import partial

from lassoflow.models.folder import read_model
from lassoflow.models.model import Kind
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.results import Comparison, EvaluatedModel, Selection
from lassoflow.training.assessment import Assessment, miscalibration, with_threshold
from lassoflow.training.dataset import Dataset


@stage("evaluate", "setting thresholds and scoring the test rows")
def evaluate(
    run: Run, data: Dataset, selection: Selection, comparison: Comparison
) -> dict[Kind, EvaluatedModel]:
    config, evaluated = run.config, {}
    for output in filter(None, [selection, comparison.trees]):
        model = read_model(output.folder)
        folded = comparison.out_of_fold.get(model.kind)
        if folded and not model.nnz and not model.trees:
            # A constant ranks no rows, whatever the folds selected.
            constant = model.batch_proba(data.sample()[:1])
            folded = replace(folded, probabilities=constant.repeat(len(folded.labels), axis=0))
        validation = (
            partial(replace, folded) if folded else partial(data.score, model, "validation")
        )
        model = with_threshold(model, config.threshold, validation, run.warn)
        if folded and not config.data.test:
            rows = replace(folded, threshold=model.threshold)
        else:
            rows = data.score(model, "test")
        test = Assessment.of(model, rows, config.choice, data.sample())
        evaluated[model.kind] = EvaluatedModel(
            output.folder, output.key, model.threshold, test, rows
        )
        is_sampled = config.split.negative_rate < 1 and model.kind == comparison.winner
        if is_sampled and (off := miscalibration([validation(), rows])):
            run.warn(f"the model is not calibrated: it predicts {off}; raise split.negative_rate")
    return evaluated
