"""How rows are divided among training, validation and test."""

from typing import Self

from pydantic import Field, model_validator

from lassoflow.configs.features import ColumnName
from lassoflow.configs.section import Section


class SplitConfig(Section):
    """Rows are split by a stable hash of their content, unless `group` or `time` is set."""

    validation: float = Field(default=0.15, ge=0, lt=1)
    """Share of rows for validation. Unused when `data.validation` names a file."""
    test: float = Field(default=0.15, ge=0, lt=1)
    """Share of rows for the final figures. Unused when `data.test` names a file."""
    group: ColumnName | None = None
    """Keep rows that share this column's value in the same split."""
    time: ColumnName | None = None
    """Train on the earliest rows by this date or number column, and test on the latest."""
    gap: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Drop rows this close before each later split: days for dates, else the column's units."""
    negative_rate: float = Field(default=1, gt=0, le=1)
    """Keep this share of negative training rows, weighted up so that probabilities stay right."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no rows for training")
        if self.group is not None and self.time is not None:
            raise ValueError("set group or time, not both")
        if self.gap and self.time is None:
            raise ValueError("gap needs a time column")
        return self
