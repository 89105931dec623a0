"""A run's configuration, divided among the steps that read it.

A step is given one of these values and nothing else of the configuration, and its cache key is made
from what it is given. So a new setting must be added here before a step can read it.
"""

from dataclasses import dataclass, replace
from typing import Literal

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.configs.schema import (
    ChoiceConfig,
    ComputeConfig,
    Config,
    OnlineConfig,
    RefineConfig,
    SearchConfig,
    ThresholdConfig,
    XgboostConfig,
)
from lassoflow.solvers.evaluation.metrics import Metric
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import PenaltyName
from lassoflow.training.budgets import Limits


@dataclass(frozen=True)
class IngestSettings:
    features: FeaturesConfig
    split: SplitConfig
    seed: int


@dataclass(frozen=True)
class SchemeSettings:
    """`folds` is 0 for one split, or None to let the size of the data decide."""

    folds: int | None
    repeats: int
    has_test_file: bool


@dataclass(frozen=True)
class DiscoverySettings:
    """`named_features` have a penalty factor, so they must go on existing."""

    crosses: int
    rules: bool
    steps: bool
    max_tests: int
    weighting: bool
    characters: bool
    features: FeaturesConfig
    named_features: tuple[str, ...]
    nonnegative: bool


@dataclass(frozen=True)
class ProblemSettings:
    """What is solved, and by which solver. Refinement adds its own limits to `solver`."""

    penalty: PenaltyName
    l1_ratio: float
    class_weight: Literal["balanced"] | dict[str, float] | None
    penalty_factors: dict[str, float]
    solver: SolverSettings
    hashed: bool
    nonnegative: bool


@dataclass(frozen=True)
class GridSettings:
    """The values of C. A grid that `adapts` or may `stop_early` follows the metric and budget."""

    Cs: tuple[float, ...]
    adapts: bool
    stop_early: bool
    metric: Metric = Metric.LOG_LOSS
    false_positive_rate: float = 0.01
    max_nnz: int | None = None


@dataclass(frozen=True)
class BoostSettings:
    xgboost: XgboostConfig
    seed: int


@dataclass(frozen=True)
class UpdateSettings:
    """What online learning reads. If it is `gated`, the registry will judge its model."""

    data: DataConfig
    features: FeaturesConfig
    online: OnlineConfig
    compute: ComputeConfig
    seed: int
    gated: bool
    nonnegative: bool

    @classmethod
    def of(cls, config: Config) -> "UpdateSettings":
        sections = config.data, config.features, config.online, config.compute
        return cls(*sections, config.seed, config.registry.enabled, config.search.nonnegative)


@dataclass(frozen=True)
class Settings:
    """The settings of every step. `compute` says where the work is done, and is in no key."""

    ingest: IngestSettings
    scheme: SchemeSettings
    discovery: DiscoverySettings
    mask_personal: bool
    problem: ProblemSettings
    grid: GridSettings
    prunes: bool
    teaches: bool
    choice: ChoiceConfig
    refine: RefineConfig
    measures_columns: bool
    boost: BoostSettings
    threshold: ThresholdConfig
    refits: bool
    compute: ComputeConfig
    fits_dense: bool = True

    @property
    def limits(self) -> Limits:
        return Limits.of(self.choice)

    @classmethod
    def of(cls, config: Config) -> "Settings":
        search, discover, searches = config.search, config.discover, not config.search.plain
        # Later steps read these three, so a change to them must not ingest the rows again.
        features = config.features.model_copy(update={"mask_personal": True})
        split = config.split.model_copy(update={"folds": None, "repeats": SplitConfig().repeats})
        return cls(
            ingest=IngestSettings(features, split, config.seed),
            scheme=SchemeSettings(_folds(config), config.split.repeats, bool(config.data.test)),
            discovery=DiscoverySettings(
                crosses=discover.crosses if searches else 0,
                # A rule such as `x < 1` would end when content is added.
                rules=discover.rules and searches and not search.nonnegative,
                steps=discover.steps and searches,
                max_tests=discover.max_tests,
                weighting=discover.weighting and search.prunes,
                characters=discover.characters,
                features=features,
                named_features=tuple(search.penalty_factors),
                nonnegative=search.nonnegative,
            ),
            mask_personal=config.features.mask_personal,
            problem=ProblemSettings(
                search.penalty,
                search.l1_ratio,
                search.class_weight,
                search.penalty_factors,
                _solver(search, config.seed),
                hashed=bool(features.hashing),
                nonnegative=search.nonnegative,
            ),
            grid=_grid(search, config.choice),
            prunes=search.prunes,
            teaches=_teaches(search),
            choice=config.choice,
            refine=config.refine,
            measures_columns=searches,
            boost=BoostSettings(config.xgboost, config.seed),
            threshold=config.threshold,
            refits=config.refit,
            compute=config.compute,
        )


def follows_teacher(choice: ChoiceConfig) -> bool:
    """Whether closeness to a teacher may choose the model. Any other wish needs real labels."""
    return choice.rule == "bounded" and choice.metric in (Metric.LOG_LOSS, Metric.DEVIANCE)


def _teaches(search: SearchConfig) -> bool:
    """Whether the user has left the objective to the run."""
    is_shaped = search.class_weight or search.penalty_factors or not search.fit_intercept
    return search.prunes and search.adapts and search.penalty == "l1" and not is_shaped


def _folds(config: Config) -> int | None:
    """Small data is not cross-validated unasked if the user has divided its rows."""
    split = config.split
    if config.search.plain or split.folds is not None:
        return 0 if config.search.plain else split.folds
    usual = SplitConfig()
    is_divided = any(
        getattr(split, name) != getattr(usual, name)
        for name in ("validation", "test", "negative_rate")
    )
    return 0 if config.data.validation or is_divided else None


def _solver(search: SearchConfig, seed: int) -> SolverSettings:
    return SolverSettings(
        solver=search.solver,
        fit_intercept=search.fit_intercept,
        tol=search.tol,
        max_passes=search.max_passes,
        variant=search.variant,
        max_lanes=search.max_lanes,
        interpolate=search.interpolate,
        order=search.order,
        seed=seed,
        form=search.form,
    )


def _grid(search: SearchConfig, choice: ChoiceConfig) -> GridSettings:
    grid = GridSettings(tuple(search.grid().tolist()), search.adapts, search.stop_early)
    if not (grid.adapts or grid.stop_early):
        return grid
    rate = choice.false_positive_rate
    return replace(grid, metric=choice.metric, false_positive_rate=rate, max_nnz=choice.max_nnz)
