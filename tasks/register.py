"""The stages that register a model, which takes the `champion` alias if it is no worse."""

from lassoflow.core.storage import discard
from lassoflow.models.online.folder import HOLDOUT, Holdout, OnlineFolder
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.registry.comparison import online_candidate, trained_candidate
from lassoflow.tracking.registry.guard import submit
from lassoflow.tracking.registry.versions import Decision
from lassoflow.tracking.results import EvaluatedModel, Result, Update
from lassoflow.tracking.tracker import Tracker

_ACTIVITY = "comparing the model with the registry's champion"


@stage("register", _ACTIVITY)
def register(run: Run, tracker: Tracker, result: Result, tested: EvaluatedModel) -> Decision:
    """`tested` is the winning model before any refit."""
    final, judged = result.evaluated[result.champion], tested.model()
    model, uri = judged if final is tested else final.model(), tracker.model_uris[result.champion]
    return submit(
        run.config, tracker, trained_candidate(run.config, result.data, model, judged, uri)
    )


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
        decision = submit(
            config, tracker, online_candidate(config, learner, update.published, holdout, uri)
        )
    folder.mark_logged(model)
    discard(state / HOLDOUT)  # it holds the user's rows
    return decision
