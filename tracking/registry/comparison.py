"""Compares a candidate for the `champion` alias with its holder, on rows new to both."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.plan import exact_name
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.models.model import Model, Origin
from lassoflow.tracking.registry.candidate import Candidate, CurrentChampion
from lassoflow.training.assessment import joined, labelled
from lassoflow.training.curve import Scored
from lassoflow.training.seen_rows import among, row_marks, unseen_by


@dataclass(frozen=True)
class HeldOut:
    """The candidate's held-out rows, under both models.

    Attributes
    ----------
    old, obstacle : the holder's scores; or, if there is a holder, why it has none.
    shared : marks the rows that the holder had not trained on when it scored them.
    groups : each row's value in the columns that floors go by.
    """

    new: Scored
    old: Scored | None
    obstacle: str | None
    shared: np.ndarray
    groups: dict[str, pa.Array]


@dataclass(frozen=True)
class Verdict:
    """`figures` is empty where the models could not be compared."""

    passed: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)


def score_held_out(config: Config, candidate: Candidate, holder: CurrentChampion | None) -> HeldOut:
    model = candidate.judged or candidate.model
    columns = candidate.model.origin.layout.feature_columns
    by = {f.by: exact_name(f.by, columns, "gates.floors") for f in config.gates.floors if f.by}
    obstacle = difference_in_task(model.origin, holder.model.origin) if holder else None
    needed = {*by.values(), *(_columns_of(holder.model) if holder else ())}
    new, old, shared = [], [np.empty((0, len(model.classes)))], [np.empty(0, bool)]
    groups = {name: [as_categories(pa.nulls(0))] for name in by}
    for batch, part in labelled(model, candidate.held_out(needed)):
        new.append(part)
        for name, values in groups.items():
            values.append(as_categories(Cells(batch).column(by[name])))
        try:
            if holder and not obstacle:
                _check_recognisable(candidate.model, holder.model, batch)
                probabilities, is_fair = _holders_scores(holder, batch)
                old.append(probabilities)
                shared.append(is_fair)
        except InputError as cause:
            obstacle = f"cannot score this run's rows: {cause}"
    scored = joined(model, new)
    by_row = {name: pa.concat_arrays(values) for name, values in groups.items()}
    if holder is None or obstacle:
        return HeldOut(scored, None, obstacle, np.ones(len(scored.labels), bool), by_row)
    theirs = replace(scored, probabilities=np.vstack(old), threshold=holder.model.threshold)
    return HeldOut(scored, theirs, None, np.concatenate(shared), by_row)


def _holders_scores(holder: CurrentChampion, batch: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Where an online holder has since learned a row, what it said before it did counts."""
    origin, profile = holder.model.origin, holder.profile
    probabilities, is_fair = (
        holder.model.batch_proba(batch),
        unseen_by(origin, profile.marks, batch),
    )
    if profile.forecasts is not None:
        (known, chances), marks = profile.forecasts, row_marks(origin.split_rule, batch)
        recalled = among(marks, known)
        said = chances[np.searchsorted(known, marks[recalled])]
        probabilities[recalled] = np.column_stack([1 - said, said])
        is_fair |= recalled
    return probabilities, is_fair


def compare(
    config: Config, candidate: Candidate, holder: CurrentChampion, rows: HeldOut
) -> Verdict:
    them, metric = str(holder), config.choice.metric
    if rows.old is None:
        return Verdict(False, f"{them} {rows.obstacle}")
    scored = [rows.new.subset(rows.shared), rows.old.subset(rows.shared)]
    count, needed = np.count_nonzero(scored[0].weights), config.registry.min_rows
    if count < needed:
        found = f"only {count} rows (registry.min_rows is {needed})" if count else "no rows"
        return Verdict(False, f"there are {found} that neither it nor {them} trained on")
    new, old = (side.estimate(config.choice) for side in scored)
    if math.isnan(new.value) or math.isnan(old.value):
        return Verdict(False, f"{metric} is undefined on the {count:,} rows neither trained on")
    error = new.paired_error(old)
    passed = not old.beats(new, config.registry.tolerance)
    reason = (
        f"it is {'no worse' if passed else 'worse'} than {them}, with {metric} {new.value:.4f} "
        f"against {old.value:.4f} (paired error {error:.2g}) on {count:,} rows neither trained on"
    )
    if candidate.judged:
        reason += ", scored before it learned those rows too"
    if holder.profile.forecasts is not None and candidate.forecasts is None:
        reason += f", or that {them} predicted before it learned them"
    figures = {"newcomer": new.value, "holder": old.value, "paired_error": error}
    figures["rows"] = float(count)
    return Verdict(passed, reason, figures)


def difference_in_task(newcomer: Origin, holder: Origin) -> str | None:
    new, old = newcomer.layout, holder.layout
    if new.is_sparse != old.is_sparse or (new.format == "vw") != (old.format == "vw"):
        return f"reads {old.format} data"
    if newcomer.label_rule.classes != holder.label_rule.classes:
        return "predicts other classes"
    if new.label != old.label:
        return f"predicts the column {old.label!r}"
    return None


def _check_recognisable(newcomer: Model, holder: Model, batch: pa.Table) -> None:
    """A row that lost a column has another hash, and would pass for one that the holder never saw.

    In JSON Lines an absent key is an empty cell, which no hash counts.
    """
    rule, layout = holder.origin.split_rule, newcomer.origin.layout
    lacking = set(rule.columns) - set(batch.column_names)
    if lacking and rule.key is None and not layout.is_sparse and layout.format != "jsonl":
        raise InputError(f"without the column {min(lacking)!r} its training rows cannot be told")


def _columns_of(model: Model) -> list[str]:
    """Those that it takes to score a row, and to tell whether the model trained on it."""
    rule = model.origin.split_rule
    return [*model.featurizer.input_columns, *rule.columns, *filter(None, [rule.key])]
