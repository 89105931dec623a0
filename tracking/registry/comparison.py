"""Compares a new model with the champion, on rows that neither trained on."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, counted
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import among
from lassoflow.datasets.features.plan import exact_name
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.models.model import Model, Origin
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel
from lassoflow.training.assessment import joined, labelled
from lassoflow.training.curve import Scored
from lassoflow.training.seen_rows import row_marks, unseen_by


@dataclass(frozen=True)
class HeldOut:
    """The new model's held-out rows, scored by both models.

    Attributes
    ----------
    new, old : the scores of the new model, and of the champion if it has any.
    obstacle : why the champion could not score the rows.
    shared : marks the rows that the champion had not trained on when it scored them.
    groups : each row's value in the columns by which `gates.floors` groups the rows.
    """

    new: Scored
    old: Scored | None
    obstacle: str | None
    shared: np.ndarray
    groups: dict[str, pa.Array]


@dataclass(frozen=True)
class Verdict:
    """The outcome of a comparison. `figures` is empty if the models could not be compared."""

    passed: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)


def score_held_out(
    config: Config, candidate: NewModel, champion: CurrentChampion | None
) -> HeldOut:
    model = candidate.judged or candidate.model
    columns = candidate.model.origin.layout.feature_columns
    by = {f.by: exact_name(f.by, columns, "gates.floors") for f in config.gates.floors if f.by}
    obstacle = difference_in_task(model.origin, champion.model.origin) if champion else None
    needed = {*by.values(), *(_columns_of(champion.model) if champion else ())}
    new, old, shared = [], [model.target.no_predictions()], [np.empty(0, bool)]
    groups = {name: [as_categories(pa.nulls(0))] for name in by}
    for batch, part in labelled(model, candidate.held_out(needed)):
        new.append(part)
        for name, values in groups.items():
            values.append(as_categories(Cells(batch).column(by[name])))
        try:
            if champion and not obstacle:
                _check_recognisable(candidate.model, champion.model, batch)
                predictions, is_fair = _champion_scores(champion, batch)
                old.append(predictions)
                shared.append(is_fair)
        except InputError as cause:
            obstacle = f"cannot score this run's rows: {cause}"
    scored = joined(model, new)
    by_row = {name: pa.concat_arrays(values) for name, values in groups.items()}
    if champion is None or obstacle:
        return HeldOut(scored, None, obstacle, np.ones(len(scored.labels), bool), by_row)
    theirs = replace(scored, predictions=np.vstack(old), threshold=champion.model.threshold)
    return HeldOut(scored, theirs, None, np.concatenate(shared), by_row)


def _champion_scores(champion: CurrentChampion, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The champion's predictions, and which rows it scored without having learned them.

    An online champion may have learned a row since. Its prediction from before that is used.
    """
    origin, profile = champion.model.origin, champion.profile
    predictions = champion.model.batch_proba(batch)
    is_fair = unseen_by(origin, profile.marks, batch)
    if profile.forecasts is not None:
        (known, forecasts), marks = profile.forecasts, row_marks(origin.split_rule, batch)
        recalled = among(marks, known)
        positive = forecasts[np.searchsorted(known, marks[recalled])]
        predictions[recalled] = np.column_stack([1 - positive, positive])
        is_fair |= recalled
    return predictions, is_fair


def compare(
    config: Config, candidate: NewModel, champion: CurrentChampion, rows: HeldOut
) -> Verdict:
    metric = config.choice.metric
    if rows.old is None:
        return Verdict(False, f"{champion} {rows.obstacle}")
    scored = [rows.new.subset(rows.shared), rows.old.subset(rows.shared)]
    count, needed = int(np.count_nonzero(scored[0].weights)), config.registry.min_rows
    if count < needed:
        return Verdict(
            False,
            f"it cannot be compared with {champion}: they share {counted(count, 'row')} that "
            f"neither trained on, and registry.min_rows is {needed}",
        )
    new, old = (side.estimate(config.choice) for side in scored)
    if math.isnan(new.value) or math.isnan(old.value):
        return Verdict(False, f"{metric} is undefined on the rows that neither model trained on")
    error = new.paired_error(old)
    passed = not old.beats(new, config.registry.tolerance)
    reason = (
        f"it is {'no worse' if passed else 'worse'} than {champion}, with {metric} {new.value:.4f} "
        f"against {old.value:.4f} on {counted(count, 'row')} that neither trained on "
        f"(standard error of the difference {error:.2g})"
    )
    if candidate.judged:
        reason += "; it was scored before it learned those rows"
    if champion.profile.forecasts is not None and candidate.forecasts is None:
        reason += f"; {champion} learns online, and predicted those rows before it learned them"
    figures = {"newcomer": new.value, "holder": old.value, "paired_error": error, "rows": count}
    return Verdict(passed, reason, figures)


def difference_in_task(new_model: Origin, champion: Origin) -> str | None:
    """How the champion's task differs from the new model's, as the end of a sentence about it."""
    new, old = new_model.layout, champion.layout
    if new.is_sparse != old.is_sparse or (new.format == "vw") != (old.format == "vw"):
        return f"reads {old.format} data"
    if new_model.target.classes != champion.target.classes:
        return "predicts other classes"
    if new.label != old.label:
        return f"predicts the column {old.label!r}"
    return None


def _check_recognisable(new_model: Model, champion: Model, batch: pa.Table) -> None:
    """Refuse rows that lack a column by which the champion recognises its training rows.

    Their hashes would differ, so they would pass for unseen rows. In JSON Lines an absent key is
    an empty cell, which no hash counts.
    """
    rule, layout = champion.origin.split_rule, new_model.origin.layout
    lacking = set(rule.columns) - set(batch.column_names)
    if lacking and rule.key is None and not layout.is_sparse and layout.format != "jsonl":
        raise InputError(f"without the column {min(lacking)!r} it cannot recognise its own rows")


def _columns_of(model: Model) -> list[str]:
    """The columns needed to score a row, and to tell whether the model trained on it."""
    rule = model.origin.split_rule
    return [*model.featurizer.input_columns, *rule.columns, *filter(None, [rule.key])]
