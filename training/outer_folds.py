"""Measures small data's accuracy: each outer fold makes the whole choice again, and is scored."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.core.errors import log
from lassoflow.solvers.problems import Candidate
from lassoflow.training.budgets import Limits
from lassoflow.training.candidates import read_candidates, write_candidates
from lassoflow.training.choosing import chosen_curve, smaller_models
from lassoflow.training.dataset import Dataset
from lassoflow.training.grid import PathSearch
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.results import OuterFolds, Selection
from lassoflow.training.runner import Runner, stage
from lassoflow.training.schemes import FoldScheme
from lassoflow.training.settings import GridSettings

CHOICES = "choices.npz"


def folds(run: Runner, data: Dataset, selection: Selection) -> OuterFolds:
    if not isinstance(data.scheme, FoldScheme):
        return OuterFolds()
    if data.lessons:  # the folds' labels had no part in the choice, so its fits on them serve
        chosen, problem = selection.candidate, TrainingProblem(run.settings.problem, data)
        found = [chosen._replace(fits=(fit,)) for fit in chosen.fits[1:]]
        return _scored(problem, data.scheme, selection.key, found)
    return _folds(run, data, data.scheme, selection)


@stage("folds", "choosing again in each fold")
def _folds(run: Runner, data: Dataset, scheme: FoldScheme, selection: Selection) -> OuterFolds:
    settings, points = run.settings, [*selection.curve.points, *selection.curve.plain]
    # A budget in bytes or time counts as the number of features that it allowed.
    most = settings.choice.max_nnz
    if any(point.over_budget for point in points):
        most = most or max(point.nnz for point in points if point.eligible)
    budgets = {"max_nnz": most, "max_bytes": None, "max_latency_ms": None}
    choice, grid = settings.choice.model_copy(update=budgets), replace(settings.grid, max_nnz=most)
    problem = TrainingProblem(settings.problem, data)
    output = run.output("folds", _write_choices, problem, scheme, grid, settings.prunes, choice)
    return _scored(problem, scheme, output.key, read_candidates(output.folder / CHOICES))


def _scored(
    problem: TrainingProblem, scheme: FoldScheme, key: str, found: list[Candidate]
) -> OuterFolds:
    """`found` has each outer fold's model, and then any stand-in."""
    data, count = problem.data, len(scheme.outer)
    fits = [candidate.solution for candidate in found[:count]]
    selected = np.concatenate([fit.support for fit in fits])
    columns, counts = np.unique(selected, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    names = data.store.featurizer.names(columns[order])
    frequencies = dict(zip(names, (counts[order] / count).tolist(), strict=True))
    margins = scheme.out_of_fold(problem.rows(), fits)
    scored = scheme.pooled(data.target.predictions(margins + problem.shifts))
    return OuterFolds(key, found[:count], frequencies, scored, *found[count:])


def _write_choices(
    folder: Path,
    whole: TrainingProblem,
    scheme: FoldScheme,
    grid: GridSettings,
    prunes: bool,
    choice: ChoiceConfig,
) -> None:
    subsets, choices = scheme.subsets(), []
    for number, rows in enumerate(subsets, 1):
        log.info(f"folds: {number} of {len(subsets)}", extra={"transient": True})
        problem, limits = replace(whole, seen=rows), Limits.of(choice)
        with problem.pruner() as pruner:
            plain = PathSearch(problem, grid, pruner).run()
            smaller = smaller_models(problem, grid, limits, pruner, plain, []) if prunes else []
        chosen = chosen_curve(problem, choice, plain, smaller).chosen.candidate
        assert chosen
        choices.append(chosen._replace(fits=chosen.fits[:1]))
    write_candidates(folder / CHOICES, choices)
