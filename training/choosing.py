"""From the plain path to the curve: the smaller models, and the choice among them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.solvers.evaluation.choice import for_search
from lassoflow.solvers.evaluation.metrics import MOST_SORTED, Estimate
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.problems import Candidate
from lassoflow.solvers.pruning import KEPT_OF_MANY, Budget, Pruner, Rivals
from lassoflow.solvers.rows.executor import count_threads, thread_map
from lassoflow.training.budgets import Limits, nothing_fits
from lassoflow.training.curve import Curve, CurvePoint, Figures, Scored, frontier
from lassoflow.training.lessons import Lessons
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.progress import overfitted
from lassoflow.training.settings import GridSettings, follows_teacher

# What each term must gain, and what sparsity may cost beyond that, as shares of the teacher's loss.
_COST_OF_A_TERM, _MOST_COST = 2.5e-5, 0.001
_TIMES_THE_GAIN = 10  # over a constant; this takes the loss's place where most of it is noise
_OVERRULING = 3.0  # the standard errors by which another model must lead
_ROWS_FOR_HALVING = 500_000  # with fewer, rounds are cheap, and long ones prune text badly
_MOST_HELD = 64_000_000  # validation rows, times the models whose figures for them are in memory


def smaller_models(
    problem: TrainingProblem,
    grid: GridSettings,
    limits: Limits,
    pruner: Pruner,
    plain: Sequence[Candidate],
    found: list[Candidate],
    on_each: Callable[[Candidate], object] = lambda _: None,
) -> list[Candidate]:
    """`found`, completed with the elastic nets and the models pruned from the better of them."""
    fits = (lambda c: not _excess(problem, limits, c)) if limits.need_a_model else None
    budget = Budget(limits.max_nnz, fits)
    losses, rivals = pruner.losses(plain), None
    if pruner.is_large and grid.stop_early:
        n_rows = problem.data.ingested.n_rows("train")
        scored = zip(plain, losses, strict=True)
        rivals = Rivals(
            [
                c._replace(loss=loss)
                for c, loss in scored
                if c.solution.outcome != Outcome.STOPPED_EARLY
            ],
            lambda best, other: bool(overfitted(problem.validation, grid, [best, other])),
            KEPT_OF_MANY ** (2 if n_rows >= _ROWS_FOR_HALVING else 1),
        )
    C = plain[int(np.argmin(losses))].solution.penalty.C
    for candidate in pruner.extend(found, C, budget, rivals):
        on_each(candidate)
    return found


def chosen_curve(
    problem: TrainingProblem,
    choice: ChoiceConfig,
    plain: Sequence[Candidate],
    smaller: Sequence[Candidate],
) -> Curve:
    """The plain path or, given `smaller` models, the best one at each size."""
    limits, candidates, points, estimates = Limits.of(choice), [*plain, *smaller], [], []
    for candidate, figures, estimate in _judged(problem, choice, candidates):
        C, details = candidate.solution.penalty.C, {"objective": candidate.solution.objective}
        excess = _excess(problem, limits, candidate)
        points.append(CurvePoint(C, C, candidate.nnz, figures, excess, candidate, details))
        estimates.append(estimate)
    if not (eligible := [point for point in points if point.eligible]):
        raise nothing_fits(points[0], points[0].over_budget)
    nearest_one = min(eligible, key=lambda point: (point.nnz == 0, abs(np.log(point.strength))))
    if not smaller:
        known = estimates if problem.validation.can_judge else None
        return Curve.choose("C", points, known, choice.rule, nearest_one)
    if problem.data.lessons and (follows_teacher(choice) or not problem.validation.can_judge):
        curve = _nearest_teacher(problem, problem.data.lessons, points, estimates)
        return replace(curve, plain=points[: len(plain)])
    best = frontier(points, [estimate.merit for estimate in estimates])
    kept = [points[k] for k in best]
    curve = Curve.choose("C", kept, [estimates[k] for k in best], choice.rule, nearest_one)
    return Curve("C", kept, curve.chosen, curve.best, plain=points[: len(plain)])


def _judged(
    problem: TrainingProblem, choice: ChoiceConfig, candidates: Sequence[Candidate]
) -> Iterator[tuple[Candidate, Figures, Estimate]]:
    """Each candidate with its figures, and its estimate of the metric that chooses."""
    n_rows = len(problem.validation.labels)
    n_threads = count_threads(problem.data.compute.n_jobs) if n_rows > MOST_SORTED else 1
    n_threads = min(n_threads, max(1, _MOST_HELD // max(n_rows, 1)))

    def again(candidate: Candidate) -> np.ndarray:
        return next(problem.validate([candidate])).estimate(choice).influence

    def judge(pair: tuple[Candidate, Scored]) -> tuple[Candidate, Figures, Estimate]:
        candidate, rows = pair
        estimate = rows.estimate(choice)
        if n_rows * len(candidates) > _MOST_HELD:  # the choice needs the errors of just a few
            estimate = replace(estimate, lazy_influence=partial(again, candidate), weights=None)
        return candidate, rows.figures(choice, estimate), estimate

    pairs = zip(candidates, problem.validate(candidates), strict=True)
    with thread_map(n_threads) as run:
        while some := list(islice(pairs, n_threads)):
            yield from run(judge, some)


def _nearest_teacher(
    problem: TrainingProblem,
    lessons: Lessons,
    points: list[CurvePoint],
    estimates: Sequence[Estimate],
) -> Curve:
    """Chooses the sparsest model that is nearly as close to the teacher as any is."""
    losses = problem.validation.losses([point.candidate for point in points if point.candidate])
    kept = frontier(points, [-loss for loss in losses])
    eligible, lesson = [k for k in kept if points[k].eligible], lessons.course.lessons[0]
    scale = min(lesson.loss, _TIMES_THE_GAIN * max(lesson.constant_loss - lesson.loss, 0))
    costs = {k: losses[k] + _COST_OF_A_TERM * scale * points[k].nnz for k in eligible}
    chosen = next(k for k in eligible if costs[k] <= min(costs.values()) + _MOST_COST * scale)
    best = max([chosen, *eligible], key=lambda k: estimates[k].merit)
    # The validation rows may overrule a teacher. The folds may not, as they give the test figures.
    leads = for_search(estimates[best]).beats(estimates[chosen], _OVERRULING)
    if leads and not problem.data.scheme.count:
        chosen = best
    return Curve("C", [points[k] for k in kept], points[chosen], points[best])


def _excess(problem: TrainingProblem, limits: Limits, candidate: Candidate) -> str | None:
    if candidate.solution.outcome == Outcome.STOPPED_EARLY:
        return None
    if (excess := limits.too_many(candidate.nnz)) or not limits.need_a_model:
        return excess
    return limits.exceeded_by(problem.model(candidate), problem.data.sample)
