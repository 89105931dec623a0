"""What the registry decided about a newly registered model."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any

from lassoflow.configs.schema import Config

ALIAS = "champion"
DEV_SUFFIX = "-dev"


@dataclass(frozen=True)
class Decision:
    """`holder` had the alias before. `drift` compares the two models' data and features."""

    name: str
    version: int
    promoted: bool
    reason: str
    holder: int | None = None
    drift: dict[str, float] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        outcome = "takes" if self.promoted else "does not take"
        return f"Registry: {self.name} version {self.version} {outcome} @{ALIAS}: {self.reason}."


def registered_name(config: Config) -> str:
    """An experiment's name may be a path, whose signs have a meaning in a model's URI."""
    return config.registry.name or re.sub(r"[/:@]+", "-", config.tracking.experiment).strip("-")
