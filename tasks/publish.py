"""The stage that measures every lane by progressive validation, and saves the chosen one."""

from dataclasses import replace

import numpy as np

from lassoflow.models.folder import holds_model
from lassoflow.solvers.evaluation.metrics import Metric, to_probabilities
from lassoflow.tasks.stage import Run
from lassoflow.tracking import names
from lassoflow.tracking.registry.gates import BAD_DATA
from lassoflow.tracking.registry.guard import newly_failed_gates
from lassoflow.tracking.results import Update
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.assessment import Assessment, with_threshold
from lassoflow.training.budgets import Limits
from lassoflow.training.curve import Curve, CurvePoint, Scored
from lassoflow.training.online.feed import UpdateResult
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.online.published import Published
from lassoflow.training.runner import stage


@stage("publish", "choosing a lane and saving its model")
def publish(
    run: Run, folder: OnlineFolder, learned: UpdateResult, *, gated: bool = False
) -> Published:
    """If the model is `gated`, it does not yet replace an earlier one: `publish_if_sound` does."""
    config, choice, learner = run.config, run.config.choice, learned.learner
    coefs, intercepts = learner.lanes.weights()
    labels, weights, *margins = learner.window().T
    scored = [Scored(labels.astype(np.int32), to_probabilities(m), weights) for m in margins]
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
    metric = Metric.LOG_LOSS if np.isnan(points[0].figures[choice.metric]) else choice.metric
    estimates = [own.estimate(choice, metric) for own in scored]
    curve = Curve.choose("l1", points, estimates, choice.rule, min(points, key=lambda p: p.nnz))
    if excess := curve.chosen.over_budget:
        run.warn(f"no lane fits the budget, so the sparsest is saved: {excess}")
    if unseen := [name for name in config.online.trace if name not in learner.traced]:
        run.warn(f"online.trace: no row has held {', '.join(map(repr, unseen))} so far")
    k = points.index(curve.chosen)
    model = with_threshold(
        learner.model(coefs[k], intercepts[k]), config.threshold, lambda: scored[k], run.warn
    )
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
                f"the model in {folder.path} stays, since the new one is held by the gates "
                f"({', '.join(gates)}); the held model is models:/{last.name}/{last.version}"
            )
            return
    folder.publish(model)
