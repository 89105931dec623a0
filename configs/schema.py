"""The whole configuration of a run."""

import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Annotated

from pydantic import ByteSize, Field
from pydantic.fields import FieldInfo

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.configs.online import OnlineConfig
from lassoflow.configs.section import Section
from lassoflow.configs.training import (
    ChoiceConfig,
    RefineConfig,
    SearchConfig,
    Text,
    ThresholdConfig,
    XgboostConfig,
)
from lassoflow.solvers.interface import SolverSettings


class RegistryConfig(Section):
    """Where a run registers its winning model, and when that takes the `champion` alias."""

    enabled: bool = True
    """Register each run's winning model as a new version."""
    name: Text | None = Field(default=None, pattern=r"^[^/:@]+$", max_length=200)
    """The registered model's name. Default: the experiment's."""
    promote: bool = True
    """Move the alias to a newcomer that passes. If false, it is only compared."""
    tolerance: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    """A newcomer may trail the holder in `choice.metric` by this many paired standard errors."""
    min_rows: int = Field(default=30, ge=1)
    """With fewer rows that neither model trained on, the alias stays where it is."""


class TrackingConfig(Section):
    """Where a run appears in MLflow."""

    experiment: Text = "lassoflow"
    """The experiment's name."""
    run_name: Text | None = None
    """The run's name. Default: its start in UTC, the flow and the data's name."""


class ComputeConfig(Section):
    """What a run may use of the machine."""

    n_jobs: int | None = Field(default=None, ge=1)
    """Threads. Default: one for each core."""
    scheduler: Text | None = None
    """The address of a Dask scheduler to work on. Default: DASK_SCHEDULER_ADDRESS, else none."""
    memory_budget: Annotated[ByteSize, Field(gt=0)] = ByteSize(2_000_000_000)
    """The solvers' working copies go to disk beyond this size."""
    checkpoint_seconds: float = Field(default=60.0, ge=0, allow_inf_nan=False)
    """Time between the search's checkpoints, from which an interrupted run resumes."""


class Config(Section):
    """Every setting of a run, by section. `load_config` makes one from YAML and overrides.

    Examples
    --------
    >>> Config(search={"penalty": "elasticnet"}).search.l1_ratio
    0.5
    """

    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the split and all sampling."""
    refit: bool = False
    """After the test figures are taken, train the winning model again on every row."""
    data: DataConfig = Field(default_factory=DataConfig)
    features: FeaturesConfig = FeaturesConfig()
    split: SplitConfig = SplitConfig()
    search: SearchConfig = SearchConfig()
    choice: ChoiceConfig = ChoiceConfig()
    refine: RefineConfig = RefineConfig()
    xgboost: XgboostConfig = XgboostConfig()
    threshold: ThresholdConfig = ThresholdConfig()
    online: OnlineConfig = OnlineConfig()
    registry: RegistryConfig = RegistryConfig()
    tracking: TrackingConfig = TrackingConfig()
    compute: ComputeConfig = ComputeConfig()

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


def solver_settings(config: Config) -> SolverSettings:
    """The solvers' options, as a run's configuration sets them."""
    same_names = {field.name for field in fields(SolverSettings)} & SearchConfig.model_fields.keys()
    return SolverSettings(
        **config.search.model_dump(include=same_names),
        gap=config.refine.tol,
        max_steps=config.refine.max_steps,
        memory_budget=config.compute.memory_budget,
        seed=config.seed,
    )
