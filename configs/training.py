"""Settings of the stages from the search over C to the decision threshold."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, ByteSize, Field, field_validator, model_validator

from lassoflow.configs.section import Section
from lassoflow.solvers.evaluation.choice import Rule, ThresholdTarget
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.solvers.interface import MOST_LANES
from lassoflow.solvers.penalty import PenaltyName

MOST_CS = 256
_L1_RATIOS = {"l1": 1.0, "elasticnet": 0.5, "l2": 0.0, "l0": 1.0}

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Strength = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Text = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]
Start = Literal["scratch", "linear", "shrunk"]
OneOrMore = BeforeValidator(
    lambda value: [value] if isinstance(value, str | int | float) else value
)


class SearchConfig(Section):
    """The search solves every value of C at once."""

    min_C: Positive = 0.01
    """The grid's smallest C, which gives the sparsest model."""
    max_C: Positive = 100.0
    """The grid's largest C."""
    count: int = Field(default=16, ge=1, le=MOST_CS)
    """How many values the grid holds, evenly spaced on a log scale."""
    Cs: (
        Annotated[tuple[Positive, ...], Field(min_length=1, max_length=MOST_CS), OneOrMore] | None
    ) = None
    """Exact values of C, in place of the grid."""
    penalty: PenaltyName = "l1"
    """`l1`, `elasticnet`, `l2` (keeps every feature) or `l0` (a count; it has no certificate)."""
    l1_ratio: float = Field(default=1.0, ge=0, le=1)
    """The L1 share of the penalty. Below 1 it implies `elasticnet`, whose own default is 0.5."""
    fit_intercept: bool = True
    """Fit an intercept, which is never penalised."""
    class_weight: Literal["balanced"] | dict[Text, Positive] | None = None
    """`balanced`, or a weight for each label. Probabilities are corrected afterwards."""
    penalty_factors: dict[Text, Strength] = Field(default_factory=dict)
    """Multiplies the penalty of a column's features, a cross's or one feature; 0 removes it."""
    solver: Literal["auto", "block"] = "auto"
    """`auto` takes the block solver for over two classes, `l0` or random order."""
    order: Literal["cyclic", "random"] = "cyclic"
    """The order in which the block solver visits features: `cyclic` (CBPG) or `random` (RBPG)."""
    form: Literal["symmetric", "reference"] = "symmetric"
    """With over two classes, `symmetric` gives each weights; `reference` fixes the last's at 0."""
    variant: Literal["default", "paper"] = "default"
    """`paper` runs LBFGS* as published, which is slower and less sparse."""
    tol: Positive = 1e-3
    """The search's tolerance. Smaller is tighter."""
    max_passes: int = Field(default=1000, ge=1)
    """The most passes that one value of C may take."""
    max_lanes: int = Field(default=MOST_LANES, ge=1, le=MOST_LANES)
    """The most values of C that share a pass. `compute.memory_budget` may allow fewer."""
    interpolate: bool = False
    """Start every other C between its neighbours' results: more passes, but less work."""
    stop_early: bool = True
    """On large data, give up values of C that are clearly too large to be chosen."""

    @field_validator("class_weight", mode="wrap")
    @classmethod
    def _explain_class_weight(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValueError:
            raise ValueError("give balanced, or positive weights such as {spam: 5}") from None

    @model_validator(mode="before")
    @classmethod
    def _complete_penalty(cls, given: Any) -> Any:
        """Either of `penalty` and `l1_ratio` implies the other."""
        if not isinstance(given, dict):
            return given
        try:
            ratio = float(given["l1_ratio"])
        except (KeyError, TypeError, ValueError):
            return {"l1_ratio": _L1_RATIOS.get(str(given.get("penalty")), 1.0)} | given
        return {"penalty": {1.0: "l1", 0.0: "l2"}.get(ratio, "elasticnet")} | given

    @model_validator(mode="after")
    def _check_agreement(self) -> Self:
        if self.penalty != "elasticnet" and self.l1_ratio != _L1_RATIOS[self.penalty]:
            raise ValueError(f"l1_ratio {self.l1_ratio:g} needs elasticnet, not {self.penalty}")
        if self.min_C > self.max_C:
            raise ValueError(f"min_C ({self.min_C:g}) is above max_C ({self.max_C:g})")
        return self

    def grid(self) -> np.ndarray:
        """The distinct values of C, rising."""
        return np.unique(self.Cs or np.geomspace(self.min_C, self.max_C, self.count))


class ChoiceConfig(Section):
    """The validation rows choose C, and then between the linear model and the trees."""

    metric: Metric = Metric.LOG_LOSS
    """`log_loss`, `auc`, `pr_auc`, `accuracy` or `recall_at_fpr`."""
    rule: Rule = "one_standard_error"
    """`one_standard_error` takes the sparsest model that close to the best; `best` the best."""
    false_positive_rate: float = Field(default=0.01, gt=0, lt=1)
    """The rate at which `recall_at_fpr` is read."""
    max_nnz: int | None = Field(default=None, ge=0)
    """Budget: the most features that the model may use."""
    max_bytes: Annotated[ByteSize, Field(gt=0)] | None = None
    """Budget: the largest saved model, such as `2MB`."""
    max_latency_ms: Positive | None = None
    """Budget: the longest time to score one raw row, as a median on the training machine."""


class RefineConfig(Section):
    """Coordinate descent finishes the chosen C and certifies it."""

    tol: Positive = 1e-3
    """Stop when the duality gap is at most this share of the objective."""
    max_steps: int = Field(default=500, ge=1)
    """The most Newton steps that it may take."""


class XgboostConfig(Section):
    """Boosted trees on the selected features challenge the linear model."""

    enabled: bool = True
    """Train the challenger."""
    starts: Annotated[tuple[Start, ...], OneOrMore] = Field(
        default=("scratch", "linear", "shrunk"), min_length=1
    )
    """Boost from `scratch`, the `linear` margin, or that `shrunk` to 3/4. Validation decides."""
    rounds: int = Field(default=500, ge=1)
    """The most boosting rounds."""
    patience: int = Field(default=40, ge=1)
    """Stop after this many rounds without progress."""
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    """The shrinkage of each tree."""
    max_depth: int = Field(default=6, ge=1, le=32)
    """The depth of each tree."""
    subsample: float = Field(default=0.8, gt=0, le=1)
    """The share of the rows that each tree sees."""
    colsample: float | None = Field(default=None, gt=0, le=1)
    """The share of the features that each split tries. Default: 200 of them, or a tenth if more."""
    max_rows: int = Field(default=2_000_000, ge=1)
    """Train on a random sample of at most this many rows, or as fit `compute.memory_budget`."""


class ThresholdConfig(Section):
    """The probability above which a row is predicted positive. It is stored in the model."""

    target: ThresholdTarget | None = None
    """Set it on validation rows: `accuracy`, `f1`, `precision`, `recall`, `false_positive_rate`."""
    value: float = Field(default=0.5, ge=0, le=1)
    """The precision, recall or false-positive rate to hold. With no target, the threshold."""

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        needs_value = self.target not in (None, "accuracy", "f1")
        if needs_value and "value" not in self.model_fields_set:
            raise ValueError(f"the target {self.target} needs a value to hold")
        return self
