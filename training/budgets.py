"""Checks a model against the limits on its features, size and latency, and trees against memory."""

import statistics
import time
from collections.abc import Callable
from itertools import cycle, islice

import pyarrow as pa

from lassoflow.configs.schema import ChoiceConfig, Config
from lassoflow.core.errors import InputError
from lassoflow.models.folder import saved_bytes
from lassoflow.models.model import Model
from lassoflow.models.records import typed_rows
from lassoflow.training.curve import CurvePoint
from lassoflow.training.dataset import Dataset

TIMED_ROWS = 21
MEASURED_ROWS = 2000
# Our matrix, its copy while it is stacked, XGBoost's own and its index of bins.
BYTES_PER_TREE_ENTRY = 32


def exceeded_budget(
    model: Model, choice: ChoiceConfig, sample: Callable[[], pa.Table | None]
) -> str | None:
    """The first budget that `model` breaks, in words. `sample` gives raw rows to time it on."""
    if excess := too_many(model.nnz, choice):
        return excess
    if choice.max_bytes and (size := saved_bytes(model)) > choice.max_bytes:
        return f"{size:,} bytes exceed choice.max_bytes ({choice.max_bytes:,})"
    if choice.max_latency_ms is None or (batch := sample()) is None:
        return None
    if (latency := latency_ms(model, batch)) > choice.max_latency_ms:
        return f"{latency:.3g} ms a row exceeds choice.max_latency_ms ({choice.max_latency_ms:g})"
    return None


def too_many(nnz: int, choice: ChoiceConfig) -> str | None:
    if choice.max_nnz is None or nnz <= choice.max_nnz:
        return None
    return f"{nnz:,} features exceed choice.max_nnz ({choice.max_nnz:,})"


def nothing_fits(point: CurvePoint, excess: str | None) -> InputError:
    return InputError(
        f"no model fits the budget: even at C={point.strength:.3g}, {excess}; "
        "raise the budget or lower search.min_C"
    )


def affordable_tree_rows(config: Config, linear: Model, data: Dataset) -> int:
    """How many rows XGBoost may hold, by `xgboost.max_rows` and the memory budget."""
    batch = data.sample().slice(0, MEASURED_ROWS)
    entries = linear.tree_featurizer.transform(batch).nnz / batch.num_rows
    per_row = BYTES_PER_TREE_ENTRY * (entries + 1 + len(linear.intercepts))
    return min(config.xgboost.max_rows, max(1, int(config.compute.memory_budget / per_row)))


def has_budget(choice: ChoiceConfig) -> bool:
    return choice.max_nnz is not None or has_cost_budget(choice)


def has_cost_budget(choice: ChoiceConfig) -> bool:
    """One in bytes or time, which takes a whole model to check."""
    return choice.max_bytes is not None or choice.max_latency_ms is not None


def latency_ms(model: Model, batch: pa.Table) -> float:
    """The median time that `predict_proba` takes for one raw row, as a dict."""
    rows = typed_rows(batch.slice(0, TIMED_ROWS), model.featurizer, model.origin.layout)
    seconds = []
    for row in islice(cycle(rows), TIMED_ROWS):
        started = time.perf_counter()
        if not model.single_proba(row):  # then as a batch, without a warning about the row
            list(model.map_batches(model.batch_proba, [row], warn=lambda _: None))
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)
