"""Estimates, which hold what a paired comparison needs, and the metrics of classes.

Every metric here takes class codes (n,), probabilities (n, K) and sample weights (n,). With two
classes, class 1 is the positive one. With more, ranking metrics are one-vs-rest macro averages.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from lassoflow.solvers.evaluation.units import Units, size_of

SMALLEST_PROBABILITY = 1e-15
MOST_SORTED, BINS = 200_000, 1 << 16  # more rows are ranked in a histogram of so many bins
_Z = 1.959964  # for intervals of 95%
_SURPRISE = 2.0  # the loss of a row that a model gets badly wrong


class Metric(StrEnum):
    LOG_LOSS = "log_loss"
    AUC = "auc"
    PR_AUC = "pr_auc"
    ACCURACY = "accuracy"
    RECALL_AT_FPR = "recall_at_fpr"
    DEVIANCE = "deviance"
    RMSE = "rmse"
    MAE = "mae"
    R2 = "r2"


@dataclass(frozen=True)
class Estimate:
    """A metric on some rows. The value is NaN where the rows cannot define it.

    Errors count independent units, and are never less than those that count rows. A single unit
    gives only the latter: how the value varies within that day or group, but not between them.

    Attributes
    ----------
    lazy_influence : the `influence`, or a function that gives it once an error is asked for.
    weights : how much each row counts towards the value. None if all count alike.
    units : None if each row is its own.
    false_positive_rate : the rate that the value was read at, if it is `recall_at_fpr`.
    wider : the same figure on these units and further ones, which show better how units vary.
    unit : the size of an ordinary row's shortfall. For classes it is taken to be 1.
    """

    value: float
    lazy_influence: np.ndarray | Callable[[], np.ndarray]
    higher_is_better: bool = True
    weights: np.ndarray | None = None
    units: Units | None = None
    false_positive_rate: float | None = None
    wider: "Estimate | None" = None
    unit: float = 1.0

    @cached_property
    def influence(self) -> np.ndarray:
        """Each row's weight times the value's derivative in that weight.

        Two estimates on the same rows give the standard error of their difference from it.
        """
        return self.lazy_influence() if callable(self.lazy_influence) else self.lazy_influence

    @property
    def merit(self) -> float:
        """The value, signed so that more is better."""
        return self.value if self.higher_is_better else -self.value

    @property
    def shortfall(self) -> float:
        """A loss, or a score's distance from a perfect one."""
        return 1 - self.value if self.higher_is_better else self.value

    def by_unit(self, units: np.ndarray | None) -> "Estimate":
        """Given the number of each row's unit, or None to count rows."""
        return replace(self, units=None if units is None else Units.of(units, self.weights))

    @property
    def error(self) -> float:
        return max(size_of(self.influence), self._by_units[1])

    def reach(self, standard_errors: float) -> float:
        """So many standard errors, and more where few units leave the error itself in doubt."""
        by_rows = standard_errors * size_of(self.influence)
        units, error = self._by_units
        return max(by_rows, units.student(standard_errors) * error, key=abs) if units else by_rows

    @cached_property
    def _by_units(self) -> tuple[Units | None, float]:
        """The units that show how far units vary, and the error that follows from them."""
        if self.wider and (shown := self.wider.units):
            fewer = shown.count / (self.units.count if self.units else 1)
            return shown, shown.error(self.wider.influence) * fewer**0.5
        return self.units, self.units.error(self.influence) if self.units else 0.0

    @property
    def design_effect(self) -> float:
        """How many of these rows say as much as one independent row would."""
        by_rows = size_of(self.influence)
        return (self.error / by_rows) ** 2 if by_rows > 1e-12 * self.unit else 1.0

    def interval(self, fewest_rows: float | None) -> tuple[float, float]:
        """At 95%: of a `shortfall` or, given the `fewest_rows` that a share rests on, Wilson's.

        A share of 0 or 1 has no error of its own, so only those rows, counted as independent ones,
        say how sure it is. Few rows may also lack the rare one that would move the value most, so
        the interval allows for one such row.
        """
        value, reach = self.value, self.reach(_Z)
        if fewest_rows is None:  # a loss is skewed: its variance rises with it, as a count's does
            value = self.shortfall
            shift = reach * (reach / (2 * value)) if value > 0 else 0.0
            reach = float(np.hypot(reach, shift))
            unseen = _Z * _SURPRISE * self.unit * self.design_effect / max(len(self.influence), 1)
            low = max(value + shift - reach, 0.0)
            high = value + float(np.hypot(shift + reach, unseen))
            return (1 - high, 1 - low) if self.higher_is_better else (low, high)
        count, variance = max(fewest_rows, 1), value * (1 - value)
        if min(variance, reach) > 1e-12:
            count = variance / ((reach / _Z) ** 2 + min(variance / count, 1 / count**2))
        return wilson(value, count)

    def normal_interval(self) -> tuple[float, float]:
        """At 95%, of an average that has no bounds."""
        return self.value - self.reach(_Z), self.value + self.reach(_Z)

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate on the same rows, with the units of this one."""
        value, influence = self.value - other.value, self.influence - other.influence
        return replace(self, value=value, lazy_influence=influence, wider=None)

    def paired_error(self, other: "Estimate") -> float:
        return self.minus(other).error

    def beats(self, other: "Estimate", standard_errors: float) -> bool:
        """Whether this leads `other` by more than the `reach` of so many paired standard errors."""
        lead = self.merit - other.merit
        return lead > 0 and lead > self.minus(other).reach(standard_errors)


def wilson(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share of so many independent rows."""
    pull = _Z**2 / count
    reach = np.sqrt(abs(share * (1 - share)) * pull + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return float(min(low, share)), float(max(high, share))


@dataclass(frozen=True)
class Ranking:
    """One class against the rest: its weights at each distinct score, highest first."""

    scores: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    cell: np.ndarray  # twice each row's position in `scores`, plus 1 if the row is positive

    @classmethod
    def of(
        cls, is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray, exact: bool = False
    ) -> "Ranking":
        """The scores are probabilities. Unless it is `exact`, many rows get their `levels`."""
        distinct, cell = levels(scores, exact)
        cell *= 2
        cell += is_positive
        negatives, positives = np.bincount(cell, weights, 2 * len(distinct)).reshape(-1, 2).T
        return cls(distinct, positives, negatives, cell)

    @cached_property
    def recall(self) -> np.ndarray:
        return np.cumsum(self.positives) / self.positives.sum()

    @cached_property
    def false_positive_rate(self) -> np.ndarray:
        return np.cumsum(self.negatives) / self.negatives.sum()

    @cached_property
    def flagged(self) -> np.ndarray:
        """The weight at or above each score, kept above zero so that it can divide."""
        return np.maximum(np.cumsum(self.positives + self.negatives), np.finfo(float).tiny)

    @cached_property
    def precision(self) -> np.ndarray:
        return np.cumsum(self.positives) / self.flagged


def levels(probabilities: np.ndarray, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The distinct probabilities, highest first, and each row's position among them.

    Unless that must be `exact`, many rows are not sorted but put in bins of their log odds. Rows
    then tie if those differ by less than their range over `BINS`, which is about 0.001 at most.
    """
    if exact or len(probabilities) <= MOST_SORTED:
        distinct, level = np.unique(-probabilities, return_inverse=True)
        return -distinct, level
    odds = np.clip(probabilities, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    odds /= 1 - odds
    margins = np.log(odds, out=odds)
    highest = margins.max()
    step = (margins.min() - highest) / BINS or -1.0
    margins -= highest
    margins /= step
    return expit(highest + step * np.arange(BINS + 1)), margins.astype(np.intp)


# A value, then its derivatives in the weight of a positive and of a negative row at each score.
_Ranked = tuple[float, np.ndarray, np.ndarray]


def to_probabilities(margins: np.ndarray) -> np.ndarray:
    """(n, K) probabilities from (n, K) margins, or from the positive class's (n,) or (n, 1)."""
    margins = np.asarray(margins, np.float64)
    if margins.ndim == 2 and margins.shape[1] > 1:
        return softmax(margins, axis=1)
    return np.column_stack([expit(-margins), expit(margins)])


def decide(probabilities: np.ndarray, threshold: float = 0.5) -> np.ndarray:
    """Class codes: positive above the threshold or, with more classes, the likeliest."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] > threshold).astype(np.int32)
    return probabilities.argmax(axis=1).astype(np.int32)


def estimate(
    metric: Metric,
    labels: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    *,
    threshold: float = 0.5,
    false_positive_rate: float = 0.01,
) -> Estimate:
    if metric == Metric.LOG_LOSS:
        return weighted_mean(_log_losses(labels, probabilities), weights, higher_is_better=False)
    if metric == Metric.ACCURACY:
        return weighted_mean(
            decide(probabilities, threshold) == labels, weights, higher_is_better=True
        )
    found = _macro_average(_measures(false_positive_rate)[metric], labels, probabilities, weights)
    rate = false_positive_rate if metric == Metric.RECALL_AT_FPR else None
    return replace(found, false_positive_rate=rate)


def _log_losses(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    if probabilities.shape[1] == 2:  # quicker than an index
        of_truth = np.where(labels == 1, probabilities[:, 1], probabilities[:, 0])
    else:
        of_truth = probabilities[np.arange(len(labels)), labels]
    np.maximum(of_truth, SMALLEST_PROBABILITY, out=of_truth)
    return np.negative(np.log(of_truth, out=of_truth), out=of_truth)


def ranking_values(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, rate: float, exact: bool
) -> dict[Metric, float]:
    """The value of every metric that ranks the rows, from one `Ranking` for each class."""
    measures = _measures(rate)
    rankings = _rankings(labels, probabilities, weights, exact)
    found = [[measure(ranking)[0] for measure in measures.values()] for ranking in rankings]
    by_metric = zip(*found or [[np.nan] * len(measures)], strict=True)
    return {name: float(np.mean(values)) for name, values in zip(measures, by_metric, strict=True)}


def by_class(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> list[dict[str, float]]:
    """Each class's rows, precision, recall, F1 and AUC against the rest; NaN where undefined."""
    n_classes, predicted = probabilities.shape[1], decide(probabilities)
    actual, flagged = (np.bincount(codes, weights, n_classes) for codes in (labels, predicted))
    hits = np.bincount(labels, weights * (labels == predicted), n_classes)
    aucs = np.full(n_classes, np.nan)
    if np.count_nonzero(actual) > 1:
        for code in np.flatnonzero(actual):
            ranking = Ranking.of(labels == code, probabilities[:, code], weights, exact=True)
            aucs[code] = _auc(ranking)[0]
    with np.errstate(invalid="ignore"):
        columns = {
            "rows": np.bincount(labels, minlength=n_classes),
            "precision": hits / flagged,
            "recall": hits / actual,
            "f1": 2 * hits / (actual + flagged),
            "auc": aucs,
        }
    return [{name: values[k].item() for name, values in columns.items()} for k in range(n_classes)]


def weighted_mean(
    values: np.ndarray, weights: np.ndarray, *, higher_is_better: bool = True
) -> Estimate:
    if not (total := weights.sum()):
        return Estimate(np.nan, np.zeros(len(weights)), higher_is_better)
    mean = float(np.sum(weights * values) / total)
    return Estimate(mean, lambda: (values - mean) * weights / total, higher_is_better, weights)


def _measures(false_positive_rate: float) -> dict[Metric, Callable[[Ranking], _Ranked]]:
    return {
        Metric.AUC: _auc,
        Metric.PR_AUC: _average_precision,
        Metric.RECALL_AT_FPR: lambda ranking: _recall_at(ranking, false_positive_rate),
    }


def _rankings(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, exact: bool = False
) -> Iterator[Ranking]:
    """Each class's ranking against the rest; none unless two classes have weight."""
    if len(present := np.flatnonzero(np.bincount(labels, weights))) > 1:
        for code in [1] if probabilities.shape[1] == 2 else present:
            yield Ranking.of(labels == code, probabilities[:, code], weights, exact)


def _macro_average(
    measure: Callable[[Ranking], _Ranked],
    labels: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
) -> Estimate:
    """The average over the classes that these rows hold."""
    values, influence = [], np.zeros(len(labels))
    for ranking in _rankings(labels, probabilities, weights):
        value, of_positive, of_negative = measure(ranking)
        values.append(value)
        influence += np.column_stack([of_negative, of_positive]).take(ranking.cell)
    if not values:
        return Estimate(np.nan, influence)
    # Each class counts alike in a ranking, however few its rows.
    balanced = weights / np.maximum(np.bincount(labels, weights), np.finfo(float).tiny)[labels]
    influence *= weights
    influence /= len(values)
    return Estimate(float(np.mean(values)), influence, weights=balanced)


def _auc(ranking: Ranking) -> _Ranked:
    """With DeLong's placement values as derivatives. Ties count half."""
    n_positive, n_negative = ranking.positives.sum(), ranking.negatives.sum()
    negatives_below = 1 - ranking.false_positive_rate + ranking.negatives / (2 * n_negative)
    positives_above = ranking.recall - ranking.positives / (2 * n_positive)
    auc = float(np.clip(np.sum(ranking.positives * negatives_below) / n_positive, 0, 1))
    return auc, (negatives_below - auc) / n_positive, (positives_above - auc) / n_negative


def _average_precision(ranking: Ranking) -> _Ranked:
    n_positive, precision = ranking.positives.sum(), ranking.precision
    value = float(np.sum(ranking.positives * precision) / n_positive)

    def over_lower_scores(change: np.ndarray) -> np.ndarray:
        # A row moves the precision of every positive that scores no higher.
        return np.cumsum((ranking.positives * change / ranking.flagged)[::-1])[::-1]

    of_positive = precision - value + over_lower_scores(1 - precision)
    return value, of_positive / n_positive, -over_lower_scores(precision) / n_positive


def _recall_at(ranking: Ranking, allowed: float) -> _Ranked:
    """The best recall of any threshold whose false-positive rate is at most `allowed`."""
    rates = np.append(0, ranking.false_positive_rate)
    recalls = np.append(0, ranking.recall)

    def last_within(rate: float) -> int:
        return int(np.searchsorted(rates, rate * (1 + 1e-12), side="right")) - 1

    cut = last_within(allowed)
    flagged = np.arange(len(ranking.scores)) < cut
    # Negatives act by moving the threshold, which costs recall at the ROC curve's slope.
    reach = min(allowed, 1 - allowed) / 2
    rise = recalls[last_within(allowed + reach)] - recalls[last_within(allowed - reach)]
    of_positive = (flagged - recalls[cut]) / ranking.positives.sum()
    of_negative = -rise / (2 * reach) * (flagged - rates[cut]) / ranking.negatives.sum()
    return float(recalls[cut]), of_positive, of_negative
