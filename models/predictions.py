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
from lassoflow.models.explanations import Contribution, Explainer, negated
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
) -> Iterator[pa.Table]:
    """A row for each of `rows` in order: its prediction, explanation, kept columns and path.

    `explain` is how many contributions to give. `watch` is shown each batch of raw rows.
    """
    explainer = None if explain is None else Explainer(model, explain)
    kept = {name: _name_in_batch(name, model) for name in keep}
    scanned = [f for f in model.featurizer.families if isinstance(f, Ngrams) and f.unit == "bytes"]
    grams = model.featurizer.byte_grams(model.feature_names) if explainer and scanned else {}
    in_hex = {name: gram.hex_name for name, gram in grams.items()}
    in_hex |= {negated(name): negated(shown) for name, shown in in_hex.items()}

    def table_of(cells: Cells) -> pa.Table:
        batch, predictions = cells.batch, model.batch_predictions(cells)
        watch(batch)
        columns: NamedColumns = [*model.target.columns(predictions, model.threshold, cells).items()]
        if explainer and explain:
            found = explainer.of(cells, predictions)
            ranked = [[row[k] if k < len(row) else None for row in found] for k in range(explain)]
            columns += _explanation(ranked, in_hex)
            columns += _offsets(ranked, grams, cells) if scanned else []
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


def _explanation(ranked: list[list[Contribution | None]], in_hex: dict[str, str]) -> NamedColumns:
    columns: NamedColumns = []
    for k, found in enumerate(ranked, 1):
        names = [c and in_hex.get(c.feature, c.feature) for c in found]
        columns += [
            (f"feature_{k}", pa.array(names, pa.string())),
            (f"contribution_{k}", pa.array([c and c.amount for c in found], pa.float64())),
        ]
    return columns


def _offsets(
    ranked: list[list[Contribution | None]], grams: dict[str, ByteGram], cells: Cells
) -> NamedColumns:
    """Where each byte n-gram first stands in its cell."""
    contents = cache(lambda family: family.strings(cells).to_pylist())

    def offset(row: int, found: Contribution | None) -> int | None:
        if not (found and (gram := grams.get(found.feature))):
            return None
        return at if (at := contents(gram.family)[row].find(gram.content)) >= 0 else None

    return [
        (f"offset_{k}", pa.array(map(offset, range(len(found)), found), pa.int64()))
        for k, found in enumerate(ranked, 1)
    ]
