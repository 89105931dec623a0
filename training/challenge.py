"""The stage in which boosted trees challenge the linear model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.configs.schema import Start
from lassoflow.core.cache import Output
from lassoflow.core.storage import mapped, pack_arrays, unpack_arrays, write_checked
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.training.curve import Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.results import Comparison, OuterFolds, Selection
from lassoflow.training.runner import Runner, stage
from lassoflow.training.schemes import FoldScheme
from lassoflow.training.settings import BoostSettings

# One validation row in so many stops the boosting, and the rest pick the winner. Training
# rows cannot stop it: the linear margin has seen them, so they would reward overfitting.
STOPPING_STRIDE = 3
# On separable data both losses near zero, where a lead can be certain and still worth nothing.
LEAST_LEAD = 1e-4
MEASURED_ROWS = 2000
# Our matrix, its copy while it is stacked, XGBoost's own and its index of bins.
BYTES_PER_TREE_ENTRY = 32
DECIDING = "deciding.npz"  # the rows that pick the winner, and each model's predictions


@stage("xgboost", "boosting trees on the selected features")
def boost(run: Runner, data: Dataset, selection: Selection) -> Comparison:
    choice, starts = run.settings.choice, run.settings.boost.xgboost.starts
    if isinstance(output := _boosted(run, data, selection), str):
        return Comparison("linear", f"XGBoost did not run: {output}")
    saved = unpack_arrays(mapped(output.folder / DECIDING))
    names = ["linear", *map(_name, starts)]
    scored = {n: Scored(data.target, saved["labels"], saved[n], saved["weights"]) for n in names}
    estimates = {name: rows.estimate(choice) for name, rows in scored.items()}
    baseline, limits = estimates["linear"], run.settings.limits
    excess = {s: limits.exceeded_by(read_model(output.folder / s), data.sample) for s in starts}

    def wins(start: Start) -> bool:
        trees = estimates[_name(start)]
        return trees.beats(baseline, CLEARLY) and trees.merit - baseline.merit > LEAST_LEAD

    start = max(starts, key=lambda s: (not excess[s], wins(s), estimates[_name(s)].merit))
    best = estimates[_name(start)]
    winner: Kind = "linear"
    if excess[start]:
        verdict = f"XGBoost is over budget ({excess[start]}), so the linear model is kept"
    elif wins(start):
        winner, verdict = "xgboost", "XGBoost was clearly better, so it is kept"
    else:
        verdict = "XGBoost was not clearly better, so the linear model is kept"
    reason = (
        f"{verdict}. Its {choice.metric} is {best.value:.4f} against {baseline.value:.4f}, with a "
        f"standard error of {best.paired_error(baseline):.2g} (best start: {start})"
    )
    figures = {name: rows.figures(choice) for name, rows in scored.items()}
    trees = Output(output.folder / start, f"{output.key}/{start}")
    return Comparison(winner, reason, trees, figures, scored[_name(start)])


def _name(start: Start) -> str:
    return f"xgboost_{start}"


def affordable_tree_rows(settings: BoostSettings, linear: Model, data: Dataset) -> int:
    """How many rows XGBoost may hold, by `xgboost.max_rows` and the memory budget."""
    batch = data.sample().slice(0, MEASURED_ROWS)
    entries = linear.tree_featurizer.transform(batch).nnz / batch.num_rows
    per_row = BYTES_PER_TREE_ENTRY * (entries + 1 + len(linear.intercepts))
    return min(settings.xgboost.max_rows, max(1, int(data.compute.memory_budget / per_row)))


def _boosted(run: Runner, data: Dataset, selection: Selection) -> Output | str:
    """A folder with a model for each start and with `DECIDING`, or else why there is none."""
    settings, problem = run.settings.boost, TrainingProblem(run.settings.problem, data)
    if not settings.xgboost.enabled:
        return "xgboost.enabled is false"
    if not selection.nnz:
        return "no feature was selected"
    if isinstance(data.scheme, FoldScheme):
        inputs = problem, data.scheme, selection, selection.outer, settings
        return run.output("xgboost", _write_in_folds, *inputs)
    if not (problem.validation.can_judge and _stopping_rows(data, settings.seed).any()):
        return "there are too few validation rows"
    n_rows = len(data.store.labels("train"))
    most = min(n_rows, affordable_tree_rows(settings, selection.model(), data))
    if most < min(n_rows, settings.xgboost.max_rows):
        run.warn(f"XGBoost saw {most:,} of {n_rows:,} rows; raise compute.memory_budget for more")
    return run.output("xgboost", _write_on_split, data, selection, settings, most)


def _write_on_split(
    folder: Path, data: Dataset, selection: Selection, settings: BoostSettings, most: int
) -> None:
    from lassoflow.training.boosting import raced_trees  # loads XGBoost

    linear, stopping = selection.model(), _stopping_rows(data, settings.seed)
    for trees in raced_trees(settings, data, linear, most, stopping):
        write_model(replace(linear, trees=trees), folder / trees.start)
    starts = settings.xgboost.starts
    forests = {_name(s): saved for s in starts if (saved := read_model(folder / s).trees)}

    def margins_of(batch: pa.Table) -> list[np.ndarray]:
        features, margins = linear.tree_inputs(batch)
        return [margins, *(trees.margins(features, margins) for trees in forests.values())]

    store, deciding = data.store, ~stopping
    by_model = zip(*data.map_batches(margins_of, "validation", deciding), strict=True)
    labels, weights = store.labels("validation")[deciding], store.weights("validation")[deciding]
    predictions = (data.target.inverse_link(np.concatenate(margins)) for margins in by_model)
    scored = (Scored(data.target, labels, found, weights) for found in predictions)
    _write_deciding(folder, dict(zip(["linear", *forests], scored, strict=True)))


def _write_in_folds(
    folder: Path,
    problem: TrainingProblem,
    scheme: FoldScheme,
    selection: Selection,
    outer: OuterFolds,
    settings: BoostSettings,
) -> None:
    from lassoflow.training.boosting import cross_validated_trees  # loads XGBoost

    assert outer.scored
    linear, scored = selection.model(), {"linear": outer.scored}
    by_fold = [problem.model(candidate) for candidate in outer.choices]
    grown = cross_validated_trees(settings, problem.data, scheme, linear, by_fold)
    for trees, predictions in grown:
        write_model(replace(linear, trees=trees), folder / trees.start)
        scored[_name(trees.start)] = scheme.pooled(predictions)
    _write_deciding(folder, scored)


def _write_deciding(folder: Path, scored: Mapping[str, Scored]) -> None:
    arrays = {name: rows.predictions for name, rows in scored.items()}
    arrays |= {"labels": scored["linear"].labels, "weights": scored["linear"].weights}
    write_checked(folder / DECIDING, pack_arrays(arrays))


def _stopping_rows(data: Dataset, seed: int) -> np.ndarray:
    """Marks a random share of each stratum's validation rows, never a stratum's only one."""
    strata = data.target.strata(data.store.labels("validation"))
    weights = data.store.weights("validation")
    marks, rng = np.zeros(len(strata), bool), np.random.default_rng(seed)
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero((strata == stratum) & (weights > 0)))
        marks[members[1::STOPPING_STRIDE]] = True
    return marks
