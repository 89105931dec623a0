"""Compares a new model with the champion, on rows that neither trained on."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, counted
from lassoflow.datasets.encoding import decoded
from lassoflow.datasets.features.hashing import among
from lassoflow.models.model import Model, Origin
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.tracking.registry.candidate import CurrentChampion, NewModel, Remakable, digest_of
from lassoflow.tracking.registry.held_out import (
    Prediction,
    fair_rows,
    lenient_predictions,
    scored_rows,
    without_cells,
)
from lassoflow.tracking.registry.observed import label_counts
from lassoflow.training.budgets import Limits
from lassoflow.training.curve import Scored, as_text
from lassoflow.training.seen_rows import row_marks, unseen_by

_FEWEST_OF_A_CLASS = 3  # with fewer, the errors themselves cannot be trusted


@dataclass(frozen=True)
class Verdict:
    """The outcome of a comparison. `figures`, of the `metric`, is empty if there could be none."""

    passed: bool
    reason: str
    figures: dict[str, float] = field(default_factory=dict)
    metric: Metric | None = None


@dataclass(frozen=True)
class Trial:
    """One fair way to compare. The new model is made only if there are enough rows.

    Attributes
    ----------
    rows : gives the rows that may judge, with the given columns too.
    which : says what rows those are, in words that follow "rows".
    by_time : whether they were picked by their time, so that days are their units.
    """

    new: Callable[[], Model]
    old: Model
    predict_old: Callable[[Model, pa.Table], Prediction]
    rows: Callable[[Collection[str]], Iterable[pa.Table]]
    which: str
    by_time: bool = False


def compare(config: Config, candidate: NewModel, champion: CurrentChampion) -> Verdict:
    """By the first trial that has enough rows, or else by the figures that their runs reported."""
    if difference := difference_in_task(candidate.model.origin, champion.model.origin):
        return Verdict(False, f"{champion} {difference}")
    most, needed = 0, config.registry.min_rows
    if candidate.run and digest_of(candidate.model) == digest_of(champion.model):
        value = candidate.reported.estimate(config.choice).value
        figures = {"newcomer": value, "holder": value, "rows": len(candidate.reported.labels)}
        return Verdict(True, f"it is no worse than {champion}, which is the same model", figures)
    for trial in _trials(candidate, champion):
        try:
            rows, predict = trial.rows(columns_of(trial.old)), partial(trial.predict_old, trial.old)
            old, fair = fair_rows(candidate.model, rows, predict, by_time=trial.by_time)
        except InputError as cause:
            return Verdict(False, f"{champion} cannot score this run's rows: {cause}")
        most = max(most, count := int(np.count_nonzero(old.weights)))
        sizes = label_counts(old.target, old.labels[old.weights > 0])
        scarce = np.sort(sizes)[-2] if old.target.classes else sizes[1]
        # A training run has other ways left to try. An update has none.
        if count >= needed and (scarce >= _FEWEST_OF_A_CLASS or not candidate.run):
            model = trial.new()
            new = scored_rows(model, trial.rows(columns_of(trial.old)), model.batch_predictions)
            new = replace(new.subset(fair), units=old.units)
            old = replace(old, threshold=trial.old.threshold)
            return _on_shared_rows(config, candidate, champion, new, old, trial.which)
    return _by_reported_figures(config, candidate, champion) or Verdict(
        False,
        f"it cannot be compared with {champion}: they share {counted(most, 'row')} that "
        f"neither trained on, and registry.min_rows is {needed}",
    )


def _trials(candidate: NewModel, champion: CurrentChampion) -> Iterator[Trial]:
    """The trial that is nearest to service comes first."""
    run, stand_in, judged = candidate.run, champion.profile.stand_in, candidate.judged
    served, unseen = partial(_as_served, champion), "that neither trained on"
    held_out, before = candidate.held_out, f"{unseen}, each as it was before it learned them"
    if run is None:
        which = unseen + ", scored before it learned them" * bool(judged)
        yield Trial(lambda: judged or candidate.model, champion.model, served, held_out, which)
        return
    if run.rows.has_test_file:
        rows = partial(_not_learned, candidate)
        yield Trial(lambda: candidate.model, champion.model, served, rows, unseen)
    elif run.rows.can_learn_before(run.rows.judged_from):
        yield from _trials_by_time(candidate, run, champion)
    old = stand_in.model if stand_in else champion.model
    predict = partial(_recognising, champion, candidate.model.origin)
    which = before if judged and stand_in else unseen
    # Two splits at random share few test rows, so the validation rows count too.
    new = judged or candidate.model
    yield Trial(lambda: new, old, predict, partial(run.rows.outside, new.origin.trained_on), which)


def _trials_by_time(
    candidate: NewModel, run: Remakable, champion: CurrentChampion
) -> Iterator[Trial]:
    rows, stand_in = run.rows, champion.profile.stand_in
    start, rule = rows.judged_from, champion.model.origin.split_rule

    def trial(learns_before: float, cut: float, old: Model, predict: Callable, which: str) -> Trial:
        is_ready = candidate.judged is None and rows.rule.method == "time"  # it was not refitted
        new = (lambda: candidate.model) if is_ready else partial(run.before, learns_before)
        return Trial(new, old, predict, partial(rows.between, cut, math.inf), which, by_time=True)

    later = "later than either learned from"
    if champion.model.is_online:
        yield trial(start, start, champion.model, partial(_as_served, champion), later)
        return
    if (until := champion.learned_until(rows)) is not None:
        cut = max(rows.first_after(until), start)
        yield trial(cut, cut, champion.model, partial(on_later_rows, champion), later)
    if stand_in and (until := rows.as_own_time(stand_in.until, rule)) is not None:
        after = max(rows.first_after(until), rows.time_at(0.5))
        which = f"{later}, each made without its newest rows"
        if rows.can_learn_before(after):
            yield trial(after, max(after, start), stand_in.model, _on_any_rows, which)
    if champion.has_memorised_days(rows) and not stand_in and (column := rows.rule.time_column):
        predict = partial(_without_time, champion, candidate.model.origin, column)
        which = f"that neither trained on, with their time kept from {champion}"
        yield trial(start, start, champion.model, predict, which)


def _not_learned(candidate: NewModel, columns: Collection[str]) -> Iterator[pa.Table]:
    assert candidate.learned
    for batch in candidate.held_out(columns):
        yield batch.filter(~candidate.learned.among(candidate.model.origin.split_rule, batch))


def _on_any_rows(model: Model, batch: pa.Table) -> Prediction:
    return lenient_predictions(model, batch), np.ones(len(batch), bool)


def on_later_rows(champion: CurrentChampion, model: Model, batch: pa.Table) -> Prediction:
    """Even a later row may be a copy of one that it learned."""
    return (
        _as_served(champion, model, batch)
        if champion.profile.learned
        else _on_any_rows(model, batch)
    )


def _as_served(champion: CurrentChampion, model: Model, batch: pa.Table) -> Prediction:
    if learned := champion.profile.learned:
        return lenient_predictions(model, batch), ~learned.among(model.origin.split_rule, batch)
    return _by_marks(champion, model, batch)


def _by_marks(champion: CurrentChampion, model: Model, batch: pa.Table) -> Prediction:
    """An online champion may have learned a row since. Its prediction from before that is used."""
    origin, profile = model.origin, champion.profile
    predictions, is_fair = (
        lenient_predictions(model, batch),
        unseen_by(origin, profile.marks, batch),
    )
    if profile.forecasts is not None:
        (known, forecasts), marks = profile.forecasts, row_marks(origin.split_rule, batch)
        recalled = among(marks, known)
        positive = forecasts[np.searchsorted(known, marks[recalled])]
        predictions[recalled] = np.column_stack([1 - positive, positive])
        is_fair |= recalled
    return predictions, is_fair


def _recognising(
    champion: CurrentChampion, new_model: Origin, model: Model, batch: pa.Table
) -> Prediction:
    """As `_by_marks`, but refuses rows that lack a column by which the champion knows its own.

    Their hashes would differ, so they would pass for unseen rows. In JSON Lines an absent key is
    an empty cell, which no hash counts.
    """
    rule, layout = model.origin.split_rule, new_model.layout
    lacking = set(rule.columns) - set(batch.column_names)
    if lacking and rule.key is None and not layout.is_sparse and layout.format != "jsonl":
        raise InputError(f"without the column {min(lacking)!r} it cannot recognise its own rows")
    return _by_marks(champion, model, batch)


def _without_time(
    champion: CurrentChampion, new_model: Origin, column: str, model: Model, batch: pa.Table
) -> Prediction:
    """What it remembers of these days would be of no use to it in service."""
    _, is_fair = _recognising(champion, new_model, model, batch)
    return lenient_predictions(
        model, without_cells(batch, column, np.ones(len(batch), bool))
    ), is_fair


def _on_shared_rows(
    config: Config,
    candidate: NewModel,
    champion: CurrentChampion,
    new_rows: Scored,
    old_rows: Scored,
    which: str,
) -> Verdict:
    ours, theirs = candidate.model.target, champion.model.target
    metric = _metric(config, candidate, shares_loss=ours.loss.link == theirs.loss.link)
    new, old = (side.estimate(config.choice, metric) for side in (new_rows, old_rows))
    if math.isnan(new.value) or math.isnan(old.value):
        return Verdict(False, f"{metric} is undefined on the rows that neither model trained on")
    count = int(np.count_nonzero(new_rows.weights))
    figures = {"newcomer": new.value, "holder": old.value, "paired_error": new.paired_error(old)}
    where = f"on {counted(count, 'row')} {which}"
    if champion.profile.forecasts is not None and candidate.run:
        where += f"; {champion} learns online, and predicted those rows before it learned them"
    lead = old.merit - new.merit
    return _verdict(config, candidate, champion, metric, lead, figures | {"rows": count}, where)


def _metric(config: Config, candidate: NewModel, *, shares_loss: bool) -> Metric:
    """A deviance cannot judge what a model with another link may predict, such as values below 0.

    The squared error can, and like any deviance it is least for the true mean.
    """
    metric = candidate.model.target.metric(config.choice.metric)
    return Metric.RMSE if metric == Metric.DEVIANCE and not shares_loss else metric


def _by_reported_figures(
    config: Config, candidate: NewModel, champion: CurrentChampion
) -> Verdict | None:
    """For runs on nearly the same few rows. The champion's error is taken to be the new model's."""
    rows, theirs = candidate.reported, champion.model.target
    metric = _metric(config, candidate, shares_loss=rows.target.loss == theirs.loss)
    new, count = rows.estimate(config.choice, metric), len(rows.labels)
    old = champion.reported.get(metric, math.nan)
    if not candidate.run or count < config.registry.min_rows or math.isnan(new.value + old):
        return None
    figures = {"newcomer": new.value, "holder": old, "paired_error": math.sqrt(2) * new.error}
    where = "on each one's own test rows, as they share too few that neither trained on"
    lead = replace(new, value=old).merit - new.merit
    return _verdict(config, candidate, champion, metric, lead, figures | {"rows": count}, where)


def _verdict(
    config: Config,
    candidate: NewModel,
    champion: CurrentChampion,
    metric: Metric,
    lead: float,
    figures: dict[str, float],
    where: str,
) -> Verdict:
    """`lead` is the champion's. Unless the newer model is a constant, it wins a tie.

    It also wins against a champion that this run could not have given.
    """
    tolerance = config.registry.tolerance if candidate.model.nnz else 0
    passed = not lead > tolerance * figures["paired_error"]
    reason = (
        f"it is {'no worse' if passed else 'worse'} than {champion}, with {metric} "
        f"{as_text(figures['newcomer'])} against {as_text(figures['holder'])} {where} "
        f"(standard error of the difference {figures['paired_error']:.2g})"
    )
    if passed or not candidate.model.nnz:
        return Verdict(passed, reason, figures, metric)
    breach = _lacking_constraint(candidate, champion) or _excess(config, candidate, champion)
    reason += f", yet {champion} gives way, as {breach}" if breach else ""
    return Verdict(bool(breach), reason, figures, metric)


def _lacking_constraint(candidate: NewModel, champion: CurrentChampion) -> str | None:
    new, old = candidate.model.origin.constraints, champion.model.origin.constraints
    lacking = [
        f"features.columns.{name}.monotone={direction}"
        for name, direction in new.monotone.items()
        if old.monotone.get(name) != direction
    ]
    lacking += ["search.nonnegative"] * (new.nonnegative and not old.nonnegative)
    return f"it was trained without {lacking[0]}" if lacking else None


def _excess(config: Config, candidate: NewModel, champion: CurrentChampion) -> str | None:
    """The budget of this run that the champion breaks."""

    def sample() -> pa.Table | None:
        return next(map(decoded, filter(len, candidate.held_out(columns_of(champion.model)))), None)

    try:
        return Limits.of(config.choice).exceeded_by(champion.model, sample)
    except InputError:  # it cannot be timed on rows that it refuses
        return None


def difference_in_task(new_model: Origin, champion: Origin) -> str | None:
    """How the champion's task differs from the new model's, as the end of a sentence about it."""
    new, old = new_model.layout, champion.layout
    if new.is_sparse != old.is_sparse or (new.format == "vw") != (old.format == "vw"):
        return f"reads {old.format} data"
    ours, theirs = new_model.target, champion.target
    if bool(ours.classes) != bool(theirs.classes):
        return (
            "predicts classes, not a number" if theirs.classes else "predicts a number, not classes"
        )
    if ours.classes != theirs.classes:
        return "predicts other classes"
    if new.label != old.label:
        return f"predicts the column {old.label!r}"
    # Those who call the model would get figures for another exposure, and no error.
    if ours.exposure != theirs.exposure:
        return f"has the exposure {theirs.exposure!r}" if theirs.exposure else "has no exposure"
    return None


def columns_of(model: Model) -> list[str]:
    """The columns needed to score a row, and to tell whether the model trained on it."""
    rule = model.origin.split_rule
    return [*model.featurizer.input_columns, *rule.columns, *filter(None, [rule.key])]
