"""Records how earlier versions did on the rows that came after them, once a run has those rows."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.dates import SECONDS_A_DAY
from lassoflow.models.model import Model
from lassoflow.tracking import names
from lassoflow.tracking.registry.candidate import CurrentChampion
from lassoflow.tracking.registry.comparison import columns_of, difference_in_task, on_later_rows
from lassoflow.tracking.registry.gates import BAD_DATA
from lassoflow.tracking.registry.guard import load_champion
from lassoflow.tracking.registry.held_out import fair_rows
from lassoflow.tracking.registry.observed import FEWEST_ROWS
from lassoflow.tracking.registry.run_rows import RunRows, end_of_day
from lassoflow.tracking.registry.versions import Decision, Versions
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.curve import Figures

LOOKED_AT, MOST_SCORED = 10, 3  # of the newest versions, in one run
_UNFIT_TO_JUDGE = BAD_DATA | {"task", "class_rows", "short_day"}


def record_later_figures(
    choice: ChoiceConfig, tracker: Tracker, decision: Decision, model: Model, rows: RunRows
) -> None:
    """`decision` is on `model`, which was trained on `rows`. Broken rows judge no version."""
    if not rows.times or _UNFIT_TO_JUDGE.intersection(decision.failed_gates):
        return
    versions, left = Versions(tracker.client, decision.name), MOST_SCORED
    for version in versions.newest(LOOKED_AT + 1):
        day, number = version.tags.get(names.DATA_DATE), int(version.version)
        if number >= decision.version or (day and day >= (decision.data_date or "")):
            continue
        if not (run := versions.run_of(version)) or names.LATER + names.ROWS in run.data.metrics:
            continue
        with suppress(InputError):  # its files are gone, or it cannot read these rows
            figures = _later_figures(choice, load_champion(versions, number), model, rows)
            logged = {names.LATER + name: value for name, value in figures.items()}
            Tracker(tracker.client, partial(tracker.client.get_run, run.info.run_id)).log(logged)
        if not (left := left - 1):
            return


def _later_figures(
    choice: ChoiceConfig, version: CurrentChampion, model: Model, rows: RunRows
) -> Figures:
    """On the first day after its data, or on as many days as it takes to have enough rows."""
    has_learned_all = "test" in version.model.origin.trained_on
    until = version.learned_until(rows) if has_learned_all else version.data_until(rows)
    if until is None or difference_in_task(model.origin, version.model.origin):
        return {}
    if math.isinf(last := rows.first_after(until, skipping=FEWEST_ROWS - 1)):
        return {}
    end = rows.first_after(end_of_day(last // SECONDS_A_DAY)) if rows.rule.dates else math.inf
    batches = rows.between(rows.first_after(until), end, columns_of(version.model))
    scored, _ = fair_rows(model, batches, partial(on_later_rows, version, version.model))
    # Its figures are those of its own family, whose deviance may be undefined for a label of 0.
    target = version.model.target
    if not target.classes:
        scored = scored.subset(~target.loss.refuses(scored.labels["value"]))
    if not len(scored.labels):
        return {}
    scored = replace(scored, target=target, threshold=version.model.threshold)
    figures = {str(name): scored.estimate(choice, name).value for name in target.metrics}
    constant = scored.constant(version.profile.constant(target.classes))
    loss = constant.estimate(choice, target.loss_metric).value
    return figures | {names.ROWS: len(scored.labels), f"constant_{target.loss_metric}": loss}
