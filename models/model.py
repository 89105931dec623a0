"""A trained model: raw rows in, predictions out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field, model_validator

from lassoflow.configs.features import Direction
from lassoflow.core.errors import InputError, Warn, counted, log, shown
from lassoflow.core.storage import Value
from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.cells import Batch, Cells
from lassoflow.datasets.features.usual import RangeWatch, Usual, Watch
from lassoflow.datasets.readers.layout import Layout
from lassoflow.datasets.splits import SplitRule
from lassoflow.datasets.targets.choice import AnyTarget
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.models.effects.account import Account
from lassoflow.models.effects.accounting import account_of, unit_of, unmeasured
from lassoflow.models.effects.measurements import Measurements
from lassoflow.models.effects.parts import Parts
from lassoflow.models.inputs import ExposureWatch, Inputs, exact_id_columns, refuse_rounded_ids
from lassoflow.models.one_row import OneRow
from lassoflow.models.standalone.description import describe
from lassoflow.models.standalone.runtime import Description
from lassoflow.solvers.family import FamilyName
from lassoflow.solvers.penalty import PenaltyName

if TYPE_CHECKING:
    from lassoflow.models.trees import Trees

Kind = Literal["linear", "xgboost"]
T = TypeVar("T")


class Constraints(Value):
    """What the model was bound to: `monotone` by column, and `search.nonnegative`."""

    monotone: dict[str, Direction] = Field(default_factory=dict)
    nonnegative: bool = False


def signs_of(featurizer: Featurizer, nonnegative: bool) -> np.ndarray | None:
    """The `Penalty.signs` of these features.

    Under `nonnegative`, no column is decreasing and no rule is sought, so none needs the sign −1.
    """
    return np.ones(featurizer.n_features, np.int8) if nonnegative else featurizer.signs()


class Origin(Value):
    """How the training data was read, labelled and split, and which splits were trained on."""

    layout: Layout
    target: AnyTarget
    split_rule: SplitRule
    trained_on: tuple[str, ...] = ("train",)
    last_id: int | None = None  # of numbered features, the largest in the training vocabulary
    usual: Usual | None = None  # of the columns that the model uses; release 0.1.0 kept none
    constraints: Constraints = Constraints()

    @model_validator(mode="before")
    @classmethod
    def _with_target(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Releases 0.1.0 and 0.2.0 stored a `label_rule`, which lacks the labels' type."""
        if (rule := values.get("label_rule")) is None:
            return values
        target = ClassTarget(**dict(rule)).typed(dict(values["layout"]).get("text_labels", False))
        if not values.get("usual") and target.label_type != "int64":  # 0.1.0 gave these as text
            target = target.typed(as_text=True)
        return {name: values[name] for name in values if name != "label_rule"} | {"target": target}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(Origin(**state["__dict__"]).__getstate__())


class Fit(Value):
    """The problem that the weights solve, and how well. Under L0 there is no gap.

    Attributes
    ----------
    label_aware : each feature's penalty is divided by its association with the training labels.
    pruned : the problem holds only the features that pruning kept.
    taught : its labels are a teacher's predictions for the training rows.
    """

    C: float
    l1_ratio: float
    objective: float
    gap: float | None
    outcome: str
    penalty: PenaltyName = "l1"
    label_aware: bool = False
    pruned: bool = False
    taught: bool = False

    @property
    def problem(self) -> str:
        """In words, what the gap is a bound for."""
        kind = f"elastic net with l1_ratio {self.l1_ratio:g}"
        kind = kind if self.penalty == "elasticnet" else self.penalty.upper()
        scope = "the kept features alone" if self.pruned else "all features"
        scope += ", fitted to a teacher's predictions" * self.taught
        return (
            f"{kind}{' and label-aware factors' * self.label_aware} at C={self.C:.3g}, over {scope}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model: selected features, their weights and, optionally, trees on top.

    `load_model` opens one. Its methods take `rows` as a DataFrame, an Arrow table, a dict of
    columns, a list of dicts, or a path. One row may be a dict, a Series or a file's bytes, and is
    scored in microseconds. A model of numbered features (svmlight, say) also takes a matrix.

    Attributes
    ----------
    featurizer : computes the d selected features and no others.
    weights : (K, d) for more than two classes, else (1, d). They add to the positive class's
        log-odds, or to a number or its logarithm, for one unit of exposure.
    intercepts : one for each row of `weights`.
    threshold : with two classes, a probability above it predicts the positive one.
    measurements : what `account` and `explain` know of the training rows, as it is stored.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> model = load_model("model")
    >>> model.kind, model.classes.tolist(), model.predict_proba("shop.csv").shape
    ('linear', ['no', 'yes'], (3000, 2))
    """

    featurizer: Featurizer
    weights: np.ndarray
    intercepts: np.ndarray
    origin: Origin
    fit: Fit | None = None
    trees: "Trees | None" = None
    threshold: float = 0.5
    measurements: bytes | None = None

    def __repr__(self) -> str:
        label, target = self.origin.layout.label, self.target
        if target.positive:
            predicted = f"{shown(target.positive)} against {shown(target.classes[0])}"
        else:
            predicted = f"{len(target.classes):,} classes" if target.classes else self.family
        columns = counted(len(self.featurizer.input_columns), "column")
        return (
            f"<{self.kind} Model of {shown(label) if label else 'the label'} ({predicted}): "
            f"{counted(self.nnz, 'feature')} from {columns}>"
        )

    @property
    def target(self) -> AnyTarget:
        """What the model predicts."""
        return self.origin.target

    @property
    def family(self) -> FamilyName:
        """For classes it is "logistic", and for a number the likes of "gaussian" or "poisson"."""
        return self.target.family

    @property
    def exposure(self) -> str | None:
        """The column that multiplies each prediction, if there is one."""
        return self.target.exposure

    @property
    def kind(self) -> Kind:
        """Whether it is "linear", or "xgboost" with trees."""
        return "linear" if self.trees is None else "xgboost"

    @property
    def is_online(self) -> bool:
        """Whether an online learner made it, so that its weights solve no stated problem."""
        return self.fit is None

    @property
    def nnz(self) -> int:
        """The number of features used."""
        return self.weights.shape[1]

    @property
    def feature_names(self) -> list[str]:
        """The d features' readable names, such as `colour=red`."""
        return self.featurizer.names()

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels in the order of `predict_proba`'s columns and in their own type, if any."""
        return self.target.labels if isinstance(self.target, ClassTarget) else np.empty(0)

    @cached_property
    def account(self) -> Account:
        """What the model does, by raw column and in raw units."""
        unit = unit_of(self.target, self.origin.layout.label)
        has_trees = self.trees is not None
        return account_of(self.parts, self.weights, self.measured, unit, self.target, has_trees)

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.featurizer)

    @cached_property
    def measured(self) -> Measurements:
        if self.measurements is None:
            return unmeasured(self.parts, self.weights, self.intercepts)
        return Measurements.from_bytes(self.measurements)

    @cached_property
    def tree_featurizer(self) -> Featurizer:
        return self.featurizer.for_trees()

    @property
    def tree_signs(self) -> np.ndarray | None:
        """Whether trees may only rise (1) or only fall (-1) with each of their features, if any."""
        return signs_of(self.tree_featurizer, self.origin.constraints.nonnegative)

    def predict_proba(self, rows: Any) -> np.ndarray:
        """(n, K) probabilities, in the order of `classes`. A model of a number has none."""
        if found := self.single_proba(rows):
            return np.array([found])
        return np.concatenate([self.target.no_predictions(), *self.stream_proba(rows)])

    def single_proba(self, rows: Any) -> list[float] | None:
        """The probabilities of one row, or None if `rows` has to be scored as a batch."""
        self._require_classes()
        return self.single_row(rows)

    def single_row(self, rows: Any) -> list[float] | None:
        """One row's probabilities or expected value, or None if `rows` needs a batch."""
        is_plain = type(rows) is dict and type(next(iter(rows.values()), None)) in (str, int, float)
        if is_plain and (found := self._one_row.score(rows)):
            return found
        is_many = isinstance(rows, list) and len(rows) != 1
        records = None if is_many else self.inputs.records(rows)
        return self._one_row.score(records[0]) if records else None

    def predict(self, rows: Any) -> np.ndarray:
        """The (n,) predicted labels, or the expected values for the rows' exposures.

        A row without an exposure counts as one unit.
        """
        if isinstance(self.target, ClassTarget):
            return self.target.decide(self.predict_proba(rows), self.threshold)
        if found := self.single_row(rows):
            return np.array(found)
        parts = self.map_batches(self.batch_columns, rows, uses_exposure=True)
        return np.concatenate([np.empty(0), *(part["prediction"] for part in parts)])

    def transform(self, rows: Any) -> sp.csr_matrix:
        """The (n, d) matrix of selected features, in the order of `feature_names`."""
        parts = self.map_batches(self.featurizer.transform, rows)
        return sp.vstack([sp.csr_matrix((0, self.nnz), dtype=np.float32), *parts], format="csr")

    def stream_proba(self, rows: Any) -> Iterator[np.ndarray]:
        """`predict_proba` one batch at a time, in bounded memory."""
        self._require_classes()
        return self.map_batches(self.batch_predictions, rows)

    def _require_classes(self) -> None:
        if not self.target.classes:
            raise InputError(
                f"this model predicts a number (its family is {self.family}), so it has no "
                "probabilities; call predict"
            )

    def batch_predictions(self, batch: Batch) -> np.ndarray:
        """For one batch from the readers: probabilities, or values for one unit of exposure."""
        cells = Cells.of(batch)
        if self.trees is None or not cells.n_rows:
            return self.target.inverse_link(self.linear_margins(cells))
        return self.target.inverse_link(self.trees.margins(*self.tree_inputs(cells)))

    def batch_columns(self, batch: Batch) -> dict[str, np.ndarray]:
        """The columns that `predict` writes for one batch."""
        return self.target.columns(self.batch_predictions(batch), self.threshold, batch)

    def linear_margins(self, batch: Batch) -> np.ndarray:
        """The linear part's scores for one batch: (n, K) for over two classes, else (n, 1)."""
        return self.featurizer.transform(batch) @ self.weights.T + self.intercepts

    def tree_inputs(self, batch: Batch) -> tuple[sp.csr_matrix, np.ndarray]:
        """One batch's features as trees see them, and its `linear_margins`."""
        features = self.tree_featurizer.transform(batch)
        if self.tree_featurizer is self.featurizer:
            return features, features @ self.weights.T + self.intercepts
        return features, self.linear_margins(batch)

    def map_batches(
        self,
        function: Callable[[Cells], T],
        rows: Any,
        warn: Warn = log.warning,
        also: Iterable[str] = (),
        every_file: bool = True,
        uses_exposure: bool = False,
    ) -> Iterator[T]:
        """`function` of each batch's `Cells`. An error about a file's cell names its line.

        Batches hold the model's columns, and `also` those. Without `every_file`, a folder of raw
        files is listed as in training. In the end, `warn` hears of each column that was unlike
        training's and, if the function `uses_exposure`, of the rows that had none.
        """
        usual, needed = self.origin.usual, {*self.inputs.kinds, *also}
        families = self.featurizer.readers
        watches: list[Watch | RangeWatch | ExposureWatch] = (
            [Watch(families, usual), RangeWatch(families)] if usual else []
        )
        if uses_exposure and self.exposure:
            watches.append(ExposureWatch(self.exposure))
        with self.inputs.open(rows, needed, warn, every_file) as read:
            for cells in map(Cells, read):
                refuse_rounded_ids(cells.batch, self._exact_ids)
                yield function(cells)
                for watch in watches:
                    watch.add(cells)
        for watch in watches:
            for warning in watch.warnings():
                warn(warning)

    @cached_property
    def inputs(self) -> Inputs:
        origin, kinds = self.origin, self.featurizer.input_columns
        usual = origin.usual
        # Unless training noted every key that some row lacked, any may be one of them.
        all_optional = origin.layout.format == "jsonl" and not (usual and usual.gaps is not None)
        optional = {*usual.missing, *(usual.gaps or ())} if usual else set()
        may_lack = [name for name in kinds if all_optional or name in optional]
        if self.exposure and self.exposure not in kinds:
            kinds, may_lack = {**kinds, self.exposure: "numeric"}, [*may_lack, self.exposure]
        return Inputs(origin.layout, kinds, may_lack, self.featurizer.first_id, origin.last_id)

    @cached_property
    def description(self) -> Description:
        """The whole model as lists, numbers and text, from which exports are written."""
        parts = self.featurizer, self.weights, self.intercepts, self.trees, self.origin.layout
        description = describe(*parts, self.target, self.classes.tolist(), float(self.threshold))
        optional = {*self.inputs.optional}
        return description | {"required": [n for n in description["columns"] if n not in optional]}

    @cached_property
    def _one_row(self) -> OneRow:
        return OneRow(self.description, self.featurizer, self.origin.usual, self._exact_ids)

    @cached_property
    def _exact_ids(self) -> list[str]:
        return exact_id_columns(self.featurizer)

    def __getstate__(self) -> dict[str, Any]:
        """The model's fields without its caches, some of which cannot be pickled."""
        return {own.name: getattr(self, own.name) for own in fields(self)}
