"""The stage that judges a saved model on labels that arrived later."""

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.reader import Scoring
from lassoflow.models.model import Model
from lassoflow.tasks.stage import Run
from lassoflow.training.assessment import Assessment, joined, labelled
from lassoflow.training.runner import stage


@stage("assess", "scoring the labelled rows")
def assess(run: Run, model: Model) -> Assessment:
    run.data.fingerprint()  # so that the rows are those of the fingerprint that is logged
    source, parts, first, n_rows = run.data.source(), [], None, 0
    needed = frozenset(model.featurizer.input_columns)
    scoring = Scoring(needed.difference(model.inputs.optional), every_row=False)
    for batch in source.batches(needed, scoring):
        n_rows += len(batch)
        for raw, scored in labelled(model, [batch]):
            first = raw if first is None else first
            parts.append(scored)
    if not parts:
        column = model.origin.layout.label
        where = f", which the model expects in the column {column!r}" if column else ""
        raise InputError(f"{source.name} has no labels{where}")
    rows = joined(model, parts)
    run.warn(*source.warnings, *source.gaps(model.featurizer.input_columns))
    if unlabelled := n_rows - len(rows.labels):
        run.warn(f"left out {unlabelled:,} of {n_rows:,} rows, which have no label")
    return Assessment.of(model, rows, run.config.choice, first)
