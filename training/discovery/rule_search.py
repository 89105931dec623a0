"""Finds the few rules that, with the numbers' slopes, best explain some labels.

Each round offers the rules that add one test to a rule in use, or to a part of one. It takes those
that gain most beside all the others, fits again, and drops those that no longer pay. So a rule has
to earn each of its tests. A weight that a monotone number binds never takes the other sign.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy.linalg import solve_triangular

from lassoflow.core.kernels import kernel
from lassoflow.datasets.features.edges import HANDFUL
from lassoflow.solvers.evaluation.task import Task
from lassoflow.training.discovery.coded import OTHER, Coded, Conjunction, Test

MOST_TESTS, ROUNDS = 4, 9
RIDGE = 0.3  # on each weight, in nats
_OFFERED, _TAKEN, _SPLITS_A_PARENT = 300, 60, 3  # in a round
_MOST_COLUMNS = 200  # of a wider table, those that tell most by themselves
# A round ends at gains so far below its first, since the residuals have moved by then.
_STALE = 50
_KEPT = 0.7  # of the price: a rule that is in use stays down to this
# A further test must leave at most this share of a shorter rule's rows. Otherwise one effect would
# be spread over rules that are alike, which the ridge favours.
_IDLE = 0.8
_NEGLIGIBLE = 0.01  # of the mean curvature: such rows are left out of the Hessian
_RIGID = 1e15  # a curvature under which a weight does not move


@dataclass(frozen=True)
class Goal:
    """What the rules are to explain.

    Attributes
    ----------
    labels, weights : as `task.residuals` takes them, with weights that make the loss one in nats.
    margins : (rows, outputs), to which the rules add.
    price : in nats, of a rule of one test. Each further test adds half as much.
    needs_number : whether each rule must test a number, which leaves the rest to crosses.
    additive_rounds : the first rounds, each of which may give each column one more test of its own.
    """

    task: Task
    labels: np.ndarray
    weights: np.ndarray
    margins: np.ndarray
    price: float
    most_rules: int
    most_tests: int = MOST_TESTS
    needs_number: bool = False
    additive_rounds: int = 5


class RuleSearch:
    """`design` has a row for the intercept, each slope and each rule. `coef` has their weights."""

    def __init__(self, coded: Coded, goal: Goal) -> None:
        self.goal, self.coded, self.rules = goal, coded, list[Conjunction]()
        if len(coded.columns) > _MOST_COLUMNS:
            gains = self._splits(np.arange(len(coded.codes)), *self._residuals(goal.margins))[0]
            self.coded = coded.only(np.argsort(np.argsort(-gains)) < _MOST_COLUMNS)
        self._holds = cache(self.coded.holds)
        self.design = np.vstack([np.ones(len(coded.codes), np.float32), self.coded.slopes])
        self._n_fixed, self._roots = len(self.design), set[Conjunction]()
        self.coef = np.zeros((goal.margins.shape[1], self._n_fixed))
        self._fit(steps=4)

    def rounds(self) -> Iterator[None]:
        """Yields once each column has its own shape, and after each later round that finds more."""
        for _ in range(self.goal.additive_rounds):
            if not self._round({()}):
                break
        yield
        for _ in range(ROUNDS):
            parents = {(), *self._roots, *_parts(self.rules), *self.rules}
            if not self._round({rule for rule in parents if len(rule) < self.goal.most_tests}):
                return
            yield

    def _round(self, parents: set[Conjunction]) -> bool:
        """Whether it took any rule that adds a test to one of the `parents`."""
        slopes, curvatures = self._residuals(self._margins(self.coef))
        offered = self._without_idle_tests(self._offers(parents, slopes, curvatures), curvatures)
        columns = self._columns(offered)
        if not offered or not (taken := self._best(offered, columns, slopes, curvatures)):
            return False
        self.rules += [offered[k] for k in taken]
        self.design = np.vstack([self.design, columns[taken]])
        self.coef = np.pad(self.coef, [(0, 0), (0, len(taken))])
        self._drop(self._fit(steps=2))
        return True

    def added_margins(self, other: Coded) -> np.ndarray:
        """What the slopes and rules add to the margins of other rows."""
        other = other.only(np.array([column in self.coded.columns for column in other.columns]))
        holds = cache(other.holds)
        rules = [reduce(np.logical_and, map(holds, rule)) for rule in self.rules]
        design = np.vstack([np.ones(len(other.codes)), other.slopes, *rules], dtype=np.float32)
        return (self.coef.astype(np.float32) @ design).T

    def _signs_of(self, rules: list[Conjunction]) -> np.ndarray:
        return np.array([sum(self.coded.needed_signs(rule)) for rule in rules], int)

    @property
    def _signs(self) -> np.ndarray:
        """The sign that each weight may have, or 0 for any. Only one output can have signs."""
        return np.concatenate([[0], self.coded.signs, self._signs_of(self.rules)])

    def _hold(self, hessian: np.ndarray) -> None:
        """Keeps the weights that their signs have stopped at 0 from making up for others."""
        held = np.flatnonzero((self._signs != 0) & (self.coef[0] == 0))
        hessian[0, held, held] = _RIGID

    def _margins(self, coef: np.ndarray) -> np.ndarray:
        return self.goal.margins + (coef.astype(np.float32) @ self.design).T

    def _residuals(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.goal.task.residuals(self.goal.labels, margins, self.goal.weights)

    def _rows(self, rule: Conjunction) -> np.ndarray:
        return reduce(np.logical_and, map(self._holds, rule), np.ones(len(self.coded.codes), bool))

    def _columns(self, rules: list[Conjunction]) -> np.ndarray:
        return np.array([*map(self._rows, rules)], np.float32)

    def _splits(self, rows: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        by_row = np.ascontiguousarray(np.vstack([slopes, curvatures]).T)
        coded = self.coded
        return _best_splits(coded.codes, coded.are_categories, coded.directions, rows, by_row)

    def _offers(
        self, parents: set[Conjunction], slopes: np.ndarray, curvatures: np.ndarray
    ) -> list[Conjunction]:
        """The rules whose last test gains most by itself, and then the parts of the best."""
        by_row = np.ascontiguousarray(np.vstack([slopes, curvatures]).T)
        codes, are_categories, used = self.coded.codes, self.coded.are_categories, set(self.rules)
        directions, merits = self.coded.directions, dict[Conjunction, float]()
        for parent in sorted(parents):
            rows = np.flatnonzero(self._rows(parent))
            gains, cuts, equals = _best_splits(codes, are_categories, directions, rows, by_row)
            best = np.argsort(-gains, kind="stable")[: _SPLITS_A_PARENT if parent else None]
            for at in (at for at in best.tolist() if gains[at] > self.goal.price / _STALE):
                for negated in False, True:
                    rule = _joined(parent, Test(at, bool(equals[at]), negated, int(cuts[at])))
                    if len(self.coded.needed_signs(rule)) < 2:
                        merits[rule] = max(merits.get(rule, 0), gains[at] / _cost(rule))
        # Two columns may tell nothing apart and much together, so each one's best test is a parent.
        self._roots = self._roots or set(merits)

        def is_new(rule: Conjunction) -> bool:
            # Several values of one category read better as features of their own.
            is_plain = self.goal.needs_number or len(rule) > 1 == len({t.column for t in rule})
            is_plain = is_plain and all(are_categories[test.column] for test in rule)
            return bool(rule) and rule not in used and not is_plain

        ranked = sorted(filter(is_new, merits), key=lambda r: (-merits[r], r))[:_OFFERED]
        shorter = filter(is_new, _parts(ranked[: _OFFERED // 3]))
        return sorted([*dict.fromkeys([*ranked, *shorter])][: _OFFERED * 3 // 2], key=len)

    def _without_idle_tests(
        self, rules: list[Conjunction], curvatures: np.ndarray
    ) -> list[Conjunction]:
        """Those in which each test rules out enough of the rows, or of their curvature.

        Otherwise a shorter rule says nearly the same, and the exception can have a rule of its own.
        """
        by_row = curvatures.sum(axis=0).astype(np.float32)

        @cache
        def size(rule: Conjunction) -> np.ndarray:
            return np.array([np.count_nonzero(rows := self._rows(rule)), by_row @ rows])

        def is_idle(rule: Conjunction) -> bool:
            return any(all(size(rule) > _IDLE * size(part)) for part in _parts([rule]) if part)

        return [rule for rule in rules if not is_idle(rule)]

    def _best(
        self,
        offered: list[Conjunction],
        columns: np.ndarray,
        slopes: np.ndarray,
        curvatures: np.ndarray,
    ) -> list[int]:
        """Forward selection by the quadratic model, in which all weights move with each choice."""
        design, used = np.vstack([self.design, columns]), len(self.design)
        self._hold(hessian := _hessian(design, curvatures))
        gradient = (slopes.astype(np.float32) @ design.T).astype(np.float64)
        gradient[:, 1:used] -= RIDGE * self.coef[:, 1:]
        shared = np.linalg.solve(hessian[:, :used, :used], hessian[:, :used, used:])
        hessian = hessian[:, used:, used:] - hessian[:, used:, :used] @ shared
        gradient = gradient[:, used:] - (gradient[:, None, :used] @ shared)[:, 0]
        # The first of rules that are worth the same wins, which is the shortest.
        costs = np.array([*map(_cost, offered)]) * (1 + 1e-6 * np.arange(len(offered)))
        spreads, moves = hessian.diagonal(0, 1, 2).copy(), np.empty((len(hessian), 0, len(offered)))
        taken, least, signs = [], self.goal.price, self._signs_of(offered)
        for _ in range(_TAKEN):
            gains = np.sum(gradient**2 / np.maximum(spreads, RIDGE / 2), axis=0) / (2 * costs)
            gains[signs * gradient[0] < 0] = 0
            if gains[best := int(gains.argmax())] < least:
                break
            least, costs[best] = max(least, gains[best] / _STALE), np.inf
            taken.append(best)
            root = np.sqrt(np.maximum(spreads[:, [best]], RIDGE / 2))
            move = (hessian[:, best] - (moves[:, None, :, best] @ moves)[:, 0]) / root
            gradient, spreads = gradient - move * gradient[:, [best]] / root, spreads - move**2
            moves = np.concatenate([moves, move[:, None]], axis=1)
        return taken

    def _fit(self, steps: int) -> np.ndarray:
        """Takes Newton steps, and returns the last Hessian: (outputs, weights, weights)."""

        def descent(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slopes, curvatures = self._residuals(self._margins(coef))
            gradient = np.clip(slopes, -1e30, 1e30).astype(np.float32) @ self.design.T
            return gradient - RIDGE * coef * (np.arange(coef.shape[1]) > 0), curvatures

        (gradient, curvatures), signs = descent(self.coef), self._signs
        for _ in range(steps):
            hessian = _hessian(self.design, curvatures)
            step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
            if (signs * (self.coef[0] + step[0]) < 0).any():
                step = _nearest_allowed(self.coef[0] + step[0], hessian[0], signs) - self.coef
            rate = np.sum(gradient * step)
            for length in 0.5 ** np.arange(12):  # until it has hardly passed the lowest point
                found = descent(self.coef + length * step)
                if np.sum(found[0] * step) >= -rate / 4:
                    self.coef, (gradient, curvatures) = self.coef + length * step, found
                    break
        return hessian

    def _drop(self, hessian: np.ndarray) -> None:
        """Backward elimination, in which the other weights make up for each rule that goes."""
        self._hold(hessian)
        inverse, coef, fixed, signs = np.linalg.inv(hessian), self.coef, self._n_fixed, self._signs
        costs, left = np.array([*map(_cost, self.rules)]), np.ones(len(self.rules), bool)
        while left.any():
            variances = np.maximum(inverse.diagonal(0, 1, 2)[:, fixed:], 1e-300)
            losses = np.sum(coef[:, fixed:] ** 2 * left / variances, axis=0) / (2 * costs)
            losses[(signs * coef[0] < 0)[fixed:]] = 0
            weakest = int(np.where(left, losses, np.inf).argmin())
            if losses[weakest] >= _KEPT * self.goal.price and left.sum() <= self.goal.most_rules:
                break
            left[weakest], at = False, fixed + weakest
            moves = inverse[:, at] / variances[:, [weakest]]
            coef = coef - coef[:, [at]] * moves
            inverse -= inverse[:, at, :, None].copy() * moves[:, None]
        kept = np.append(np.ones(fixed, bool), left)
        self.rules = [rule for rule, is_left in zip(self.rules, left, strict=True) if is_left]
        self.design, self.coef = self.design[kept], np.where(signs * coef < 0, 0, coef)[:, kept]


def _nearest_allowed(best: np.ndarray, hessian: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The weights of the allowed signs at which a quadratic that is lowest at `best` is lowest."""
    from scipy.optimize import nnls  # loads slowly

    order, n_free = np.argsort(signs != 0, kind="stable"), np.count_nonzero(signs == 0)
    free, bound = order[:n_free], order[n_free:]
    root = np.linalg.cholesky(hessian[np.ix_(order, order)]).T
    # The free weights can cancel their own rows of the root, which leaves the last block.
    found, last = best.copy(), root[n_free:, n_free:]
    found[bound] = signs[bound] * nnls(last * signs[bound], last @ best[bound])[0]
    moved = root[:n_free, n_free:] @ (found - best)[bound]
    found[free] -= solve_triangular(root[:n_free, :n_free], moved)
    return found


def _cost(rule: Conjunction) -> float:
    return (1 + len(rule)) / 2


def _parts(rules: Iterable[Conjunction]) -> list[Conjunction]:
    """Each rule without each one of its tests."""
    return [rule[:at] + rule[at + 1 :] for rule in rules for at in range(len(rule))]


def _joined(rule: Conjunction, test: Test) -> Conjunction:
    """The rule with a further test, which parts its rows, and without the tests that it implies."""

    def is_implied(other: Test) -> bool:
        if other.column != test.column:
            return False
        if test.equals:
            return not test.negated
        return other.equals or other.negated == test.negated

    return tuple(sorted([test, *(other for other in rule if not is_implied(other))]))


def _hessian(design: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """For each output by itself, with the ridge."""
    hessian = np.empty((len(curvatures), len(design), len(design)))
    for k, by_row in enumerate(curvatures):
        matters = by_row > _NEGLIGIBLE * by_row.mean()
        scaled = np.sqrt(by_row).astype(np.float32)
        scaled = design.compress(matters, 1) * scaled[matters] if k else design * scaled
        hessian[k] = scaled @ scaled.T
    # In single precision, sums of equal columns differ by a share of their size.
    diagonal = np.arange(len(design))
    hessian[:, diagonal, diagonal] += RIDGE + 1e-5 * hessian.diagonal(0, 1, 2)
    return hessian


@kernel(error_model="numpy")
def _best_splits(
    codes: np.ndarray,
    are_categories: np.ndarray,
    directions: np.ndarray,
    rows: np.ndarray,
    by_row: np.ndarray,
) -> np.ndarray:
    """For each column, the gain of its best test among `rows`, its code, and whether it `equals`.

    `by_row` holds each output's slope, and then each one's curvature. Both sides of a test must
    have a handful of rows, and a cut must part them in the column's direction, if it has one.
    """
    n_columns, width = codes.shape[1], by_row.shape[1]
    sums, total = np.zeros((n_columns, OTHER + 1, width + 1)), np.zeros(width + 1)
    for row in rows:
        for column in range(n_columns):
            code = codes[row, column]
            for k in range(width):
                sums[column, code, k] += by_row[row, k]
            sums[column, code, width] += 1
        for k in range(width):
            total[k] += by_row[row, k]
    best, side = np.zeros((3, n_columns)), np.empty(width + 1)
    for column in range(n_columns):
        starts_anew = True
        for code in range(OTHER - are_categories[column], -1, -1):
            if sums[column, code, width] == 0:
                continue
            equals = are_categories[column] or code == OTHER
            for k in range(width + 1):
                side[k] = sums[column, code, k] + (0.0 if starts_anew else side[k])
            starts_anew, gain = equals, 0.0
            below = len(rows) - side[width] - (0.0 if equals else sums[column, OTHER, width])
            if min(side[width], below) < HANDFUL:
                continue
            for k in range(width // 2):
                curvature, whole = side[width // 2 + k], total[width // 2 + k] + 1e-300
                slope = side[k] - total[k] * curvature / whole
                if equals or slope * directions[column] >= 0:
                    gain += slope**2 / (2 * (curvature * (1 - curvature / whole) + RIDGE))
            if gain > best[0, column]:
                best[0, column], best[1, column], best[2, column] = gain, code, equals
    return best
