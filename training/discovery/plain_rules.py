"""Finds rules from the labels themselves, on a sample, where the data is no fit for a teacher."""

import numpy as np

from lassoflow.datasets.features.rules import Rule
from lassoflow.solvers.evaluation.metrics import Estimate
from lassoflow.training.discovery.coded import Coded
from lassoflow.training.discovery.residuals import Residuals
from lassoflow.training.discovery.rule_search import Goal, RuleSearch

# What a rule must gain, in nats. Among so many places, chance alone offers nearly this much.
PRICE = 4.0
MOST_RULES = 150  # each adds to every pass over the rows
_MOST_ROWS, _MOST_MARGINS = 80_000, 400_000
_MOST_WEIGHTS = 3000
_ADDITIVE_ROUNDS = 12  # many rows can support many steps


def find_rules(
    coded: Coded,
    residuals: Residuals,
    units: np.ndarray | None,
    most_tests: int,
    *,
    needs_number: bool,
) -> list[Rule]:
    """The rules of the last round that helped the held-out rows by a standard error."""
    target, n_fitted, outputs = residuals.target, residuals.n_fitted, residuals.margins.shape[1]
    most = min(_MOST_ROWS, _MOST_MARGINS // outputs)
    fitted, held = _spread(0, n_fitted, most), _spread(n_fitted, len(coded.codes), most // 2)
    labels, weights, margins = residuals.labels, residuals.weights, residuals.margins
    price = PRICE + (outputs - 1) / 2  # each further class's weight fits some noise too
    rows = labels[fitted], weights[fitted] / residuals.dispersion, margins[fitted]
    limit = min(MOST_RULES, _MOST_WEIGHTS // outputs)
    goal = Goal(target, *rows, price, limit, most_tests, needs_number, _ADDITIVE_ROUNDS)
    search = RuleSearch(coded.take(fitted), goal)
    others = coded.take(held)

    def loss() -> Estimate:
        predictions = target.predictions(margins[held] + search.added_margins(others))
        found = target.estimate(target.loss_metric, labels[held], predictions, weights[held])
        return found.by_unit(None if units is None else units[held])

    found, best, misses = [], loss(), 0
    for _ in search.rounds():
        if (latest := loss()).beats(best, 1.0):
            found, best, misses = list(search.rules), latest, 0
        elif (misses := misses + 1) == 2:
            break
    return [search.coded.rule(rule) for rule in found]


def _spread(start: int, stop: int, most: int) -> np.ndarray:
    return np.linspace(start, stop - 1, min(most, stop - start)).astype(np.int64)
