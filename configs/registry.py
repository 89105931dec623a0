"""The settings of the model registry."""

from pydantic import Field

from lassoflow.configs.section import Section
from lassoflow.configs.training import Text


class RegistryConfig(Section):
    """Where a run registers its champion, and when that takes the `champion` alias."""

    enabled: bool = True
    """Register each run's champion as a new version."""
    name: Text | None = Field(default=None, pattern=r"^[^/:@]+$", max_length=200)
    """The registered model's name. Default: the experiment's."""
    promote: bool = True
    """Move the alias to a newcomer that passes. If false, it is only compared."""
    tolerance: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    """A newcomer may trail the holder in `choice.metric` by this many paired standard errors."""
    min_rows: int = Field(default=30, ge=1)
    """With fewer rows that neither model trained on, the alias stays where it is."""
