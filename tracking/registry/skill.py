"""How well a model ranks rows, on one scale for classes and numbers: chance gives a half."""

import math

import numpy as np

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.solvers.evaluation.metrics import Estimate, Metric
from lassoflow.solvers.evaluation.regression import rates
from lassoflow.tracking.registry.sizes import capped
from lassoflow.training.curve import Scored


def skill_name(rows: Scored) -> str:
    return "AUC" if rows.target.classes else "concordance"


def skill_of(rows: Scored) -> Estimate:
    """The AUC or, for a number, the concordance."""
    if rows.target.classes:
        return rows.estimate(ChoiceConfig(), Metric.AUC)
    return _concordance(rows).by_unit(rows.units)


def _concordance(rows: Scored) -> Estimate:
    """Half of one plus the normalised Gini coefficient, which for 0 and 1 is the AUC.

    It depends on neither the family nor the unit. And it sees a weak signal in a quarter of the
    rows that a gain in the deviance would need.
    """
    labels, weights = rows.labels, rows.weights
    if not rows.target.varies(labels, weights):
        return Estimate(math.nan, np.zeros(len(labels)))
    exposures, exposed = labels["exposure"], weights * labels["exposure"]
    # Capping the labels themselves would take most from the rows with the largest exposures.
    typical = np.sum(weights * capped(labels["value"], weights)) / exposed.sum()
    excess = labels["value"] - typical * exposures
    excess = weights * capped(excess, weights * (labels["value"] != 0))
    excess -= exposed * (excess.sum() / exposed.sum())
    found, best = (excess * _ranks(by, exposed) for by in (rows.predictions[:, 0], rates(labels)))
    if not best.sum() > 0:
        return Estimate(math.nan, np.zeros(len(labels)))
    gini = float(found.sum() / best.sum())
    return Estimate((1 + gini) / 2, (found - gini * best) / (2 * best.sum()), weights=exposed)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From minus a half to a half. Ties share their middle rank."""
    _, level = np.unique(values, return_inverse=True)
    shares = np.bincount(level, weights) / weights.sum()
    return (shares.cumsum() - shares / 2 - 0.5)[level]
