"""The teacher: each fold's elastic net, boosted trees, rules and network, averaged and blended.

Its predictions are far less noisy than the labels, so a small model that learns from them comes
close to it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from lassoflow.configs.schema import XgboostConfig
from lassoflow.datasets.targets.interface import Target
from lassoflow.solvers.evaluation.choice import CLEARLY, for_search
from lassoflow.solvers.evaluation.folds import Fold, dealt, units_of
from lassoflow.solvers.evaluation.metrics import Estimate
from lassoflow.solvers.evaluation.validation import FoldValidation
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Method
from lassoflow.solvers.pruning import WIDE_RATIO
from lassoflow.solvers.rows.arrays import ArrayRows
from lassoflow.training.boosting import Grower, TreeRows
from lassoflow.training.discovery.coded import Coded, Test
from lassoflow.training.discovery.network import NetworkRows
from lassoflow.training.discovery.rule_search import Goal, RuleSearch
from lassoflow.training.settings import BoostSettings

FOLDS = 5
_TREES = XgboostConfig(rounds=400, patience=25, learning_rate=0.08, colsample=0.7)
_RATE_FOR_MANY = 0.2  # each round grows a tree for every class
# Few bins save time and lose nothing, and the low weight lets a rare class get leaves.
_SPLITS = {"max_bin": 64, "min_child_weight": 0.01}
_PRICE, _MOST_RULES, _ROUNDS = 3.0, 100, 5
_FIRST_C = 0.1
_FOREST_TREES, _FOREST_ROWS = 25, 12_000  # on more rows, it adds little to the boosted trees
_DENSE_SHARE = 0.05  # of non-zeros, below which the same forest grows faster from a sparse matrix
_FOREST_PRIOR = 0.01  # the constant's share in its predictions, so that none is 0
# What a member must gain: nats over all the held-out rows, or this share of the loss if less.
_MEMBERS_PRICE, _MEMBERS_MOST = 2.0, 0.002
_LARGEST_SHARE = 1.5  # of a member in the blend, since each is shrunk


class Teaching(NamedTuple):
    """The teacher's margins for every row, and what the folds say of it.

    Attributes
    ----------
    unseen : those of the rows that the folds hold out, each from the members that did not see it.
    loss, constant_loss : its own on those rows, and that of a constant.
    dispersion : that of its errors on those rows.
    has_skill : whether it clearly beats the constant there.
    """

    margins: np.ndarray
    unseen: np.ndarray
    loss: float
    constant_loss: float
    dispersion: float
    has_skill: bool


@dataclass(frozen=True)
class Teacher:
    """It learns from the first of the `coded` rows, which have labels, and scores all.

    The weights have a mean of 1, and rows with equal `places` stay in one fold.
    """

    target: Target
    coded: Coded
    labels: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    seed: int

    def teach(
        self,
        X: sp.csr_matrix,
        signs: np.ndarray | None,
        solver: SolverSettings,
        n_jobs: int | None,
    ) -> Teaching:
        """`X` has the same rows, and `signs` are those that the weights of its columns may have."""
        linear, trees = self._linear(X, signs, solver, n_jobs), [*self._trees(n_jobs)]
        nats = self.weights / self._dispersion(self._unseen(trees))
        rules, cuts = zip(*self._rules(nats), strict=True)
        members = [[*rules], linear, trees]
        if signs is None and not any(self.coded.directions):  # a network keeps no constraint
            inputs = self.coded.for_network(len(self.labels), sorted(set.intersection(*cuts)))
            rows = NetworkRows(self.target, inputs, self.labels, nats, self.constant())
            members.append(rows.fold_margins(self._folds, self._random))
        return self._simplest_blend(np.mean(members, axis=1), [*map(self._unseen, members)])

    def sharpened(self, margins: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """A `Teaching`'s margins, blended with those of a forest that has a leaf for each row.

        That follows single rows, which boosted trees can learn and a few rules cannot.
        """
        forest = [*self._forest()]
        return self._blend([margins, np.mean(forest, 0)], [unseen, self._unseen(forest)]).margins

    @property
    def has_forest(self) -> bool:
        return len(self.labels) <= _FOREST_ROWS and not any(self.coded.directions)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 3])

    @cached_property
    def _folds(self) -> list[Fold]:
        """They are the first to be drawn, so teachers of the same rows and seed share them."""
        strata, has_units = self.target.strata(self.labels), len(np.unique(self.places)) >= FOLDS
        places = self.places if has_units else np.arange(len(strata))
        folds = dealt(strata, places, FOLDS, self._random)
        return [f for f in folds if self.target.varies(self.labels[f[0]], self.weights[f[0]])]

    @cached_property
    def _held(self) -> np.ndarray:
        return np.concatenate([held for _, held in self._folds])

    def _unseen(self, by_fold: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([m[held] for m, (_, held) in zip(by_fold, self._folds, strict=True)])

    def _dispersion(self, unseen: np.ndarray) -> float:
        errors = self.target.residuals(self.labels[self._held], unseen, self.weights[self._held])
        return self.target.dispersion(*errors)

    def _simplest_blend(self, members: np.ndarray, unseen: list[np.ndarray]) -> Teaching:
        """Leaves out each member after the first that the held-out rows can do without.

        Its noise would cost the model terms, and split one true rule into several that are alike.
        """
        kept, found = [*range(len(members))], self._blend(members, unseen)
        for member in kept[:0:-1]:
            fewer = [at for at in kept if at != member]
            other = self._blend(members[fewer], [unseen[at] for at in fewer])
            price = _MEMBERS_PRICE * self.target.loss_unit(found.loss) / len(self._held)
            if other.loss <= found.loss + min(price, _MEMBERS_MOST * found.loss):
                kept, found = fewer, other
        return found

    def _blend(self, members: ArrayLike, unseen: list[np.ndarray]) -> Teaching:
        """The members' margins, in the shares that suit their `unseen` ones best."""
        from scipy.optimize import minimize  # loads slowly

        constant, held, count = self.constant(), self._held, len(unseen)
        judged = np.array(unseen) - constant

        def loss(shares: np.ndarray) -> Estimate:
            predictions = self.target.predictions(constant + np.tensordot(shares, judged, 1))
            rows = self.labels[held], predictions, self.weights[held]
            return self.target.estimate(self.target.loss_metric, *rows)

        worst = loss(np.zeros(count))
        shares = minimize(
            lambda shares: loss(shares).value / worst.value,
            np.full(count, 1 / count),
            method="Powell",
            bounds=[(0, _LARGEST_SHARE)] * count,
            options={"xtol": 1e-3, "ftol": 1e-6},
        ).x
        own = for_search(loss(shares).by_unit(units_of(self.places[held])))
        blended = constant + np.tensordot(shares, judged, 1)
        return Teaching(
            self._balanced(constant + np.tensordot(shares, np.array(members) - constant, 1)),
            *(blended, own.value, worst.value, self._dispersion(blended)),
            has_skill=own.beats(worst, CLEARLY),
        )

    def constant(self) -> np.ndarray:
        """The margins of the model without features."""
        return self.target.margins_of(self.target.constant(self.labels, self.weights))

    def _linear(
        self, X: sp.csr_matrix, signs: np.ndarray | None, solver: SolverSettings, n_jobs: int | None
    ) -> list[np.ndarray]:
        """Every row's margins under each fold's elastic net, at the C that suits them best."""
        target, classes = self.target, np.arange(len(self.target.classes))
        known, folds = X[: len(self.labels)], self._folds
        rows = ArrayRows(known, classes, *target.responses(self.labels, self.weights), n_jobs)
        validation = FoldValidation(rows, folds, self.weights, target=target, labels=self.labels)
        with validation.pruner(Penalty(1.0, signs=signs), solver) as pruner:
            best = pruner.best(Method(WIDE_RATIO), _FIRST_C)
        return [X @ fit.coef.toarray().T + fit.intercept for fit in best.fits[1:]]

    def _trees(self, n_jobs: int | None) -> Iterator[np.ndarray]:
        """Every row's margins under each fold's trees, which its held-out rows stop."""
        units, settings, (features, signs) = self.target.units, _TREES, self.coded.for_trees()
        if self.target.n_margins > 1:
            settings = settings.model_copy(update={"learning_rate": _RATE_FOR_MANY})
        start = np.tile(units.users_margins(self.constant()), (features.shape[0], 1))
        rows = TreeRows(self.target, features, start, self.labels, self.weights, signs)
        for train, held in self._folds:
            boost = BoostSettings(settings, int(self._random.integers(2**31)))
            grower = Grower(boost, n_jobs, rows.take(train), rows.take(held), **_SPLITS)
            trees, _ = grower.grow("linear", settings.rounds)
            yield units.standard_margins(trees.margins(features, start))

    def _rules(self, nats: np.ndarray) -> Iterator[tuple[np.ndarray, set[Test]]]:
        """Every row's margins under the few rules that each fold's labels clearly support.

        With them come the rules' cuts. One that every fold finds is sharp, and the network would
        blur it, so it becomes an input of its own.
        """
        constant = self.constant()
        for train, _ in self._folds:
            start = np.tile(constant, (len(train), 1))
            rows = self.labels[train], nats[train], start
            price = _PRICE + (len(constant) - 1) / 2
            search = RuleSearch(
                self.coded.take(train), Goal(self.target, *rows, price, _MOST_RULES)
            )
            for _ in islice(search.rounds(), _ROUNDS):
                pass
            tests = (test for rule in search.rules for test in rule)
            cuts = {test._replace(negated=False) for test in tests if not test.equals}
            yield constant + search.added_margins(self.coded), cuts

    def _forest(self) -> Iterator[np.ndarray]:
        """Every row's margins under each fold's trees of random cuts, whose mean is smooth."""
        from sklearn.ensemble import ExtraTreesRegressor  # loads slowly, and larger tables skip it

        target, features = self.target, self.coded.for_trees()[0]
        if features.nnz > _DENSE_SHARE * np.prod(features.shape):
            features = features.toarray()
        outcomes, weights = target.responses(self.labels, self.weights)
        outcomes = np.eye(len(target.classes))[outcomes] if target.classes else outcomes
        margins_of = target.margins_of if target.classes else target.loss.scores_of
        prior = _FOREST_PRIOR * np.average(outcomes, axis=0, weights=weights)
        for train, _ in self._folds:
            forest = ExtraTreesRegressor(_FOREST_TREES, random_state=self._random.integers(2**31))
            means = forest.fit(features[train], outcomes[train], weights[train]).predict(features)
            yield margins_of((means + prior) / (1 + _FOREST_PRIOR)).reshape(len(means), -1)

    def _balanced(self, margins: np.ndarray) -> np.ndarray:
        """With the intercepts that fit the labels best."""
        for _ in range(20):
            own = margins[: len(self.labels)]
            slopes, curvatures = self.target.residuals(self.labels, own, self.weights)
            shifts = slopes.sum(axis=1) / np.maximum(curvatures.sum(axis=1), 1e-12)
            margins = margins + np.clip(shifts, -1, 1) / 2
        return margins
