"""Checks a model against the limits on its features, size and latency."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice

import pyarrow as pa

from lassoflow.configs.schema import ChoiceConfig
from lassoflow.core.errors import InputError
from lassoflow.models.folder import saved_bytes
from lassoflow.models.model import Model
from lassoflow.models.records import typed_rows
from lassoflow.training.curve import CurvePoint

TIMED_ROWS = 21


@dataclass(frozen=True)
class Limits:
    """The budgets that `choice` sets."""

    max_nnz: int | None = None
    max_bytes: int | None = None
    max_latency_ms: float | None = None

    @classmethod
    def of(cls, choice: ChoiceConfig) -> "Limits":
        return cls(choice.max_nnz, choice.max_bytes, choice.max_latency_ms)

    @property
    def need_a_model(self) -> bool:
        """Whether one of them is in bytes or time, which takes a whole model to check."""
        return self.max_bytes is not None or self.max_latency_ms is not None

    def too_many(self, nnz: int) -> str | None:
        if self.max_nnz is None or nnz <= self.max_nnz:
            return None
        return f"{nnz:,} features exceed choice.max_nnz ({self.max_nnz:,})"

    def exceeded_by(self, model: Model, sample: Callable[[], pa.Table | None]) -> str | None:
        """The first budget that `model` breaks, in words. `sample` gives raw rows to time it on."""
        if excess := self.too_many(model.nnz):
            return excess
        if self.max_bytes and (size := saved_bytes(model)) > self.max_bytes:
            return f"{size:,} bytes exceed choice.max_bytes ({self.max_bytes:,})"
        if self.max_latency_ms is None or (batch := sample()) is None:
            return None
        if (latency := latency_ms(model, batch)) > self.max_latency_ms:
            return f"{latency:.3g} ms a row exceeds choice.max_latency_ms ({self.max_latency_ms:g})"
        return None


def nothing_fits(point: CurvePoint, excess: str | None) -> InputError:
    return InputError(
        f"no model fits the budget: even at C={point.strength:.3g}, {excess}; "
        "raise the budget or lower search.min_C"
    )


def latency_ms(model: Model, batch: pa.Table) -> float:
    """The median time that it takes to score one raw row, as a dict."""
    first = batch.slice(0, TIMED_ROWS)
    rows = typed_rows(first, model.featurizer, model.origin.layout, model.exposure)
    seconds = []
    for row in islice(cycle(rows), TIMED_ROWS):
        started = time.perf_counter()
        if not model.single_row(row):  # then as a batch, without a warning about the row
            list(model.map_batches(model.batch_predictions, [row], warn=lambda _: None))
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)
