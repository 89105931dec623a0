"""The stages of an online update: following the champion, learning, and publishing a lane."""

from dataclasses import replace

import numpy as np

from lassoflow.core.errors import log
from lassoflow.core.home import tracking_uri
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.models.folder import holds_model
from lassoflow.tasks.stage import Run
from lassoflow.tracking import names
from lassoflow.tracking.registry.comparison import difference_in_task
from lassoflow.tracking.registry.gates import BAD_DATA
from lassoflow.tracking.registry.guard import load_champion, newly_failed_gates
from lassoflow.tracking.registry.versions import Versions
from lassoflow.tracking.results import Update
from lassoflow.tracking.store import is_down
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.assessment import Assessment, with_threshold
from lassoflow.training.budgets import Limits
from lassoflow.training.curve import Curve, CurvePoint, Scored
from lassoflow.training.online.feed import UpdateResult, feed
from lassoflow.training.online.folder import OnlineFolder, Standing
from lassoflow.training.online.learner import Setup
from lassoflow.training.online.published import Published
from lassoflow.training.online.start import restart
from lassoflow.training.runner import stage
from lassoflow.training.settings import UpdateSettings


@stage("follow", "looking for a new champion to start from")
def follow(run: Run, tracker: Tracker, folder: OnlineFolder) -> bool:
    """Whether it restarted: for a new batch champion, a move by hand, or to forget bad rows."""
    config, last = run.config, folder.standing()
    if not (folder.state and last and last.name == config.registered_name):
        return False
    if not config.registry.enabled or is_down(tracking_uri()):
        return False
    versions = Versions(tracker.client, last.name)
    holder = versions.champion()
    if holder is None or holder == last.version or (holder == last.champion and not last.spoilt):
        return False
    model, origin = load_champion(versions, holder).model, Setup.read(folder.state).origin
    by_hand = versions.get(holder).tags.get(names.DECISION) != "promoted"
    if model.is_online and not (by_hand or last.spoilt):  # another learner's, fairly won
        return False
    lacking = model.featurizer.input_columns.keys() - {IDS, VALUES, *origin.layout.columns}
    if lacking or difference_in_task(origin, model.origin):
        log.info(f"follow: version {holder} is for other columns or labels, so the learner goes on")
        return False
    if model.origin.constraints != origin.constraints:
        run.warn(f"the champion, version {holder}, has other constraints, so the learner goes on")
        return False
    cause = "to forget the rows that were held" if last.spoilt else "which is now the champion"
    log.info(f"follow: the learner restarts from version {holder}, {cause}")
    restart(UpdateSettings.of(config), folder, model, run.warn)
    folder.set_standing(Standing(name=last.name, champion=holder))
    return True


@stage("learn", "learning from the new files")
def learn(run: Run, folder: OnlineFolder) -> UpdateResult:
    learner = run.config.online.learner
    others = (
        ("online.eta0", "online.schedule") if learner == "ftrl" else ("online.alpha", "online.beta")
    )
    run.warn_of_ignored(f"the learner {learner} has no such option", *others)
    return feed(UpdateSettings.of(run.config), run.warn, folder)


@stage("publish", "choosing a lane and saving its model")
def publish(
    run: Run, folder: OnlineFolder, learned: UpdateResult, *, gated: bool = False
) -> Published:
    """If the model is `gated`, it does not yet replace an earlier one: `publish_if_sound` does."""
    config, choice, learner = run.config, run.config.choice, learned.learner
    coefs, intercepts = learner.lanes.weights()
    labels, weights, *margins = learner.window().T
    target, codes = learner.setup.origin.target, labels.astype(np.int32)
    scored = [Scored(target, codes, target.inverse_link(m), weights) for m in margins]
    # FTRL's penalty stands against the summed loss, as 1/C does; a lazy one against the mean.
    rows = 1 if config.online.learner == "ftrl" else learner.lanes.rows_seen
    points = []
    for k, l1 in enumerate(config.online.l1s):
        C, excess = 1 / (l1 * rows) if l1 * rows else None, None
        if (limits := Limits.of(choice)) != Limits():
            model = learner.model(coefs[k], intercepts[k])
            excess = limits.exceeded_by(model, lambda: learned.newest)
        details = {names.STREAM_LOSS: float(learner.lanes.progressive_losses[k])}
        points.append(
            CurvePoint(l1, C, coefs[k].nnz, scored[k].figures(choice), excess, details=details)
        )
    # Rows of one class leave most metrics undefined, but not the log loss.
    metric = target.loss_metric if np.isnan(points[0].figures[choice.metric]) else choice.metric
    estimates = [lane.estimate(choice, metric) for lane in scored]
    curve = Curve.choose("l1", points, estimates, choice.rule, min(points, key=lambda p: p.nnz))
    if excess := curve.chosen.over_budget:
        run.warn(f"no lane fits the budget, so the sparsest is saved: {excess}")
    if unseen := [name for name in config.online.trace if name not in learner.traced]:
        run.warn(f"online.trace: no row has held {', '.join(map(repr, unseen))} so far")
    k = points.index(curve.chosen)
    model = learner.model(coefs[k], intercepts[k])
    model = with_threshold(model, config.threshold, choice.metric, lambda: scored[k], run.warn)
    if not (gated and holds_model(folder.path)):
        folder.publish(model)
    newest = replace(scored[k], threshold=model.threshold)
    return Published(curve, model, newest, Assessment.of(model, newest, choice, learned.newest))


def publish_if_sound(run: Run, tracker: Tracker, folder: OnlineFolder, update: Update) -> None:
    """The folder keeps its earlier model if the gates found that the new one learned bad rows."""
    model, last = update.published.model, folder.standing()
    if last and last.spoilt:
        failed = newly_failed_gates(tracker, last.name, model, folder.path)
        if gates := [gate for gate in failed if gate in BAD_DATA]:
            run.warn(
                f"the model in {folder.path} was not replaced, because the new one failed these "
                f"gates: {', '.join(gates)}; the new model is models:/{last.name}/{last.version}"
            )
            return
    folder.publish(model)
