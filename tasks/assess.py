"""The stage that judges a saved model on labels that arrived later."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.ingestion.repeats import Repeats
from lassoflow.datasets.readers.reader import Scoring
from lassoflow.datasets.splits import SplitRule
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.folds import units_of
from lassoflow.tasks.stage import Run
from lassoflow.training.assessment import Assessment, joined, labelled
from lassoflow.training.runner import stage
from lassoflow.training.seen_rows import LearnedRows, unit_keys

_ROW = np.dtype([("key", "u8"), ("unit", "f8"), ("is_learned", "?")])


@stage("assess", "scoring the labelled rows")
def assess(run: Run, model: Model, learned: LearnedRows | None) -> Assessment:
    """The rows that the model has `learned` are left out, if those are known."""
    fingerprint = run.data.fingerprint()  # so that the rows are those of the logged fingerprint
    source, parts, first, n_rows, described = run.data.source(), [], None, 0, []
    needed, rule = frozenset(model.featurizer.input_columns), model.origin.split_rule
    scoring = Scoring(needed.difference(model.inputs.optional), every_row=False)
    exposure = model.target.exposure
    telling = {*rule.columns, *filter(None, [rule.key, rule.time_column, exposure])}
    for batch in source.batches(needed | telling, scoring, dated=True):
        n_rows += len(batch)
        for raw, scored in labelled(model, [batch]):
            first = raw if first is None else first
            parts.append(scored)
            described.append(_describe(raw, rule, learned))
    if not parts:
        column = model.origin.layout.label
        where = f", which the model expects in the column {column!r}" if column else ""
        raise InputError(f"{source.name} has no labels{where}")
    rows, about = joined(model, parts), np.concatenate(described)
    run.warn(*source.warnings, *source.gaps(model.featurizer.input_columns))
    if unlabelled := n_rows - len(rows.labels):
        run.warn(f"left out {unlabelled:,} of {n_rows:,} rows, which have no label")
    is_common = among(
        about["key"], Repeats.of(about["key"], model.target.values(rows.labels)).common
    )
    is_learned = about["is_learned"]
    if learned is None:
        run.warn("no MLflow run here tells which rows the model learned from, so all rows count")
    elif learned.fingerprint == fingerprint:
        is_learned[:] = True
    elif not len(learned.common):  # an online model cannot tell a pattern from a row
        is_learned &= ~is_common
    if is_learned.all():
        raise InputError(
            f"the model has learned from all {len(is_learned):,} labelled rows of {source.name}, "
            "so they cannot judge it; evaluate it on other rows, or see its run's test figures"
        )
    if count := int(is_learned.sum()):
        run.warn(f"left out {count:,} of {n_rows:,} rows, which the model has learned from")
    units = _units(about[~is_learned], is_common[~is_learned])
    rows = replace(rows.subset(~is_learned), units=units)
    found = Assessment.of(model, rows, run.config.choice, first)
    return replace(found, figures=found.figures | {"learned_rows": count})


def _describe(batch: pa.Table, rule: SplitRule, learned: LearnedRows | None) -> np.ndarray:
    cells, rows = Cells(batch), np.zeros(len(batch), _ROW)
    rows["key"], rows["unit"] = rule.row_keys(cells), unit_keys(rule, cells)
    rows["is_learned"] = learned.among(rule, cells) if learned else False
    return rows


def _units(rows: np.ndarray, is_common: np.ndarray) -> np.ndarray | None:
    """Groups or days, if there are several. Otherwise copies of a row count as one."""
    if (units := units_of(rows["unit"])) is not None and units.any():
        return units
    return units_of(rows["key"] + is_common * np.arange(len(rows), dtype=np.uint64))
