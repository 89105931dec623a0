"""The stage that measures every lane by progressive validation, and publishes the chosen one."""

from dataclasses import dataclass, replace

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.models.model import Model
from lassoflow.models.online.feed import Fed
from lassoflow.models.online.folder import OnlineFolder
from lassoflow.models.training.budgets import exceeded_budget, has_budget
from lassoflow.solvers.evaluation.choice import choose_C, choose_threshold
from lassoflow.solvers.evaluation.metrics import Metric, to_probabilities
from lassoflow.tasks.scoring import Figures, Scored
from lassoflow.tasks.stage import Run, stage


@dataclass(frozen=True)
class Lane:
    """`figures` are of the newest rows; `stream_loss` is the log loss over all rows ever."""

    l1: float
    C: float | None
    nnz: int
    figures: Figures
    stream_loss: float
    over_budget: str | None


@dataclass(frozen=True)
class Published:
    """The lanes, from the strongest penalty to the weakest, and the chosen one's model."""

    lanes: list[Lane]
    chosen: int
    model: Model
    scored: Scored


@stage("publish", "choosing a lane and saving its model")
def publish(run: Run, folder: OnlineFolder, fed: Fed) -> Published:
    config, stream = run.config, fed.stream
    coefs, intercepts = stream.lanes.weights()
    labels, weights, *margins = stream.window().T
    scored = [Scored(labels.astype(np.int32), to_probabilities(m), weights) for m in margins]
    # FTRL's penalty stands against the summed loss, as 1/C does; a lazy one against the mean.
    rows = 1 if config.online.learner == "ftrl" else stream.lanes.rows_seen

    def over_budget(k: int) -> str | None:
        if not has_budget(config.choice):
            return None
        timed = fed.newest.table if fed.newest else None
        return exceeded_budget(stream.model(coefs[k], intercepts[k]), config.choice, timed)

    lanes = [
        Lane(
            l1=l1,
            C=1 / (l1 * rows) if l1 * rows else None,
            nnz=coefs[k].nnz,
            figures=scored[k].figures(config.choice),
            stream_loss=float(stream.lanes.progressive_losses[k]),
            over_budget=over_budget(k),
        )
        for k, l1 in enumerate(config.online.l1s)
    ]
    k = _choose(config, lanes, scored)
    if lanes[k].over_budget:
        run.warn(f"no lane fits the budget, so the sparsest is saved: {lanes[k].over_budget}")
    if unseen := [name for name in config.online.trace if name not in stream.traced]:
        run.warn(f"online.trace: no row has held {', '.join(map(repr, unseen))} so far")
    model = stream.model(coefs[k], intercepts[k])
    model = replace(model, threshold=_threshold(run, scored[k], model.threshold))
    folder.publish(model)
    return Published(lanes, k, model, scored[k])


def _choose(config: Config, lanes: list[Lane], scored: list[Scored]) -> int:
    nnz, eligible = [lane.nnz for lane in lanes], [not lane.over_budget for lane in lanes]
    # Rows of one class leave most metrics undefined, but not the log loss.
    for metric in config.choice.metric, Metric.LOG_LOSS:
        if any(eligible) and len(lanes) > 1 and not np.isnan(lanes[0].figures[metric]):
            estimates = [rows.estimate(config.choice, metric) for rows in scored]
            places = range(len(lanes))
            return choose_C(
                places, nnz, estimates, rule=config.choice.rule, eligible=eligible
            ).index
    return int(np.argmin(nnz))


def _threshold(run: Run, rows: Scored, inherited: float) -> float:
    wanted = run.config.threshold
    if wanted.target is None:
        return wanted.value if "value" in wanted.model_fields_set else inherited
    found = None
    if len(np.unique(rows.labels)) == 2:
        positive = rows.probabilities[:, 1]
        found = choose_threshold(rows.labels, positive, rows.weights, wanted.target, wanted.value)
    if found is None:
        run.warn(f"no threshold serves threshold.target on the newest rows; it stays {inherited:g}")
    return inherited if found is None else found
