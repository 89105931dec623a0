"""Counts the held-out rows that also occur among the training rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.splits import hash_rows


def count_overlap(
    folder: Path,
    parts: dict[str, list[Part]],
    held_out: Sequence[str],
    columns: Sequence[str],
    scratch: Path,
    engine: Engine,
) -> dict[str, int]:
    """How many rows of each `held_out` split equal a training row in these columns."""
    if not held_out:
        return {}
    calls = [(folder, p, columns, scratch) for split in ("train", *held_out) for p in parts[split]]
    engine.map_blocks(hash_part, calls)

    def keys(split: str) -> Iterator[np.ndarray]:
        return (np.frombuffer(mapped(scratch / part.file), np.uint64) for part in parts[split])

    def overlap(split: str) -> int:
        distinct, counts = np.unique(np.concatenate([*keys(split)]), return_counts=True)
        table, seen = KeyTable(distinct, np.arange(len(distinct))), np.zeros(len(distinct), bool)
        for found in map(table.find, keys("train")):
            seen[found[found >= 0]] = True
        return int(counts[seen].sum())

    return {split: overlap(split) for split in held_out}


def hash_part(folder: Path, part: Part, columns: Sequence[str], scratch: Path) -> None:
    write_checked(scratch / part.file, hash_rows(Cells(part.read_narrow(folder)), columns).data)
