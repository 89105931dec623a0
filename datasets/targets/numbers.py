"""A label that is a number: a price, a count or a claim."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from lassoflow.datasets.features.cells import Batch, CellError, Cells, cell_start
from lassoflow.datasets.numbers import MISSING, read_plain_numbers
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.sampling import Sample
from lassoflow.datasets.targets.interface import Averages, Target
from lassoflow.solvers.evaluation.metrics import Estimate, weighted_mean
from lassoflow.solvers.evaluation.regression import AMOUNT, Regression, amounts, rates
from lassoflow.solvers.family import FamilyName
from lassoflow.solvers.losses import loss_of
from lassoflow.solvers.losses.interface import Loss, Responses, Units

# Within these, the square of any rate is still a finite number.
LARGEST_LABEL, LEAST_EXPOSURE, LARGEST_EXPOSURE = 1e100, 1e-30, 1e30
AN_EXPOSURE = "an exposure above 0"
_STRATA, _ROWS_A_STRATUM, _ROUNDING = 5, 20, 1e-14
_LARGEST_LEAF = 2.0  # under a log link, where one huge label would ask for a step of thousands

Faults = Iterator[tuple[int, CellError]]  # rows, each with what is wrong with it


class NumberTarget(Target, Regression):
    """How a file's labels become amounts, in units that do not depend on the user's.

    Attributes
    ----------
    power : that of the family "tweedie".
    edges : the rates that part the strata.
    standard : the `units`, in which the model without features has the margin 0.
    weight_unit : the solvers' weights are divided by it, so that the gradients of that model have
        a variance of 1. C then means much the same for every family and data set.

    Examples
    --------
    >>> import pyarrow as pa
    >>> target = NumberTarget(family="gaussian", exposure="years")
    >>> target.columns(np.array([[3.0]]), 0.5, pa.table({"years": [2]}))
    {'prediction': array([6.])}
    """

    label_dtype: ClassVar[np.dtype] = AMOUNT
    overall: ClassVar[tuple[str, str]] = "predicted_mean", "observed_mean"
    classes: ClassVar[tuple[str, ...]] = ()
    family: FamilyName
    power: float | None = None
    exposure: str | None = None
    edges: tuple[float, ...] = ()
    standard: Units = Units()
    weight_unit: float = 1.0

    @property
    def loss(self) -> Loss:
        return loss_of(self.family, self.power)

    @property
    def units(self) -> Units:
        return self.standard

    def stratified(self, labels: np.ndarray) -> Self:
        """With strata that hold about equal shares of these labels, as far as ties allow."""
        ordered, count = np.sort(rates(labels)), np.clip(len(labels) // _ROWS_A_STRATUM, 2, _STRATA)
        # Each unit rounds differently, so no edge may part equal rates, or lie on a round one.
        gaps = np.diff(ordered)
        steps = np.flatnonzero(gaps > _ROUNDING * np.abs(ordered[1:]))
        shares = (steps + 1) / len(labels)
        cuts = {steps[np.abs(shares - k / count).argmin()] for k in range(1, count) if len(steps)}
        edges = (float(ordered[at] + gaps[at] / np.e) for at in sorted(cuts))
        return self.model_copy(update={"edges": tuple(edges)})

    def scaled(self, labels: np.ndarray, weights: np.ndarray) -> Self:
        """With the units of these training rows, whose labels must vary."""
        loss, given = self.loss, Responses(*super().responses(labels, weights), 0.0)
        standard = loss.standardised(given, units := loss.units(given, fit_intercept=True))
        slopes = loss.gradients(standard.labels, np.zeros(len(labels)))
        weight_unit = float(standard.weights @ slopes**2 / weights.sum())
        return self.model_copy(update={"standard": units, "weight_unit": weight_unit})

    def responses(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        given = Responses(*super().responses(labels, weights), 0.0)
        standard = self.loss.standardised(given, self.standard)
        return _rounded(standard.labels), _rounded(standard.weights / self.weight_unit)

    @property
    def n_strata(self) -> int:
        return len(self.edges) + 1

    def strata(self, labels: np.ndarray) -> np.ndarray:
        found = np.searchsorted(self.edges, rates(labels)).astype(np.int32)
        return np.where(np.isnan(labels["value"]), np.int32(-1), found)

    def values(self, labels: np.ndarray) -> np.ndarray:
        return labels["value"]

    def with_amounts(self, rows: Sample) -> Sample:
        return replace(rows, amounts=self.encode(rows.cells))

    def encode(self, batch: Batch) -> np.ndarray:
        """Amounts, whose value is NaN where the label is missing."""
        cells = Cells.of(batch)
        if not cells.has(LABEL):
            return amounts(np.full(cells.n_rows, np.nan))
        _refuse(self._bad_labels(cells))
        values = cells.parsed(LABEL).values  # a long one may be off in its last bit
        exact = read_plain_numbers(cells.column(LABEL))
        values = np.where(np.isfinite(exact), exact, values)
        return amounts(values, self._exposures(cells, ~np.isnan(values)))

    def faults(self, label: str | None, batch: Batch) -> dict[int, str]:
        """Why `encode` would refuse each row that it does. `label` names the label's column."""
        found = [*self._bad_labels(Cells.of(batch))]
        return {row: error.cause(label) for row, error in reversed(found)}

    def exposures(self, batch: Batch) -> np.ndarray:
        """The exposures of rows that are to be scored. A row without one counts as one unit."""
        cells = Cells.of(batch)
        if self.exposure is None or not cells.has(self.exposure):
            return np.ones(cells.n_rows)
        _refuse(self._bad_exposures(cells, given := cells.parsed(self.exposure).forms != MISSING))
        return self._exposures(cells, given)

    def _exposures(self, cells: Cells, needed: np.ndarray) -> np.ndarray:
        return np.where(needed, cells.parsed(self.exposure).values if self.exposure else 1.0, 1.0)

    def _bad_labels(self, cells: Cells) -> Faults:
        values, forms = cells.parsed(LABEL)
        known = forms != MISSING
        yield from _faults(cells, LABEL, known & np.isnan(values), "a number")
        limit = f"a finite number up to {LARGEST_LABEL:g}"
        yield from _faults(cells, LABEL, np.abs(values) > LARGEST_LABEL, limit)
        domain = f"{self.loss.domain}, for the family {self.family},"
        yield from _faults(cells, LABEL, known & self.loss.refuses(values), domain)
        yield from self._bad_exposures(cells, known, if_labelled=True)

    def _bad_exposures(self, cells: Cells, needed: np.ndarray, if_labelled: bool = False) -> Faults:
        if self.exposure:
            values = self._exposures(cells, needed)
            yield from _faults(cells, self.exposure, ~(values > 0), AN_EXPOSURE, if_labelled)
            is_extreme = (values < LEAST_EXPOSURE) | (values > LARGEST_EXPOSURE)
            between = f"an exposure from {LEAST_EXPOSURE:g} to {LARGEST_EXPOSURE:g}"
            yield from _faults(cells, self.exposure, is_extreme, between, if_labelled)

    def constant(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([weighted_mean(*Regression.responses(self, labels, weights)).value])

    def margins_of(self, prediction: np.ndarray) -> np.ndarray:
        return _rounded(self.units.standard_margins(self.loss.scores_of(prediction)).round(9))

    def soft_labels(self, labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return amounts(predictions[:, 0] * labels["exposure"], labels["exposure"])

    def plain_rows(
        self, soft_labels: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.arange(len(weights)), soft_labels, weights

    @property
    def xgboost_objective(self) -> dict[str, Any]:
        limit = {"max_delta_step": _LARGEST_LEAF} if self.loss.link == "log" else {}
        return {"base_score": 0.0, "disable_default_eval_metric": True} | limit

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]

    def columns(
        self, predictions: np.ndarray, threshold: float, rows: Batch | None = None
    ) -> dict[str, np.ndarray]:
        return {"prediction": predictions[:, 0] * (1 if rows is None else self.exposures(rows))}

    def averages(self, labels: np.ndarray, predictions: np.ndarray, threshold: float) -> Averages:
        """The predicted and the observed total, each divided by the total exposure."""
        predicted, observed = self.overall
        exposures = labels["exposure"]
        return {predicted: (predictions[:, 0], exposures), observed: (rates(labels), exposures)}

    def interval(
        self,
        name: str,
        found: Estimate,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        threshold: float,
        design_effect: Callable[[], float],
    ) -> tuple[float, float]:
        return found.interval(None) if name in self.metrics else found.normal_interval()


def _faults(
    cells: Cells, column: str, is_bad: np.ndarray, expected: str, if_labelled: bool = False
) -> Faults:
    for row in np.flatnonzero(is_bad).tolist():
        yield (
            row,
            CellError(column, cell_start(cells.column(column), row), expected, "", if_labelled),
        )


def _refuse(faults: Faults) -> None:
    for _, error in faults:
        raise error


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """To single precision's digits, so that cents and dollars give the very same problem."""
    fractions, exponents = np.frexp(numbers)
    return np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
