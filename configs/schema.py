"""The settings of a run, by section. A field's docstring is its entry in the reference."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import ColumnName, FeaturesConfig
from lassoflow.configs.section import Section
from lassoflow.configs.start import Start
from lassoflow.solvers.evaluation.choice import Rule, ThresholdTarget
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.solvers.interface import MOST_LANES
from lassoflow.solvers.penalty import PenaltyName

MOST_CS = 256
_L1_RATIOS = {"l1": 1.0, "elasticnet": 0.5, "l2": 0.0, "l0": 1.0}
_GRID = "Cs", "min_C", "max_C", "count"
_OBJECTIVE = *_GRID, "penalty", "l1_ratio"

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Strength = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Text = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]
OneOrMore = BeforeValidator(
    lambda value: [value] if isinstance(value, str | int | float) else value
)


class SearchConfig(Section):
    """The search solves every value of C at once, and then looks for smaller models."""

    plain: bool = False
    """Solve one path only, with no pruning, discovery or folds."""
    prune: bool = True
    """Also try elastic nets and pruned models. Default: off if C or the penalty is set."""
    adaptive: bool = True
    """Let the grid follow the data and the validation curve. Off if values of C are set."""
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
    """`l1`, `elasticnet`, `l2` (keeps every feature) or `l0` (counts the weights)."""
    l1_ratio: float = Field(default=1.0, ge=0, le=1)
    """The L1 share of the penalty. Below 1 it implies `elasticnet`, whose own default is 0.5."""
    nonnegative: bool = False
    """Allow no negative weight, the intercept aside, so that added content never lowers a score."""
    fit_intercept: bool = True
    """Fit an intercept, which is never penalised."""
    class_weight: Literal["balanced"] | dict[Text, Positive] | None = None
    """`balanced`, or a weight for each label. Probabilities are corrected afterwards."""
    penalty_factors: dict[Text, Strength] = Field(default_factory=dict)
    """Multiplies the penalty of a column, a cross or one feature; 0 removes the penalty."""
    solver: Literal["auto", "block"] = "auto"
    """`block`, or `auto`, which uses LBFGS* except for `l0` or random order."""
    order: Literal["cyclic", "random"] = "cyclic"
    """The order in which the block solver visits features: `cyclic` (CBPG) or `random` (RBPG)."""
    form: Literal["symmetric", "reference"] = "symmetric"
    """With many classes, `symmetric` fits weights for all; `reference` fixes the last at 0."""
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
    """On large data, give up values of C that are clearly too large, and sample beaten models."""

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
        """Either of `penalty` and `l1_ratio` implies the other. A set objective stays as it is."""
        if not isinstance(given, dict):
            return given
        given = {"prune": all(given.get(key) is None for key in _OBJECTIVE)} | given
        given = {"adaptive": all(given.get(key) is None for key in _GRID)} | given
        try:
            ratio = float(given["l1_ratio"])
        except (KeyError, TypeError, ValueError):
            return {"l1_ratio": _L1_RATIOS.get(str(given.get("penalty")), 1.0)} | given
        return {"penalty": {1.0: "l1", 0.0: "l2"}.get(ratio, "elasticnet")} | given

    @model_validator(mode="after")
    def _check_agreement(self) -> Self:
        if self.penalty != "elasticnet" and self.l1_ratio != _L1_RATIOS[self.penalty]:
            raise ValueError(f"l1_ratio {self.l1_ratio:g} needs elasticnet, not {self.penalty}")
        if self.prunes and self.penalty == "l0":
            raise ValueError("prune needs a convex penalty, not l0")
        if self.min_C > self.max_C:
            raise ValueError(f"min_C ({self.min_C:g}) is above max_C ({self.max_C:g})")
        return self

    @property
    def prunes(self) -> bool:
        return self.prune and not self.plain

    @property
    def adapts(self) -> bool:
        """A value of C that is set later wins over the `adaptive` of a saved config."""
        fields = type(self).model_fields
        return self.adaptive and all(getattr(self, key) == fields[key].default for key in _GRID)

    def grid(self) -> np.ndarray:
        """The distinct values of C, rising."""
        return np.unique(self.Cs or np.geomspace(self.min_C, self.max_C, self.count))


class DiscoverConfig(Section):
    """Features that a run finds by itself, from the training rows' labels."""

    crosses: int = Field(default=24, ge=0, le=256)
    """The most crosses of two or three columns to add. Off if `features.crosses` is set."""
    rules: bool = True
    """Find rules of one to four tests, such as `age ≥ 27.5 & plan=basic`."""
    max_tests: int = Field(default=4, ge=1, le=4)
    """The most tests in a rule, or columns in a cross. With 1, no feature joins two columns."""
    steps: bool = True
    """Let rules test numbers. A number's steps, its rules of one test, replace its bins."""
    weighting: bool = True
    """Weight n-grams as `sublinear` if that validates better. Only while `search.prune` is on."""
    characters: bool = True
    """Add character n-grams to short text if they validate clearly better. Needs `weighting`."""


class ChoiceConfig(Section):
    """The validation rows choose C, and then between the linear model and the trees."""

    metric: Metric = Metric.LOG_LOSS
    """The loss; or `auc`, `pr_auc`, `accuracy`, `recall_at_fpr`; or `rmse`, `mae`, `r2`."""
    rule: Rule = "bounded"
    """`best`; `one_standard_error` for the sparsest within that; `bounded` also caps its cost."""
    false_positive_rate: float = Field(default=0.01, gt=0, lt=1)
    """The rate at which `recall_at_fpr` is read."""
    max_nnz: int | None = Field(default=None, ge=0)
    """Budget: the most features that the model may use."""
    max_bytes: Annotated[ByteSize, Field(gt=0)] | None = None
    """Budget: the largest saved model, such as `2MB`."""
    max_latency_ms: Positive | None = None
    """Budget: the median time that scoring one row may take."""


class RefineConfig(Section):
    """Coordinate descent finishes the chosen C and certifies it."""

    tol: Positive = 1e-3
    """Stop when the duality gap is at most this share of the objective."""
    max_steps: int = Field(default=500, ge=1)
    """The most Newton steps that refinement may take."""


class XgboostConfig(Section):
    """Boosted trees on the selected features challenge the linear model."""

    enabled: bool = True
    """Train trees to challenge the linear model."""
    starts: Annotated[tuple[Start, ...], OneOrMore] = Field(
        default=("scratch", "linear", "shrunk"), min_length=1
    )
    """Boost from `scratch`, from the `linear` model's score, or from 3/4 of it (`shrunk`)."""
    drop_hopeless: bool = True
    """Abandon a start whose trend shows that it cannot beat the best model so far."""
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
    """The share of features that each split tries. Default: 200 features, or a tenth if more."""
    max_features: int = Field(default=4000, ge=1)
    """The most features that the trees see: those that differ most between the classes."""
    max_rows: int = Field(default=2_000_000, ge=1)
    """The most rows that the trees see, as a random sample."""


class ThresholdConfig(Section):
    """The probability above which a row is predicted positive. It is stored in the model."""

    target: ThresholdTarget | None = None
    """The aim: `accuracy`, `f1`, `precision`, `recall` or `false_positive_rate`."""
    value: float = Field(default=0.5, ge=0, le=1)
    """The rate to meet, or with no target the threshold. Unset, it may move for a rare class."""

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        needs_value = self.target not in (None, "accuracy", "f1")
        if needs_value and "value" not in self.model_fields_set:
            raise ValueError(f"the target {self.target} needs a value to hold")
        return self


MOST_STRENGTHS = 16
MOST_TRACED = 12

Strengths = Annotated[
    tuple[Strength, ...], Field(min_length=1, max_length=MOST_STRENGTHS), OneOrMore
]


class OnlineConfig(Section):
    """The learner that `lassoflow update` feeds. A model remembers these between updates."""

    learner: Literal["ftrl", "sgd", "fobos"] = "ftrl"
    """`ftrl`, or lazy `sgd` or `fobos`."""
    l1: Strengths | None = None
    """The L1 strengths. Default: [0.3, 1, 3, 10] for `ftrl`, else [1e-5, 1e-4, 1e-3]."""
    l2: Strength | None = None
    """The L2 strength. Default: 1 for `ftrl`, else 1e-6."""
    alpha: Positive = 0.1
    """`ftrl`: a feature's learning rate is alpha / (beta + √(its summed squared gradients))."""
    beta: Strength = 1.0
    """`ftrl`: see `alpha`."""
    eta0: Positive = 0.02
    """`sgd`, `fobos`: the length of the first step."""
    schedule: Literal["constant", "inverse_sqrt", "inverse"] = "constant"
    """`sgd`, `fobos`: step t has the length eta0, eta0/√t or eta0/t."""
    fit_intercept: bool = True
    """Learn an intercept, which is never penalised."""
    classes: tuple[Text, Text] | None = None
    """The negative and the positive label. Needed only if the first data holds just one."""
    start: Text | None = None
    """A model's folder or MLflow URI, whose weights a new online model starts from."""
    start_rows: int = Field(default=100, ge=0)
    """The starting weights move as slowly as if each had been learned from this many rows."""
    shuffle_sorted: bool = True
    """Shuffle rows that are sorted by label."""
    window: int = Field(default=100_000, ge=1, le=10_000_000)
    """How many of the newest rows are used to compare the L1 strengths."""
    trial_rows: int = Field(default=10_000, ge=0)
    """The registry judges on the newest fifth of an update's rows, up to this many."""
    trace: Annotated[tuple[Text, ...], Field(max_length=MOST_TRACED), OneOrMore] = ()
    """`ftrl`: names of features whose w, z and n to record and plot."""

    @property
    def l1s(self) -> tuple[float, ...]:
        """The lanes' distinct strengths, from the sparsest model to the densest."""
        usual = (0.3, 1.0, 3.0, 10.0) if self.learner == "ftrl" else (1e-5, 1e-4, 1e-3)
        return tuple(sorted(set(self.l1 or usual), reverse=True))

    @property
    def ridge(self) -> float:
        """`l2`, or its default."""
        return (1.0 if self.learner == "ftrl" else 1e-6) if self.l2 is None else self.l2


class RegistryConfig(Section):
    """Where a run registers its winning model, and when that takes the `champion` alias."""

    enabled: bool = True
    """Register each run's winning model as a new version."""
    name: Text | None = Field(default=None, pattern=r"^[^/:@]+$", max_length=200)
    """The registered model's name. Default: the experiment's."""
    promote: bool = True
    """Promote a new version that passes its checks. If false, it is only compared."""
    tolerance: float = Field(default=2.0, ge=0, allow_inf_nan=False)
    """How many standard errors a new model may trail the champion by, and still tie."""
    min_rows: int = Field(default=30, ge=1)
    """The comparison needs this many rows that neither model trained on."""
    fail_on_hold: bool = False
    """Make a held run fail in Prefect, and exit with status 3."""


class Floor(Section):
    """A bound on one figure of the held-out rows: of all, or of each value of the column `by`."""

    metric: Metric | Literal["precision", "recall", "false_positive_rate"]
    at_least: float | None = Field(default=None, allow_inf_nan=False)
    at_most: float | None = Field(default=None, allow_inf_nan=False)
    by: ColumnName | None = None
    min_rows: int = Field(default=100, ge=1)

    @model_validator(mode="after")
    def _check_bound(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("give at_least or at_most, as in {metric: auc, at_least: 0.8}")
        return self


Share = Annotated[float, Field(gt=0, le=1)]


class GatesConfig(Section):
    """Checks that tonight's data is sound. Each holds the alias; false switches it off."""

    class_rows: int | None = Field(default=5, ge=0)
    """The fewest held-out rows of each class or, for a number, with a label other than 0."""
    label_shift: Positive | None = 6.0
    """How many times their usual spread a class's log odds, or a number's log size, may move."""
    collapse: Share | None = 0.75
    """The share of its recorded lead over chance, in ranking rows, that the champion may lose."""
    columns: Share | None = 0.5
    """The share of a column's cells that may go missing or far out of range."""
    missing_days: int | None = Field(default=0, ge=0)
    """How many days at the end of a window of dates may be absent."""
    short_day: Share | None = 0.25
    """The least share of the usual number of rows that the newest day must have."""
    older_data: bool = True
    """Hold a model whose newest data is older than the champion's."""
    task: Share | None = 0.6
    """The share of the new model's terms that may be unknown to the champion."""
    leak: bool = True
    """Hold a model that uses a column or feature that gives the label away."""
    chance: bool = True
    """Hold a first model that has no features, or ranks held-out rows no better than chance."""
    floors: tuple[Floor, ...] = ()
    """Bounds of your own, such as `{metric: auc, at_least: 0.8, by: country}`."""

    @field_validator(
        *("class_rows", "label_shift", "collapse", "columns", "missing_days", "short_day"),
        *("task", "floors"),
        mode="before",
    )
    @classmethod
    def _false_is_off(cls, value: Any, info: ValidationInfo) -> Any:
        off = () if info.field_name == "floors" else None
        return off if str(value).lower() in ("false", "off") else value


class TrackingConfig(Section):
    """Where a run appears in MLflow."""

    experiment: Text = "lassoflow"
    """The MLflow experiment's name."""
    run_name: Text | None = None
    """The run's name. Default: the data's date and the flow, or the start time and the data."""
    keep_days: int | None = Field(default=None, ge=1)
    """Delete this job's runs, models and reports after so many days, unless they may serve."""


class ComputeConfig(Section):
    """What a run may use of the machine."""

    n_jobs: int | None = Field(default=None, ge=1)
    """Threads. Default: one for each core."""
    scheduler: Text | None = None
    """The address of a Dask scheduler. Default: DASK_SCHEDULER_ADDRESS, else none."""
    memory_budget: Annotated[ByteSize, Field(gt=0)] = ByteSize(2_000_000_000)
    """The solvers' working copies go to disk beyond this size."""
    checkpoint_seconds: float = Field(default=60.0, ge=0, allow_inf_nan=False)
    """The time between checkpoints, from which an interrupted run resumes."""


class Config(Section):
    """Every setting of a run, by section. `load_config` makes one from YAML and overrides.

    Examples
    --------
    >>> Config(search={"penalty": "elasticnet"}).search.l1_ratio
    0.5
    """

    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the split and all sampling."""
    refit: bool = True
    """After the test figures are taken, train the model again on every row but `data.test`."""
    data: DataConfig = Field(default_factory=DataConfig)
    features: FeaturesConfig = FeaturesConfig()
    split: SplitConfig = SplitConfig()
    discover: DiscoverConfig = DiscoverConfig()
    search: SearchConfig = SearchConfig()
    choice: ChoiceConfig = ChoiceConfig()
    refine: RefineConfig = RefineConfig()
    xgboost: XgboostConfig = XgboostConfig()
    threshold: ThresholdConfig = ThresholdConfig()
    online: OnlineConfig = OnlineConfig()
    registry: RegistryConfig = RegistryConfig()
    gates: GatesConfig = GatesConfig()
    tracking: TrackingConfig = TrackingConfig()
    compute: ComputeConfig = ComputeConfig()

    @model_validator(mode="after")
    def _check_constraints(self) -> Self:
        for name, column in self.features.columns.items() if self.search.nonnegative else ():
            if column.monotone == "decreasing":
                raise ValueError(
                    f"features.columns.{name}.monotone=decreasing needs negative weights, which "
                    "search.nonnegative forbids"
                )
        return self

    @property
    def registered_name(self) -> str:
        """The model's name in the registry."""
        # An experiment's name may be a path, whose signs have a meaning in a model's URI.
        return self.registry.name or re.sub(r"[/:@]+", "-", self.tracking.experiment).strip("-")


def settings(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting's dotted key and field."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from settings(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field
