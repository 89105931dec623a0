"""The stage in which boosted trees challenge the linear model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.configs.start import Start
from lassoflow.core.cache import Output
from lassoflow.core.storage import mapped, pack_arrays, unpack_arrays, write_checked
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.sampling import thinned
from lassoflow.datasets.targets.interface import Target
from lassoflow.models.folder import read_model, saved_bytes, write_model
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.evaluation.choice import CLEARLY, FEW_UNITS
from lassoflow.solvers.evaluation.metrics import Estimate
from lassoflow.training.curve import Scored, as_text
from lassoflow.training.dataset import Dataset
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.results import Comparison, OuterFolds, Selection
from lassoflow.training.runner import Runner, stage
from lassoflow.training.schemes import FoldScheme
from lassoflow.training.settings import BoostSettings, Settings, follows_teacher
from lassoflow.training.teaching import taught_to_trees

# One validation row in so many stops the boosting, and the rest pick the winner. Training
# rows cannot stop it: the linear margin has seen them, so they would reward overfitting.
STOPPING_STRIDE = 3
MOST_JUDGING_ROWS = 1_500_000  # of the validation rows, for both jobs
# On separable data both losses near zero, where a lead can be certain and still worth nothing.
LEAST_LEAD = 1e-4
LEAST_ROWS_GAINED = 2  # and on few rows, so is a lead that one or two of them could make
# The share of the linear model's shortfall that trees must remove: for the loss of plain weights,
# and for each doubling of the bytes.
LEAST_GAIN, GAIN_FOR_A_DOUBLING = 0.01, 0.0025
MEASURED_ROWS = 2000
# Our matrix, its copy while it is stacked, XGBoost's own and its index of bins.
BYTES_PER_TREE_ENTRY = 32
MOST_NGRAMS_A_ROUND = 20_000  # summed over its trees, of which each class has one
# Constrained trees store their features' zeros. These may pass one of the limits, but not both.
MOST_ZEROS, MOST_ZEROS_AN_ENTRY = 10_000_000, 10
DECIDING = "deciding.npz"  # the rows that pick the winner, and each model's predictions
TEACHER = "teacher"
_TEACHERS_ERROR = 0.03  # of the loss, in the lead that it shows
_VETO = 1.0  # the standard errors by which the labels must favour the linear model


@stage("xgboost", "boosting trees on the selected features")
def boost(run: Runner, data: Dataset, selection: Selection) -> Comparison:
    choice, starts = run.settings.choice, run.settings.boost.xgboost.starts
    if isinstance(output := _boosted(run, data, selection), str):
        return Comparison("linear", f"XGBoost did not run: {output}")
    saved = unpack_arrays(mapped(output.folder / DECIDING))
    names = ["linear", *map(_name, starts)]
    labels, weights, units = saved["labels"], saved["weights"], saved.get("units")
    scored = {n: Scored(data.target, labels, saved[n], weights, units=units) for n in names}
    estimates = {name: rows.estimate(choice) for name, rows in scored.items()}
    baseline, limits = estimates["linear"], run.settings.limits
    models = {s: read_model(output.folder / s) for s in starts}
    excess = {s: limits.exceeded_by(model, data.sample) for s, model in models.items()}
    size = saved_bytes(selection.model())
    growth = {s: saved_bytes(model) / size for s, model in models.items()}
    nearer = _nearer_teacher(data.target, saved, starts) if follows_teacher(choice) else {}

    def leads(start: Start) -> bool:
        trees = estimates[_name(start)]
        gain = trees.merit - baseline.merit
        return trees.beats(baseline, CLEARLY) and is_worth_its_size(gain, baseline, growth[start])

    says = {s: say_of_labels(estimates[_name(s)], baseline) if nearer else 1.0 for s in starts}

    def lead(start: Start) -> float:
        on_labels = estimates[_name(start)].merit - baseline.merit
        return says[start] * on_labels + (1 - says[start]) * nearer.get(start, 0.0)

    def leads_with_teacher(start: Start) -> bool:
        is_allowed = bool(nearer) and not baseline.beats(estimates[_name(start)], _VETO)
        return is_allowed and is_worth_its_size(lead(start), baseline, growth[start], says[start])

    def rank(start: Start) -> tuple[bool, bool, float]:
        return not excess[start], leads(start) or leads_with_teacher(start), lead(start)

    best = estimates[_name(start := max(starts, key=rank))]
    winner: Kind = "linear"
    if excess[start]:
        verdict = f"XGBoost is over budget ({excess[start]}), so the linear model is kept"
    elif leads(start):
        winner, verdict = "xgboost", "XGBoost was clearly better, so it is kept"
    elif leads_with_teacher(start):
        share = f"{lead(start) / baseline.value:.1%} of the loss"
        winner = "xgboost"
        verdict = f"XGBoost led by {share}, on the labels and the teacher together, so it is kept"
    elif best.beats(baseline, CLEARLY):
        verdict = (
            f"XGBoost was too little better for {growth[start]:,.1f} times the size, so the linear "
            "model is kept"
        )
    else:
        verdict = "XGBoost was not clearly better, so the linear model is kept"
    reason = (
        f"{verdict}. Its {data.target.metric(choice.metric)} is {as_text(best.value)} against "
        f"{as_text(baseline.value)}, with a standard error of {best.paired_error(baseline):.2g} "
        f"(best start: {start})"
    )
    figures = {name: rows.figures(choice) for name, rows in scored.items()}
    trees = Output(output.folder / start, f"{output.key}/{start}")
    return Comparison(winner, reason, trees, figures, scored[_name(start)])


def _nearer_teacher(
    target: Target, saved: Mapping[str, np.ndarray], starts: Sequence[Start]
) -> dict[Start, float]:
    """How far each start lowers the loss on any teacher's predictions for the deciding rows."""
    if TEACHER not in saved:
        return {}
    soft_labels = target.soft_labels(saved["labels"], saved[TEACHER])
    linear, *losses = (
        target.soft_loss(soft_labels, saved[name], saved["weights"])
        for name in ["linear", *map(_name, starts)]
    )
    return {start: linear - loss for start, loss in zip(starts, losses, strict=True)}


def say_of_labels(trees: Estimate, linear: Estimate) -> float:
    """A few labels are noisy and a teacher is biased, so each counts by its precision."""
    bias, noise = _TEACHERS_ERROR * linear.value, trees.paired_error(linear)
    return bias**2 / (bias**2 + noise**2) if noise else 1.0


def is_worth_its_size(lead: float, linear: Estimate, growth: float, say: float = 1.0) -> bool:
    """Whether the trees' lead pays for `growth` times the bytes, if the labels had such a `say`."""
    share = LEAST_GAIN + GAIN_FOR_A_DOUBLING * math.log2(max(growth, 1))
    least = max(LEAST_LEAD, say * LEAST_ROWS_GAINED / len(linear.influence)) * linear.unit
    return lead > max(share * linear.shortfall, least)


def _name(start: Start) -> str:
    return f"xgboost_{start}"


def affordable_tree_rows(settings: BoostSettings, linear: Model, data: Dataset) -> int:
    """How many rows XGBoost may hold, by `xgboost.max_rows` and the memory budget."""
    entries = sum(_entries_a_row(settings, linear, data))
    per_row = BYTES_PER_TREE_ENTRY * (entries + 1 + len(linear.intercepts))
    return min(settings.xgboost.max_rows, max(1, int(data.compute.memory_budget / per_row)))


def _entries_a_row(settings: BoostSettings, linear: Model, data: Dataset) -> tuple[float, float]:
    """The non-zeros that trees get, and the zeros that are stored for their constraints."""
    features = linear.tree_featurizer.transform(data.sample().slice(0, MEASURED_ROWS))
    bound = np.flatnonzero(0 if (signs := linear.tree_signs) is None else signs)
    shares = features.getnnz(axis=0) / features.shape[0]
    return shares.sum(), min(np.sum(1 - shares[bound]), settings.xgboost.max_features)


def _boosted(run: Runner, data: Dataset, selection: Selection) -> Output | str:
    """A folder with a model for each start and with `DECIDING`, or else why there is none."""
    settings, problem = run.settings.boost, TrainingProblem(run.settings.problem, data)
    if not settings.xgboost.enabled:
        return "xgboost.enabled is false"
    if not selection.nnz:
        return "no feature was selected"
    if why := _too_costly(linear := selection.model(), run.settings) or _too_sparse(
        settings, linear, data
    ):
        return f"{why}; set xgboost.drop_hopeless=false to try"
    if isinstance(data.scheme, FoldScheme):
        inputs = problem, data.scheme, selection, selection.outer, settings
        return run.output("xgboost", _write_in_folds, *inputs)
    if not (problem.validation.can_judge and _divided(data, settings.seed)[0].any()):
        return "there are too few validation rows"
    n_rows = len(data.store.labels("train"))
    most = min(n_rows, affordable_tree_rows(settings, selection.model(), data))
    if most < min(n_rows, settings.xgboost.max_rows):
        run.warn(f"XGBoost saw {most:,} of {n_rows:,} rows; raise compute.memory_budget for more")
    return run.output("xgboost", _write_on_split, data, selection, settings, most)


def _too_costly(linear: Model, settings: Settings) -> str | None:
    """Why trees are not worth a try, if so. On n-grams alone they seldom add to a linear model.

    They do make up for one that was held back: to plain L1, to one weighting or to few features.
    """
    xgboost = settings.boost.xgboost
    if not (xgboost.drop_hopeless and settings.discovery.weighting) or settings.choice.max_nnz:
        return None
    n_trees, width = len(linear.intercepts), min(linear.nnz, xgboost.max_features)
    is_text = all(isinstance(family, Ngrams) for family in linear.featurizer.families)
    if not (is_text and n_trees > 1 and n_trees * width > MOST_NGRAMS_A_ROUND):
        return None
    return (
        f"each round would grow {n_trees} trees on {width:,} n-grams, which takes far longer than "
        "the linear model and seldom beats it"
    )


def _too_sparse(settings: BoostSettings, linear: Model, data: Dataset) -> str | None:
    if not settings.xgboost.drop_hopeless or linear.tree_signs is None:
        return None
    entries, zeros = _entries_a_row(settings, linear, data)
    n_rows = min(len(data.store.labels("train")), settings.xgboost.max_rows)
    if zeros * n_rows <= MOST_ZEROS or zeros <= MOST_ZEROS_AN_ENTRY * entries:
        return None
    return (
        f"to keep the constraints, trees would have to read {zeros:,.0f} zeros a row beside its "
        f"{entries:,.0f} features"
    )


def _write_on_split(
    folder: Path, data: Dataset, selection: Selection, settings: BoostSettings, most: int
) -> None:
    from lassoflow.training.boosting import raced_trees, taught_trees, trial_rows  # loads XGBoost

    linear, (stopping, deciding) = selection.model(), _divided(data, settings.seed)
    loss = selection.curve.chosen.figures[data.target.loss_metric]
    trial = trial_rows(settings.xgboost, data.target, loss, most)
    if taught := taught_to_trees(data):
        found, deciding = taught_trees(settings, data, linear, most, taught), stopping | deciding
    elif trial and (found := raced_trees(settings, data, linear, trial, stopping, is_trial=True)):
        deciding = thinned(deciding, trial, settings.seed)  # enough to show no gain
    else:
        found = raced_trees(settings, data, linear, most, stopping)
    for trees in found:
        write_model(replace(linear, trees=trees), folder / trees.start)
    starts = settings.xgboost.starts
    forests = {_name(s): saved for s in starts if (saved := read_model(folder / s).trees)}

    def margins_of(batch: pa.Table) -> list[np.ndarray]:
        features, margins = linear.tree_inputs(batch)
        return [margins, *(trees.margins(features, margins) for trees in forests.values())]

    store = data.store
    by_model = zip(*data.map_batches(margins_of, "validation", deciding), strict=True)
    labels, weights = store.labels("validation")[deciding], store.weights("validation")[deciding]
    predictions = (data.target.inverse_link(np.concatenate(margins)) for margins in by_model)
    units = None if (every := data.units("validation")) is None else every[deciding]
    scored = (Scored(data.target, labels, found, weights, units=units) for found in predictions)
    teacher = {TEACHER: taught["validation"][deciding]} if taught else {}
    _write_deciding(folder, dict(zip(["linear", *forests], scored, strict=True)), **teacher)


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


def _write_deciding(folder: Path, scored: Mapping[str, Scored], **arrays: np.ndarray) -> None:
    arrays |= {name: rows.predictions for name, rows in scored.items()}
    arrays |= {"labels": scored["linear"].labels, "weights": scored["linear"].weights}
    if (units := scored["linear"].units) is not None:
        arrays["units"] = units
    write_checked(folder / DECIDING, pack_arrays(arrays))


def _divided(data: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Marks for the validation rows that stop the boosting, and for those that pick the winner."""
    labels, weights = data.store.labels("validation"), data.store.weights("validation")
    used = thinned(np.ones(len(labels), bool), MOST_JUDGING_ROWS, seed)
    units = None if (every := data.units("validation")) is None else every[used]
    stopping = np.zeros(len(used), bool)
    stopping[used] = stopping_marks(data.target.strata(labels[used]), weights[used], units, seed)
    return stopping, used & ~stopping


def stopping_marks(
    strata: np.ndarray, weights: np.ndarray, units: np.ndarray | None, seed: int
) -> np.ndarray:
    """Marks a random share of each stratum's units, never a stratum's only one.

    Few units are all needed to pick the winner, so then it marks a share of the rows. A unit counts
    towards the rarest stratum among its rows.
    """
    counted = weights > 0
    if units is None or len(np.unique(units[counted])) < FEW_UNITS:
        units = np.arange(len(strata))
    sizes, rarest = np.bincount(strata), np.full(units.max(initial=-1) + 1, -1)
    for stratum in np.argsort(-sizes, kind="stable"):
        rarest[units[counted & (strata == stratum)]] = stratum
    marks, rng = np.zeros(len(rarest), bool), np.random.default_rng(seed)
    for stratum in np.flatnonzero(sizes):
        marks[rng.permutation(np.flatnonzero(rarest == stratum))[1::STOPPING_STRIDE]] = True
    return marks[units] & counted
