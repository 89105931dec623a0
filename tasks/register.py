"""The stages that register a model, which takes the `champion` alias if it is no worse."""

from dataclasses import replace
from functools import cache, partial

from lassoflow.core.storage import discard
from lassoflow.tasks.stage import Run
from lassoflow.tracking.prefect_ui import emit_decision
from lassoflow.tracking.registry.candidate import (
    NewModel,
    Remakable,
    online_candidate,
    trained_candidate,
)
from lassoflow.tracking.registry.gates import BAD_DATA
from lassoflow.tracking.registry.guard import log_profile, submit
from lassoflow.tracking.registry.later import record_later_figures
from lassoflow.tracking.registry.observed import observe_update
from lassoflow.tracking.registry.profile import DataProfile
from lassoflow.tracking.registry.run_rows import RunRows
from lassoflow.tracking.registry.versions import Decision
from lassoflow.tracking.results import Result, Update
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.online.folder import HOLDOUT, Holdout, OnlineFolder, Standing
from lassoflow.training.refitting import stand_in
from lassoflow.training.results import EvaluatedModel
from lassoflow.training.runner import stage
from lassoflow.training.seen_rows import LearnedRows

_ACTIVITY = "comparing the model with the registry's champion"


@stage("register", _ACTIVITY)
def register(run: Run, tracker: Tracker, result: Result, tested: EvaluatedModel) -> Decision:
    """`tested` is the winning model before any refit."""
    model, uri = result.evaluated[result.champion].model(), tracker.model_uris[result.champion]
    remade = partial(stand_in, run, result.data, result.selection, tested.model())
    rows = Remakable(RunRows(result.data, run.data), cache(remade))
    assert tested.test_rows
    candidate = trained_candidate(run.config, rows, model, remade(), tested.test_rows, uri)
    decision = _submitted(run, tracker, candidate)
    record_later_figures(run.config.choice, tracker, decision, model, rows.rows)
    return decision


def log_learned_rows(tracker: Tracker, result: Result) -> None:
    """For a model that is not registered: all of its profile that `evaluate` needs."""
    model = result.evaluated[result.champion].model()
    learned = LearnedRows.of(result.data, model.origin.trained_on)
    log_profile(tracker, replace(DataProfile.of({}, None, None), learned=learned), model)


@stage("register", _ACTIVITY)
def register_update(
    run: Run, tracker: Tracker, folder: OnlineFolder, update: Update
) -> Decision | None:
    """For a model that this run logged. Until this is done, a rerun logs and registers it again."""
    config, model, state, decision = run.config, update.published.model, folder.state, None
    assert state is not None
    if config.registry.enabled:
        holdout = None if config.data.test or folder.is_logged(model) else Holdout.open(state)
        learner, uri = update.learned.learner, tracker.model_uris[model.kind]
        observed = observe_update(update.learned, holdout, run.data, run.data_date)
        candidate = online_candidate(config, learner, update.published, holdout, observed, uri)
        decision = _submitted(run, tracker, candidate)
        folder.set_standing(
            Standing(
                name=decision.name,
                champion=decision.version if decision.promoted else decision.holder,
                version=decision.version,
                spoilt=bool(BAD_DATA & set(decision.failed_gates)),
            )
        )
    folder.mark_logged(model)
    discard(state / HOLDOUT)  # it holds the user's rows
    return decision


def _submitted(run: Run, tracker: Tracker, candidate: NewModel) -> Decision:
    decision = submit(run.config, tracker, candidate)
    emit_decision(decision)
    return decision
