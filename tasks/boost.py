"""The stage in which boosted trees challenge the linear model."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Config, Start
from lassoflow.core.cache import Output
from lassoflow.core.storage import mapped, pack_arrays, unpack_arrays, write_checked
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.solvers.evaluation.metrics import to_probabilities
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.results import Comparison, Selection
from lassoflow.training.budgets import affordable_tree_rows, exceeded_budget
from lassoflow.training.curve import Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.outer_loop import OuterLoop

# One validation row in so many stops the boosting, and the rest pick the winner. Training
# rows cannot stop it: the linear margin has seen them, so they would reward overfitting.
STOPPING_STRIDE = 3
# Memory limits those rows to a quarter of the training sample, but to no fewer than this.
FEWEST_STOPPING_ROWS = 1000
# On separable data both losses near zero, where a lead can be certain and still worth nothing.
LEAST_LEAD = 1e-4
OUT_OF_FOLD = "out-of-fold.npz"


@stage("xgboost", "boosting trees on the selected features")
def boost(run: Run, data: Dataset, selection: Selection) -> Comparison:
    config, linear, outer = run.config, selection.model(), selection.outer
    stopping = _stopping_rows(data, config.seed)
    folded: dict[Kind, Scored] = {"linear": outer.linear()} if outer else {}
    if obstacle := _obstacle(config, linear, bool(outer or (data.can_validate and stopping.any()))):
        return Comparison("linear", f"XGBoost did not run: {obstacle}", None, {}, folded)
    if outer:
        write = partial(_train_in_folds, config, outer, linear)
        output = run.output("xgboost", [selection.key, config.xgboost, config.choice], write)
    else:
        n_rows = len(data.store.labels("train"))
        most = min(n_rows, affordable_tree_rows(config, linear, data))
        if most < min(n_rows, config.xgboost.max_rows):
            run.warn(
                f"XGBoost saw {most:,} of {n_rows:,} rows; raise compute.memory_budget for more"
            )
        write = partial(_train_each_start, config, data, linear, stopping, most)
        output = run.output("xgboost", [selection.key, config.xgboost, most], write)
    boosted = {start: read_model(output.folder / start) for start in config.xgboost.starts}
    if outer:
        chances = unpack_arrays(mapped(output.folder / OUT_OF_FOLD))
        scored = {"linear": folded["linear"]}
        scored |= {f"xgboost_{start}": outer.pooled(chances[start]) for start in boosted}
    else:
        scored = _validated(data, linear, boosted, ~stopping)
    estimates = {name: rows.estimate(config.choice) for name, rows in scored.items()}
    excess = {start: exceeded_budget(m, config.choice, data.sample) for start, m in boosted.items()}
    baseline = estimates["linear"]

    def wins(start: Start) -> bool:
        trees = estimates[f"xgboost_{start}"]
        return trees.beats(baseline, CLEARLY) and trees.merit - baseline.merit > LEAST_LEAD

    start = max(boosted, key=lambda s: (not excess[s], wins(s), estimates[f"xgboost_{s}"].merit))
    best = estimates[f"xgboost_{start}"]
    if outer:
        folded["xgboost"] = scored[f"xgboost_{start}"]

    winner: Kind = "linear"
    if excess[start]:
        verdict = f"is over budget ({excess[start]})"
    elif wins(start):
        winner, verdict = "xgboost", "validates clearly better"
    else:
        verdict = "does not validate clearly better"
    reason = (
        f"XGBoost from {start} {verdict}: {config.choice.metric} {best.value:.4f} against "
        f"{baseline.value:.4f}, standard error {best.paired_error(baseline):.2g}"
    )
    figures = {name: rows.figures(config.choice) for name, rows in scored.items()}
    return Comparison(
        winner, reason, Output(output.folder / start, f"{output.key}/{start}"), figures, folded
    )


def _validated(
    data: Dataset, linear: Model, boosted: dict[Start, Model], marks: np.ndarray
) -> dict[str, Scored]:
    """The marked validation rows under each model. Their features are computed once."""
    forests = {f"xgboost_{start}": model.trees for start, model in boosted.items() if model.trees}

    def margins_of(batch: pa.Table) -> list[np.ndarray]:
        features, margins = linear.tree_inputs(batch)
        return [margins, *(trees.margins(features, margins) for trees in forests.values())]

    by_model = zip(*data.map_batches(margins_of, "validation", marks), strict=True)
    labels, weights = (
        data.store.labels("validation")[marks],
        data.store.weights("validation")[marks],
    )
    return {
        name: Scored(labels, to_probabilities(np.concatenate(own)), weights)
        for name, own in zip(["linear", *forests], by_model, strict=True)
    }


def _stopping_rows(data: Dataset, seed: int) -> np.ndarray:
    """Marks a random share of each class's validation rows, never a class's only one."""
    labels, weights = data.store.labels("validation"), data.store.weights("validation")
    marks, rng = np.zeros(len(labels), bool), np.random.default_rng(seed)
    for code in np.unique(labels):
        members = rng.permutation(np.flatnonzero((labels == code) & (weights > 0)))
        marks[members[1::STOPPING_STRIDE]] = True
    return marks


def _obstacle(config: Config, linear: Model, can_validate: bool) -> str | None:
    if not config.xgboost.enabled:
        return "xgboost.enabled is false"
    if linear.nnz == 0:
        return "no feature was selected"
    if not can_validate:
        return "there are too few validation rows"
    return None


def _train_each_start(
    config: Config, data: Dataset, linear: Model, stopping: np.ndarray, most: int, folder: Path
) -> None:
    # Imported here, since it loads XGBoost.
    from lassoflow.training.boosting import raced_trees, thinned, training_sample, tree_rows

    rows = training_sample(linear, data, most, config.seed)
    stopping = thinned(stopping, max(most // 4, FEWEST_STOPPING_ROWS), config.seed)
    stopping_rows = tree_rows(linear, data, {"validation": stopping})
    for trees in raced_trees(config, rows, stopping_rows):
        write_model(replace(linear, trees=trees), folder / trees.start)


def _train_in_folds(config: Config, outer: OuterLoop, linear: Model, folder: Path) -> None:
    from lassoflow.training.boosting import cross_validated_trees  # loads XGBoost

    held_out: dict[str, np.ndarray] = {}
    for trees, chances in cross_validated_trees(config, outer, linear):
        write_model(replace(linear, trees=trees), folder / trees.start)
        held_out[trees.start] = chances
    write_checked(folder / OUT_OF_FOLD, pack_arrays(held_out))
