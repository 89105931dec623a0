"""The base of every part of the configuration."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Immutable, with unknown keys refused. A field's docstring is its line in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True)
