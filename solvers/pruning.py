"""Models that are smaller than plain L1's at equal loss: by label-aware factors, and by pruning.

L1 shrinks what it keeps, and spends features to make up for that. So the best elastic net is fitted
again and again under a light penalty, each time without its least important features.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lassoflow.solvers.problems import Candidate, Method, Problem, View, is_costly

START_RATIO, WIDE_RATIO, WIDEST_RATIO = 0.7, 0.3, 0.05  # of L1 in the penalty
# The share of the features that a round keeps, and the same while there are many.
KEPT_SHARE, KEPT_OF_MANY, MANY = 0.85, 0.7, 4000
FEW = 10  # below this, pruning goes on only while the loss stays this near the best:
_NEAR = 1.02
_FURTHER = 4  # times the distance at which a larger model was clearly beaten
_C_STEP, _MOST_STEPS = 2.0, 12
_FLAT, _COSTLY_FLAT, _COSTLY_SHARE = 1e-4, (2e-3, 1e-2), 0.025  # in units, or a share, of the loss
_BISECTIONS = 4
_SCALES = {0.75: 1 / 8, 0.85: 1 / 4, 0.95: 1 / 2, 1.05: 1, 1.2: 2}  # of the weights, and then of C
# What a sample of large data may add to a loss: for a model that is beaten, a share of its distance
# from the best; and for the worth of columns, a share of the loss itself.
_OF_THE_DISTANCE, _OF_THE_LOSS = 0.05, 1e-3
# To imitate a model that it misses by some loss, k weights on n rows lose only k/n of that more.
# Most weights of a large model are rare and matter little, so past so many rows it needs fewer.
_ROWS_A_WEIGHT, _CHEAP_ROWS, _FEWEST_ROWS_A_WEIGHT = 60, 500_000, 20
_ROWS_A_WEIGHT_SHOWN = 200  # a model on the curve must not miss its rarest features
_LIGHTEST = _C_STEP**4  # the most by which C rises from that of a model over all features
# Times the first elastic net's C: where a search for the dense model begins, and all that it tries.
_DENSE_C, _DENSE_STEPS = 0.25, (0.5, 2)
_DENSE_TOL = 0.1  # on large data; the validation loss settles long before the objective
_MOST_WIDEST_WEIGHTS = 4_000_000


DENSE = Method(0.0)


class Budget(NamedTuple):
    """The most features that a model may have, and any further test that it must pass."""

    max_nnz: int | None = None
    test: Callable[[Candidate], bool] | None = None

    def allows(self, candidate: Candidate) -> bool:
        is_small = self.max_nnz is None or candidate.nnz <= self.max_nnz
        return is_small and (self.test is None or self.test(candidate))


class Rivals(NamedTuple):
    """The models of the plain path with their losses, and whether one clearly `beats` another.

    From a model that is beaten, a round keeps `kept_share` of the features at most.
    """

    plain: Sequence[Candidate]
    beats: Callable[[Candidate, Candidate], bool]
    kept_share: float


@dataclass(frozen=True)
class Pruner:
    """Finds candidates, on all training rows and on each fold's in step.

    Attributes
    ----------
    problems : that of all training rows, and then each fold's.
    losses : gives each candidate's loss on rows that it, or its fits on the folds, did not see.
    loss_unit : as `Task.loss_unit`.
    fixed_C : the C of every model, if the labels are free of noise and so would never turn it.
    is_large : whether the rows are so many that a model gets only the work that its use needs.
    """

    problems: Sequence[Problem]
    losses: Callable[[Sequence[Candidate]], Sequence[float]]
    loss_unit: Callable[[float], float]
    fixed_C: float | None = None
    is_large: bool = False

    def extend(
        self, found: list[Candidate], C: float, budget: Budget, rivals: Rivals | None = None
    ) -> Iterator[Candidate]:
        """Adds the starts, sought around `C`, and then ever smaller models, to those `found`.

        It yields each, and goes on from wherever `found` ends, so an interrupted run can resume.

        The starts begin at the best of any `rivals`. While a pruned model is beaten by another that
        the budget allows, the smaller ones only draw the curve: they are fewer, and each gets
        only as many rows and passes as it needs.
        """
        plain = sorted(rivals.plain, key=_loss) if rivals else []
        starts = [Method(WIDE_RATIO)]
        if not self.fixed_C:
            has_factors = self.problems[0].label_factors is not None
            starts = [Method(START_RATIO), Method(START_RATIO, True) if has_factors else starts[0]]
        for method in starts[len(found) :]:
            # Under other factors the same C means something else, and the weights are far off.
            near = found[0] if found and not method.label_aware else None
            method = Method(WIDEST_RATIO) if near and _affords_widest(near) else method
            first = near or next(iter(plain), None)
            found.append(self.best(method, near.solution.penalty.C if near else C, first))
            yield found[-1]
        start = min(found[: len(starts)], key=_loss)
        method = start.method._replace(pruned=True)
        views, highest = self._views(method), start.solution.penalty.C * _LIGHTEST
        factors = self.problems[0].penalty.factors
        fewest = max(1, 0 if factors is None else np.count_nonzero(factors == 0))

        def smaller(
            views: list[View], last: Candidate, size: int, leader: Candidate | None = None
        ) -> tuple[list[View], Candidate]:
            if leader and (affordable := _OF_THE_DISTANCE * (last.loss - leader.loss)) > 0:
                views = [self._cheap_view(views[0], last, size, affordable)]
            else:
                views = [v.strongest(fit, size) for v, fit in zip(views, last.fits, strict=True)]
            if views[0].imitates:
                return views, self._imitation(method, views[0], last)
            if is_costly(last.solution) and not self.fixed_C:
                return views, self._solve(method, views, [self._suggested_C(last)], last)[0]
            return views, self._climb(method, views, min(last.solution.penalty.C, highest), last)

        last = found[-1] if found[len(starts) :] else start
        allowed, leader, lead = budget.allows(last), None, np.inf
        while (size := _next_size(last)) >= fewest:
            if size < FEW and allowed and last.loss > _NEAR * min(c.loss for c in found):
                return
            if not allowed and budget.max_nnz and budget.max_nnz < last.nnz:
                size = max(size, budget.max_nnz)
            # A lead over a close neighbour may be clear, and one over the next model in doubt.
            is_far = leader and last.loss > min(_NEAR * leader.loss, leader.loss + _FURTHER * lead)
            if rivals and allowed and not is_far and last.method.pruned:
                best = next(filter(budget.allows, sorted([*plain, *found], key=_loss)), last)
                leader = best if best is not last and rivals.beats(best, last) else None
                lead = last.loss - best.loss
            if rivals and leader:
                size = min(size, max(int(rivals.kept_share * last.nnz), FEW, int(fewest)))
            following_views, following = smaller(views, last, size, leader)
            if not allowed and (allowed := budget.allows(following)) and budget.test:
                low, high, fullest = size, min(last.nnz, (budget.max_nnz or last.nnz) + 1), None
                for _ in range(min(_BISECTIONS, (high - low - 1).bit_length())):
                    _, between = smaller(views, last, middle := (low + high + 1) // 2)
                    if budget.allows(between):
                        low, fullest = middle, between
                    else:
                        high = middle
                found += [fullest] if fullest else []
            views, last = following_views, following
            found.append(last)
            yield last

    def path(self, method: Method, Cs: Sequence[float]) -> list[Candidate]:
        """Solves the method's problem over all features, at each of rising `Cs`."""
        return self._solve(method, self._views(method), Cs, None)

    def best(self, method: Method, C: float, start: Candidate | None = None) -> Candidate:
        """The model over all features whose C validates best. The search starts at `C`."""
        return self._climb(method, self._views(method), C, start)

    def dense(self, first: Candidate) -> Candidate:
        """The L2 model to compare with, whose C is sought near that of the `first` elastic net."""
        C = first.solution.penalty.C
        if not self.is_large:
            return self.best(DENSE, _DENSE_C * C)
        views = [view.rough(tol=_DENSE_TOL) for view in self._views(DENSE)]
        return min(self._solve(DENSE, views, [C * step for step in _DENSE_STEPS], None), key=_loss)

    def without(self, model: Candidate, groups: Sequence[np.ndarray]) -> list[Candidate]:
        """The model fitted again on its own features: all, and then less each group of columns."""
        views, n_rows, rise = self._views(model.method), np.inf, 1.0
        if self.is_large:
            size = model.solution.coef.nnz
            enough = max(min(_ROWS_A_WEIGHT * size, _CHEAP_ROWS), _FEWEST_ROWS_A_WEIGHT * size)
            if imitation := views[0].imitating(model.solution, enough):
                views, rise = [imitation], _LIGHTEST  # its labels are shrunk already
            else:
                model = model._replace(loss=self.losses([model])[0])
                n_rows = self._rows_for(model, 1, _OF_THE_LOSS * model.loss)
        paths = []
        for problem, view, fit in zip(self.problems, views, model.fits, strict=True):
            view = view.only(fit.support, fit).rough(n_rows)
            # On a sample, C rises to keep the penalty's share of the objective.
            C = fit.penalty.C * rise * problem.solver.n_rows / view.solver.n_rows
            paths.append(view.without(fit, [np.empty(0, int), *groups], C))
        return [Candidate(model.method, fits) for fits in zip(*paths, strict=True)]

    def _cheap_view(self, view: View, last: Candidate, size: int, affordable: float) -> View:
        """The `size` strongest features of `last`, on rows and to a tolerance that cost little."""
        fit, tol = last.solution, affordable / last.loss
        if imitation := view.imitating(fit, _ROWS_A_WEIGHT_SHOWN * size, tol):
            return view.strongest(fit, size, within=imitation)
        return view.strongest(fit, size).rough(
            self._rows_for(last, size / last.nnz, affordable), tol
        )

    def _imitation(self, method: Method, view: View, last: Candidate) -> Candidate:
        """Fitted lightly, as its labels have no noise. It keeps the C that suits the true ones."""
        penalty, rise = last.solution.penalty, self.problems[0].solver.n_rows / view.solver.n_rows
        (found,) = self._solve(method, [view], [penalty.C * rise * _LIGHTEST], last)
        return found._replace(fits=(replace(found.solution, penalty=penalty),))

    def _rows_for(self, model: Candidate, share: float, affordable: float) -> float:
        """The rows on which a share of the model's weights lose no more than is `affordable`.

        Fitted on n rows, k weights lose about k/2n nats.
        """
        lost = share * model.solution.coef.nnz * self.loss_unit(model.loss) / 2
        return lost / affordable if affordable else np.inf

    def _views(self, method: Method) -> list[View]:
        return [problem.under(method) for problem in self.problems]

    def _solve(
        self, method: Method, views: list[View], Cs: Sequence[float], start: Candidate | None
    ) -> list[Candidate]:
        paths = [view.path(Cs, start and start.fits[k]) for k, view in enumerate(views)]
        found = [Candidate(method, fits) for fits in zip(*paths, strict=True)]
        return [c._replace(loss=loss) for c, loss in zip(found, self.losses(found), strict=True)]

    def _climb(
        self, method: Method, views: list[View], C: float, start: Candidate | None
    ) -> Candidate:
        """Solves values of C around `C`, and then further ones while the best is at an end."""
        if self.fixed_C:
            return self._solve(method, views, [self.fixed_C], start)[0]
        tried: dict[int, Candidate] = {}
        # A pass has room for a fourth lane, which spares large data a second round.
        steps = range(-2 if self.is_large and method.label_aware else -1, 2)
        while True:
            Cs = [C * _C_STEP**step for step in steps]
            tried |= zip(steps, self._solve(method, views, Cs, start), strict=True)
            low, high = min(tried), max(tried)
            best = min(sorted(tried), key=lambda step: tried[step].loss)
            best = best if tried[high].nnz else high
            start = tried[best]
            if low < best < high or len(tried) >= _MOST_STEPS:
                return start
            # On separable rows the loss falls for ever, by ever less.
            fall = tried[best - 1 if best == high else best + 1].loss - start.loss
            flat = _FLAT
            if is_costly(start.solution):  # a higher C is slower to solve, and more so to certify
                flat = np.clip(_COSTLY_SHARE * start.loss, *_COSTLY_FLAT)
            if start.nnz and fall < flat * self.loss_unit(start.loss):
                return start
            more = 1 if is_costly(start.solution) else 2
            steps = range(high + 1, high + 1 + more) if best == high else range(low - more, low)

    def _suggested_C(self, model: Candidate) -> float:
        """Guesses the next C with no solve, from the scale of the weights that validates best."""
        scaled = [
            model._replace(fits=tuple(replace(fit, coef=fit.coef * scale) for fit in model.fits))
            for scale in _SCALES
        ]
        return model.solution.penalty.C * [*_SCALES.values()][np.argmin(self.losses(scaled))]


def _loss(model: Candidate) -> float:
    return model.loss


def _affords_widest(first: Candidate) -> bool:
    """A feature counts once however many classes use it, so L1 only has to bound the work."""
    n_classes, width = first.solution.coef.shape
    return is_costly(first.solution) and n_classes * width <= _MOST_WIDEST_WEIGHTS


def _next_size(last: Candidate) -> int:
    share = KEPT_OF_MANY if last.nnz > MANY else KEPT_SHARE
    return int(last.nnz * (KEPT_OF_MANY**2 if is_costly(last.solution) else share))
