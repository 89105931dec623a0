"""The table of predictions that `predict` writes and MLflow serves."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError, Warn, log
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.scanning import ByteGram
from lassoflow.datasets.readers.columns import folded, known_spellings
from lassoflow.datasets.readers.formats import SUFFIXES
from lassoflow.datasets.readers.layout import CONTENT, LABEL, PATH, WEIGHT
from lassoflow.datasets.source import Data
from lassoflow.models.effects.numbers import spelt
from lassoflow.models.explanations import Explainer, Ranked
from lassoflow.models.model import Model
from lassoflow.models.output import distinct, whole_file
from lassoflow.models.tables import write_tables

ABOUT_SUFFIX = ".meta.json"
NamedColumns = list[tuple[str, Any]]


def prediction_tables(
    model: Model,
    rows: Any,
    explain: int | None = None,
    keep: Sequence[str] = (),
    watch: Callable[[pa.Table], None] = lambda batch: None,
    warn: Warn = log.warning,
    adverse: bool = False,
) -> Iterator[pa.Table]:
    """A row for each of `rows` in order: its prediction, explanation, kept columns and path.

    `explain` is how many reasons to give, and `adverse` keeps only those that raised the score.
    `watch` is shown each batch of raw rows.
    """
    if adverse and explain is None:
        raise InputError("--adverse needs --explain N, which says how many reasons to give")
    explainer = None if explain is None else Explainer(model, explain, adverse)
    kept = {name: _name_in_batch(name, model) for name in keep}
    scanned = [f for f in model.featurizer.families if isinstance(f, Ngrams) and f.unit == "bytes"]
    grams = model.featurizer.byte_grams(model.feature_names) if explainer and scanned else {}
    in_hex = {name: gram.hex_name for name, gram in grams.items()}

    def table_of(cells: Cells) -> pa.Table:
        batch, predictions = cells.batch, model.batch_predictions(cells)
        watch(batch)
        columns: NamedColumns = [*model.target.columns(predictions, model.threshold, cells).items()]
        if explainer and explain:
            found = explainer.of(cells, predictions)
            columns += _explanation(found, explain, in_hex)
            columns += _offsets(found, explain, grams, cells) if scanned else []
            columns.append(("base", found.bases))
        for name, source in kept.items():
            if source not in batch.column_names:
                raise InputError(f"the rows have no column {name!r} to keep")
            columns.append((name, batch[source]))
        if PATH in batch.column_names:
            most = min(f.max_bytes or np.inf for f in scanned) if scanned else np.inf
            sizes = pc.binary_length(batch[CONTENT]).to_numpy()
            columns += [("truncated", sizes > most), ("path", batch[PATH])]
        return pa.table([values for _, values in columns], distinct([n for n, _ in columns]))

    return model.map_batches(table_of, rows, warn, also={PATH, *kept.values()}, uses_exposure=True)


def save_predictions(
    model: Model, data: Data, out: Path, about: dict[str, str] | None = None, **options: Any
) -> int:
    """`prediction_tables` as a file, which appears whole or not at all. Returns its rows.

    The suffix sets the format. `about` goes into Parquet's metadata, or into a JSON file beside
    any other.
    """
    beside = out.with_name(out.name + ABOUT_SUFFIX) if out.name else out
    if about and beside.exists() and not _describes_predictions(beside):
        raise InputError(
            f"{beside} was not written by lassoflow; move it, or choose another output"
        )
    tables = prediction_tables(model, data.config, **options)
    format = SUFFIXES.get(out.suffix.lower())
    with whole_file(out, data) as file:
        count = write_tables(tables, file, format, about or {})
    if about and format != "parquet" and out.is_file():
        with whole_file(beside, data) as file:
            file.write(json.dumps(about | {"rows": count}).encode() + b"\n")
    elif not about and _describes_predictions(beside):  # it names the model of the earlier output
        beside.unlink()
    return count


def _describes_predictions(file: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {*json.loads(file.read_bytes())} - {"run_id"} == {"model", "rows"}
    return False


def _name_in_batch(name: str, model: Model) -> str:
    layout = model.origin.layout
    roles = {folded(layout.label or "label"): LABEL, folded(layout.weight or ""): WEIGHT}
    if name in layout.feature_columns or not name:
        return name
    return roles.get(folded(name)) or known_spellings([name], layout)[0]


def _explanation(found: Ranked, count: int, in_hex: dict[str, str]) -> NamedColumns:
    names = pa.array([in_hex.get(name, name) for name in found.features], pa.string())
    texts = [spelt(value) if isinstance(value, float) else value for value in found.values]
    amounts, values = pa.array(found.amounts), pa.array(texts, pa.string())
    return _by_rank(found, count, {"feature": names, "contribution": amounts, "value": values})


def _offsets(found: Ranked, count: int, grams: dict[str, ByteGram], cells: Cells) -> NamedColumns:
    """Where each byte n-gram first stands in its cell."""
    contents = cache(lambda family: family.strings(cells).to_pylist())

    def offset(row: int, name: str) -> int | None:
        if not (gram := grams.get(name)):
            return None
        return at if (at := contents(gram.family)[row].find(gram.content)) >= 0 else None

    offsets = pa.array(map(offset, found.rows, found.features), pa.int64())
    return _by_rank(found, count, {"offset": offsets})


def _by_rank(found: Ranked, count: int, arrays: dict[str, pa.Array]) -> NamedColumns:
    """A column of each array for every rank. It is empty where a row has fewer reasons."""
    places = np.full((count, len(found.bases)), -1)
    places[found.ranks, found.rows] = np.arange(len(found.rows))
    return [
        (f"{name}_{rank}", array.take(pa.array(own, mask=own < 0)))
        for rank, own in enumerate(places, 1)
        for name, array in arrays.items()
    ]
