"""Makes the chosen model again from more rows: for service, and for the registry's comparison."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from lassoflow.configs.schema import RefineConfig
from lassoflow.core.cache import Output
from lassoflow.datasets.store.vocabulary import keep_all
from lassoflow.models.folder import read_model, write_model
from lassoflow.models.model import Kind, Model
from lassoflow.solvers.interface import Solution
from lassoflow.solvers.problems import Candidate
from lassoflow.training.assessment import Assessment, cost_of
from lassoflow.training.challenge import affordable_tree_rows
from lassoflow.training.dataset import Dataset, same_features
from lassoflow.training.discovery.discover import Discovery, sought_in
from lassoflow.training.doubts import about_fit
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.procedure import learnable, stored, will_refit, write_refined
from lassoflow.training.results import EvaluatedModel, Selection
from lassoflow.training.runner import Runner, key_of, stage
from lassoflow.training.settings import BoostSettings
from lassoflow.training.teaching import taught_to_trees, teach_again

Models = dict[Kind, EvaluatedModel]
_MOST_KEPT_NNZ = 100_000_000


@dataclass(frozen=True)
class Recipe:
    """How to make the chosen linear model from the rows of `splits`.

    Attributes
    ----------
    keeps_size : if false, the chosen C alone says how many features the model gets.
    selects_again : the features are selected anew, by the steps that led to the chosen model.
    searched_on : the problem of those steps, whose store may have other features.
    matrix : gives the rows to learn from. It may have to build them, so a cached refit never asks.
    matrix_key : the key of that matrix, or of the one that it extends.
    """

    matrix: Callable[[], Dataset]
    matrix_key: str
    selection: Selection
    splits: tuple[str, ...]
    refine: RefineConfig
    keeps_size: bool
    selects_again: bool
    searched_on: TrainingProblem

    @classmethod
    def of(
        cls,
        run: Runner,
        data: Dataset,
        selection: Selection,
        splits: tuple[str, ...],
        seen: np.ndarray | None = None,
    ) -> "Recipe":
        """If only some rows are to be `seen`, `solved` must be given the same marks."""
        settings, searched_on = run.settings, TrainingProblem(run.settings.problem, data)
        by_time = data.scheme.rule.method == "time" and splits != data.scheme.splits
        if data.lessons and not by_time:
            sought = sought_in(data.ingested, settings.discovery)
            lessons = teach_again(run, data.rows, data.lessons, sought, splits, seen)
            found = Discovery(families=lessons.course.families)
            data = stored(run, "rebuild", data.rows, found, splits, lessons)
        matrix = cache(lambda: _extended(run, data, selection.found, splits) if by_time else data)
        # On large data, a search moves the weights to their new optimum faster than refinement.
        again = by_time or settings.prunes or searched_on.validation.is_large
        how = settings.refine, settings.prunes, again
        return cls(matrix, data.key, selection, splits, *how, searched_on)

    @cached_property
    def problem(self) -> TrainingProblem:
        return TrainingProblem(self.searched_on.settings, self.matrix())

    @property
    def key(self) -> str:
        searched = self.selection.searched
        chosen = searched, searched.position(self.selection.candidate)
        how = self.splits, self.refine, self.keeps_size, self.selects_again
        return key_of([self.searched_on, self.matrix_key, *chosen, *how])

    def solved(self, seen: np.ndarray | None = None) -> Candidate:
        """The certified optimum on all the rows, or on those that are marked as `seen`."""
        chosen = self.selection.candidate
        steps = self.selection.searched.steps_to(chosen)
        if self.keeps_size and not chosen.method.pruned:
            steps.append(chosen := chosen._replace(method=chosen.method._replace(pruned=True)))
        rows, repeated = self.problem.rows(self.splits, seen), steps if self.selects_again else ()
        return self.problem.refined(chosen, self.refine, rows, repeated, self._start(steps[0]))

    def _start(self, step: Candidate) -> Solution | None:
        """Large data and many classes are slow from a cold start."""
        fit, old, new = step.solution, self.searched_on.data, self.problem.data
        if old.store.n_features == new.store.n_features and len(fit.intercept) > 1:
            return fit
        if old.lessons or not self.searched_on.validation.is_large:
            return None
        columns = same_features(old.store.featurizer, fit.support, new.store.featurizer)
        kept = replace(fit, coef=fit.coef[:, fit.support[columns >= 0]].tocsr())
        return kept.widened(columns[columns >= 0], new.store.n_features)


def _extended(
    run: Runner, data: Dataset, found: Discovery | None, splits: tuple[str, ...]
) -> Dataset:
    """The matrix with the categories and words of later rows, which the training rows may lack."""
    extended = stored(run, "rebuild", data.rows, found, splits, earlier=data.store)
    # Extending the first build again is quick, so the blocks of many later rows are not kept.
    is_large = extended.store.summary["nnz"] > _MOST_KEPT_NNZ
    if is_large and keep_all((found or data.ingested).families):
        run.drop_at_end(extended)
    return extended


def refit(
    run: Runner,
    data: Dataset,
    selection: Selection,
    tested: Models | None = None,
    winner: Kind = "linear",
) -> tuple[Selection, Models]:
    """The linear model and the winner, once they have learned from every row.

    They keep their thresholds. They keep their test figures too, unless a test file gives new ones.
    """
    tested = tested or {"linear": EvaluatedModel(selection.folder, selection.key)}
    is_wanted = will_refit(run, data)
    return _refit(run, data, selection, tested, winner) if is_wanted else (selection, tested)


@stage("refit", "training the model again on every row")
def _refit(
    run: Runner, data: Dataset, selection: Selection, tested: Models, winner: Kind
) -> tuple[Selection, Models]:
    settings, recipe = run.settings, Recipe.of(run, data, selection, learnable(run, data))
    for keeps_size in dict.fromkeys([recipe.keeps_size, True]):
        linear = run.output("refit", _write_linear, replace(recipe, keeps_size=keeps_size))
        outputs: dict[Kind, Output] = {"linear": linear}
        if winner != "linear":
            inputs = recipe, linear, tested[winner], settings.boost
            outputs[winner] = run.output("refit", _write_trees, *inputs)
        if not (
            excess := settings.limits.exceeded_by(read_model(outputs[winner].folder), data.sample)
        ):
            break
    else:
        run.warn(f"the refit on all rows was dropped: {excess}")
        return selection, tested
    models = dict(tested)
    for kind, output in outputs.items():
        models[kind] = found = replace(tested[kind], folder=output.folder, key=output.key)
        if found.test and settings.scheme.has_test_file:
            is_own = recipe.matrix_key == data.key and data.scheme.rule.method != "time"
            rows = (data.score_own if is_own else data.score)(model := found.model(), "test")
            test = Assessment.of(model, rows, settings.choice, data.sample())
            models[kind] = replace(found, test=test, test_rows=rows)
        elif found.test:
            figures = found.test.figures | cost_of(found.model(), data.sample())
            models[kind] = replace(found, test=replace(found.test, figures=figures))
    model = read_model(linear.folder)
    assert model.fit
    run.warn(*about_fit(model.fit, settings.refine))
    selection = replace(selection, folder=linear.folder, key=linear.key)
    return replace(selection, nnz=model.nnz, fit=model.fit), models


def _write_linear(folder: Path, recipe: Recipe) -> None:
    write_refined(folder, recipe.problem, recipe.solved(), recipe.splits)


def _write_trees(
    folder: Path, recipe: Recipe, linear: Output, like: EvaluatedModel, boost: BoostSettings
) -> None:
    write_model(with_trees(read_model(linear.folder), like.model(), recipe.matrix(), boost), folder)


def stand_in(
    run: Runner, data: Dataset, selection: Selection, tested: Model, before: float | None = None
) -> Model:
    """A model like `tested`, the winner before its refit, for the registry to judge.

    Given a time, it has learned from all rows `before` that, and from no others. Otherwise it has
    not learned from the test split, unless there are too few rows to make a model without it.
    """
    settings, seen = run.settings, None
    if before is not None:
        splits = learnable(run, data)
        seen = ~(np.concatenate([data.ingested.times(split) for split in splits]) >= before)
        recipe = Recipe.of(run, data, selection, splits, seen)
        problem, found = recipe.problem, recipe.solved(seen)
    elif data.lessons and "test" in data.scheme.splits:
        recipe = Recipe.of(run, data, selection, splits := data.scheme.splits[:-1])
        problem, found = recipe.problem, recipe.solved()
    elif (chosen := selection.outer.stand_in) is not None:
        problem, splits = TrainingProblem(settings.problem, data), data.scheme.splits[:-1]
        found = problem.refined(chosen, settings.refine, problem.rows(splits))
    else:
        return tested
    model = with_trees(problem.model(found, splits), tested, problem.data, settings.boost, seen)
    return replace(model, threshold=tested.threshold)


def with_trees(
    linear: Model, like: Model, data: Dataset, boost: BoostSettings, seen: np.ndarray | None = None
) -> Model:
    """`linear` with as many trees as `like` has, grown on the rows that it learned from."""
    if not (like.trees and linear.nnz):
        return linear
    from lassoflow.training.boosting import Grower, training_sample  # loads XGBoost

    most = affordable_tree_rows(boost, linear, data)
    rows = training_sample(linear, data, most, boost.seed, seen, taught_to_trees(data))
    trees, _ = Grower(boost, data.compute.n_jobs, rows).grow(like.trees.start, like.trees.rounds)
    return replace(linear, trees=trees)
