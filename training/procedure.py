"""The one procedure from rows to a linear model, which flows and estimators both run.

Each stage hands a step its own settings, and keeps the result through `Runner.output`.
"""

import json
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lassoflow.configs.features import FeaturesConfig
from lassoflow.configs.schema import ComputeConfig, RefineConfig
from lassoflow.core.errors import counted, log
from lassoflow.core.storage import mapped, unpack_arrays, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.planner import Families
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.datasets.sampling import joined_table
from lassoflow.datasets.source import Data
from lassoflow.datasets.splits import SPLITS
from lassoflow.datasets.store.blocks import BlockStore
from lassoflow.datasets.store.build import build_store
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Model
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.problems import Candidate, is_costly
from lassoflow.solvers.pruning import WIDEST_RATIO, Pruner
from lassoflow.solvers.quantities import FEW_ROWS_PER_CLASS, MANY_CLASSES
from lassoflow.training.budgets import Limits, nothing_fits
from lassoflow.training.candidates import from_arrays, read_candidates, to_arrays, write_candidates
from lassoflow.training.choosing import chosen_curve, smaller_models
from lassoflow.training.constraints import about_lengths, refuse_many_classes
from lassoflow.training.curve import Curve
from lassoflow.training.dataset import Dataset, IngestedRows
from lassoflow.training.discovery.discover import (
    Discovery,
    Sought,
    before_teacher,
    find_features,
    sought_in,
    without_teacher,
)
from lassoflow.training.discovery.family import better_target
from lassoflow.training.discovery.trials import Trials
from lassoflow.training.doubts import (
    NOTABLE_LEAD,
    about_choice,
    about_empty_model,
    about_fit,
    about_sparsity,
)
from lassoflow.training.grid import PathSearch
from lassoflow.training.lessons import Lessons
from lassoflow.training.problem import OpenPruner, TrainingProblem
from lassoflow.training.results import ALIASES, Searched, Selection
from lassoflow.training.runner import Checkpoint, Runner, key_of, stage
from lassoflow.training.schemes import scheme_for
from lassoflow.training.settings import GridSettings, IngestSettings
from lassoflow.training.teaching import can_teach, teach

FOUND, PATH, PRUNED, DENSE_MODEL = "found.json", "path.npz", "pruned.npz", "dense.npz"
TARGET = "target.json"
MOST_DENSE_WEIGHTS = 2_000_000
_LATER_ROWS = 20_000


def select_model(run: Runner, rows: IngestedRows) -> tuple[Dataset, Selection]:
    """The stages from ingested rows to the certified linear model."""
    rows = with_family(run, rows)
    if rows.ingested.target.reason:
        log.info(str(rows.ingested.target))
    found, lessons = discover(run, rows)
    data = build(run, rows, found, lessons)
    with TrainingProblem(run.settings.problem, data).shared_pruner() as shared:
        searched = prune(run, data, search(run, data, shared), shared)
    selection = refine(run, data, searched, choose(run, data, searched))
    return data, replace(selection, found=found)


def read_rows(
    run: Runner, data: Data, target: ClassTarget | None = None, quantity: str | None = None
) -> IngestedRows:
    """Ingests the rows, and settles how they are validated.

    `target` gives known classes, or `quantity` says why the label is known to be a number.
    """
    inputs = _Files(data), run.settings.ingest, target, quantity
    output = run.output("ingest", _write_rows, *inputs, engine=run.engine)
    rows = Ingested.open(output.folder)
    rows.target.metric(run.settings.choice.metric)  # one that does not apply is refused early
    refuse_many_classes(rows, nonnegative := run.settings.problem.nonnegative)
    scheme = scheme_for(rows, run.settings.scheme)
    log.info(str(rows.division))
    run.warn(*rows.warnings, *about_lengths(rows.families if nonnegative else ()))
    return IngestedRows(output.folder, output.key, data.fingerprint(), scheme)


@dataclass(frozen=True)
class _Files:
    data: Data

    @property
    def key(self) -> str:
        data = self.data
        return key_of([data.fingerprint(), data.config, *map(data.days, data.splits)])


def _write_rows(
    folder: Path,
    files: _Files,
    settings: IngestSettings,
    target: ClassTarget | None,
    quantity: str | None,
    engine: Engine,
) -> None:
    sections = settings.features, settings.split, settings.seed
    Ingestion(files.data, *sections, engine, target=target, quantity=quantity).write(folder)


def with_family(run: Runner, rows: IngestedRows) -> IngestedRows:
    """The rows, once any trial has settled their family."""
    return _try_families(run, rows) if rows.ingested.rival else rows


@stage("family", "trying whether effects add or multiply")
def _try_families(run: Runner, rows: IngestedRows) -> IngestedRows:
    settings = run.settings
    output = run.output(
        "family", _write_target, rows, settings.problem.solver, compute=settings.compute
    )
    target = NumberTarget.model_validate_json((output.folder / TARGET).read_bytes())
    return replace(rows, key=output.key, scheme=replace(rows.scheme, target=target))


def _write_target(
    folder: Path, rows: IngestedRows, solver: SolverSettings, compute: ComputeConfig
) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        trials = Trials.of(rows, solver, compute, Path(scratch))
        target = better_target(trials) if trials else rows.ingested.target
    write_checked(folder / TARGET, target.model_dump_json().encode())


def discover(run: Runner, rows: IngestedRows) -> tuple[Discovery | None, Lessons | None]:
    """What was found, unless there was nothing to look for, and the lessons of any teacher."""
    sought = sought_in(rows.ingested, run.settings.discovery)
    is_taught = can_teach(run, rows, sought)
    first = before_teacher(sought) if is_taught else without_teacher(rows.ingested, sought)
    found = (
        _discover(run, rows, first) if rows.scheme.allows_discovery and first.is_anything else None
    )
    if not (is_taught and (lessons := teach(run, rows, (found or rows.ingested).families, sought))):
        return found, None
    crosses = found.crosses if found else ()
    return Discovery(families=lessons.course.families, crosses=crosses), lessons


@stage("discover", "looking for crosses, rules and a text weighting")
def _discover(run: Runner, rows: IngestedRows, sought: Sought) -> Discovery:
    inputs = rows, sought, run.settings.discovery.features, run.settings.problem.solver
    output = run.output("discover", _write_found, *inputs, compute=run.settings.compute)
    found = Discovery.model_validate_json((output.folder / FOUND).read_bytes())
    n_rules = len(found.rules) + sum(map(len, found.steps.values()))
    rules = f"; rules: {n_rules}" * bool(sought.tested)
    log.info(f"discover: crosses: {len(found.crosses)}{rules}")
    return found


def _write_found(
    folder: Path,
    rows: IngestedRows,
    sought: Sought,
    features: FeaturesConfig,
    solver: SolverSettings,
    compute: ComputeConfig,
) -> None:
    found = Discovery(families=rows.ingested.families)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        trials = Trials.of(rows, solver, compute, Path(scratch), nonnegative=sought.nonnegative)
        if trials:
            found = find_features(trials, sought, features)
    write_checked(folder / FOUND, found.model_dump_json().encode())


@stage("build", "building the sparse matrix")
def build(
    run: Runner, rows: IngestedRows, found: Discovery | None = None, lessons: Lessons | None = None
) -> Dataset:
    data = stored(run, "build", rows, found, splits := rows.scheme.splits, lessons)
    run.warn(*data.store.warnings)
    n_rows = data.ingested.n_rows(*splits)
    n_classes = len(data.target.classes)
    if n_classes > MANY_CLASSES and n_rows < FEW_ROWS_PER_CLASS * n_classes:
        run.warn(
            f"the label has {n_classes:,} classes in {n_rows:,} training rows; if it is a "
            "quantity, set data.family=gaussian, or data.threshold to cut it in two"
        )
    sizes = counted(n_rows, "training row"), counted(data.store.n_features, "feature")
    log.info(f"build: {', '.join(sizes)}")
    return data


def stored(
    run: Runner,
    name: str,
    rows: IngestedRows,
    found: Discovery | None,
    splits: tuple[str, ...],
    lessons: Lessons | None = None,
    earlier: BlockStore | None = None,
) -> Dataset:
    """The rows as a matrix, over the features that occur in `splits`. See `build_store`."""
    inputs = rows, (found or rows.ingested).families, splits, run.settings.mask_personal
    output = run.output(name, _write_store, *inputs, engine=run.engine, earlier=earlier)
    key = key_of([output, lessons]) if lessons else output.key
    return Dataset(output.folder, key, rows, run.engine, run.settings.compute, lessons)


def _write_store(
    folder: Path,
    rows: IngestedRows,
    families: Families,
    splits: tuple[str, ...],
    mask_personal: bool,
    **means: Any,
) -> None:
    planned = rows.ingested.model_copy(update={"families": families})
    build_store(planned, folder, training=splits, mask_personal=mask_personal, **means)


@stage("search", "solving every C (the first run also compiles the kernels)")
def search(run: Runner, data: Dataset, shared: OpenPruner | None = None) -> Searched:
    problem = TrainingProblem(run.settings.problem, data)
    inputs = problem, run.settings.grid
    output = run.resumable("search", _write_path, *inputs, open_pruner=shared or problem.pruner)
    saved = unpack_arrays(mapped(output.folder / PATH))
    return Searched(output.folder, output.key, int(saved["passes"]), from_arrays(saved))


def _write_path(
    folder: Path,
    problem: TrainingProblem,
    grid: GridSettings,
    open_pruner: OpenPruner,
    checkpoint: Checkpoint,
) -> None:
    with open_pruner() as pruner:
        path = (searching := PathSearch(problem, grid, pruner, checkpoint)).run()
    if not grid.adapts and len(path) < len(grid.Cs):
        C = path[-1].solution.penalty.C
        log.info(f"search: no C above {C:.3g} can be chosen, so it ends there")
    write_candidates(folder / PATH, path, searching.passes)


def prune(run: Runner, data: Dataset, searched: Searched, shared: OpenPruner) -> Searched:
    problem = TrainingProblem(run.settings.problem, data)
    can_prune = run.settings.prunes and (data.lessons or problem.validation.can_judge)
    return _prune(run, problem, searched, shared) if can_prune else searched


@stage("prune", "fitting elastic nets, and pruning the better one")
def _prune(
    run: Runner, problem: TrainingProblem, searched: Searched, shared: OpenPruner
) -> Searched:
    inputs = (
        problem,
        searched,
        run.settings.grid,
        run.settings.limits,
        run.settings.fits_dense and not problem.data.lessons,
    )
    output = run.resumable("prune", _write_pruned, *inputs, open_pruner=shared)
    smaller, file = read_candidates(output.folder / PRUNED), output.folder / DENSE_MODEL
    dense = read_candidates(file)[0] if file.exists() else None
    return replace(searched, key=output.key, smaller=smaller, dense=dense)


def _write_pruned(
    folder: Path,
    problem: TrainingProblem,
    searched: Searched,
    grid: GridSettings,
    limits: Limits,
    fits_dense: bool,
    open_pruner: OpenPruner,
    checkpoint: Checkpoint,
) -> None:
    found = from_arrays(saved) if (saved := checkpoint.load()) else []

    def follow(latest: Candidate) -> None:
        size = counted(latest.nnz, "feature")
        log.info(f"prune: {size}, {latest.method}", extra={"transient": True})
        checkpoint.save_if_due(lambda: to_arrays(found))

    with open_pruner() as pruner:
        smaller_models(problem, grid, limits, pruner, searched.plain, found, follow)
        write_candidates(folder / PRUNED, found)
        first, width = found[0].solution, problem.data.store.n_features
        is_sparse = all(c.method.l1_ratio > WIDEST_RATIO for c in found)  # else it would add little
        is_affordable = len(first.intercept) * width <= MOST_DENSE_WEIGHTS
        if (
            fits_dense
            and is_sparse
            and is_affordable
            and _may_lead(pruner, searched, found[0], limits)
        ):
            write_candidates(folder / DENSE_MODEL, [pruner.dense(found[0])])


def _may_lead(pruner: Pruner, searched: Searched, first: Candidate, limits: Limits) -> bool:
    """Whether a dense model is worth its time. It gains a few times what the `first` net does."""
    if not pruner.is_large or limits != Limits():
        return True
    return first.loss < (1 - NOTABLE_LEAD / 10) * min(pruner.losses(searched.plain))


@stage("choose", "scoring every model on the validation rows")
def choose(run: Runner, data: Dataset, searched: Searched) -> Curve:
    problem, choice = TrainingProblem(run.settings.problem, data), run.settings.choice
    curve = chosen_curve(problem, choice, searched.plain, searched.smaller)
    run.warn(*about_choice(curve, is_judged=bool(data.lessons) or problem.validation.can_judge))
    if searched.dense and (chosen := curve.chosen.candidate):
        run.warn(*about_sparsity(chosen, searched.dense, problem.validation, choice))
    return curve


@stage("refine", "solving the chosen C to a certified optimum")
def refine(run: Runner, data: Dataset, searched: Searched, curve: Curve) -> Selection:
    problem, settings = TrainingProblem(run.settings.problem, data), run.settings.refine
    # Refinement can add features; a model that outgrows a budget gives way to a smaller one.
    for point in curve.points[curve.points.index(curve.chosen) :: -1]:
        at = searched.position(point.candidate)
        waits = _waits_for_refit(run, problem, searched.candidates[at])
        inputs = problem, searched, at, None if waits else settings
        output = run.output("refine", _write_refined, *inputs)
        model = read_model(output.folder)
        excess = run.settings.limits.exceeded_by(model, data.sample)
        if excess is None and model.fit:
            curve = replace(curve, chosen=point)
            run.warn(*about_fit(model.fit, settings), *about_empty_model(model, curve))
            return Selection(output.folder, output.key, curve, model.nnz, model.fit, searched)
        run.warn(f"C={point.C:.3g} was passed over: after refinement, {excess}")
    raise nothing_fits(curve.points[0], excess)


def learnable(run: Runner, data: Dataset) -> tuple[str, ...]:
    """Every split with rows, but for a test file that the user has set aside."""
    aside = ("test",) if run.settings.scheme.has_test_file else ()
    return tuple(split for split in SPLITS if data.store.blocks[split] and split not in aside)


def will_refit(run: Runner, data: Dataset) -> bool:
    return run.settings.refits and learnable(run, data) != data.scheme.splits


def _waits_for_refit(run: Runner, problem: TrainingProblem, found: Candidate) -> bool:
    """Where a proof is dear, only the saved model has one. A budget could make that this one."""
    settings, is_solved = run.settings, found.solution.outcome == Outcome.CONVERGED
    is_near = is_solved and settings.problem.solver.tol <= settings.refine.tol
    is_replaced = will_refit(run, problem.data) and settings.limits == Limits()
    return is_near and is_replaced and (problem.validation.is_large or is_costly(found.solution))


def _write_refined(
    folder: Path,
    problem: TrainingProblem,
    searched: Searched,
    at: int,
    settings: RefineConfig | None,
) -> None:
    found = searched.candidates[at]
    write_refined(folder, problem, problem.refined(found, settings) if settings else found)


def write_refined(
    folder: Path,
    problem: TrainingProblem,
    refined: Candidate,
    splits: tuple[str, ...] | None = None,
) -> None:
    """Writes the model, and the names of the features that equal one of its own."""
    write_model(_knowing_later_values(problem.model(refined, splits), problem.data), folder)
    names = problem.data.store.featurizer.names(refined.solution.aliases.ravel())
    copies = defaultdict(list)
    for selected, copy in zip(names[::2], names[1::2], strict=True):
        copies[selected].append(copy)
    (folder / ALIASES).write_text(json.dumps(copies, indent=1))


def _knowing_later_values(model: Model, data: Dataset) -> Model:
    """Categories that it learned from the later rows of a split by time are no cause to warn."""
    if not ((usual := model.origin.usual) and usual.common and data.scheme.rule.method == "time"):
        return model
    columns = [*usual.common]
    for split in (split for split in model.origin.trained_on if split != "train"):
        marks = np.zeros(data.ingested.n_rows(split), bool)
        marks[-_LATER_ROWS:] = True
        tables = data.map_batches(lambda table: table.select(columns), split, marks)
        usual = usual.joined(Cells(joined_table(tables)))
    return replace(model, origin=model.origin.model_copy(update={"usual": usual}))
