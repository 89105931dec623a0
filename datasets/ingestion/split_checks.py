"""Checks the splits: which lack a class and why, and which repeat training rows."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from lassoflow.configs.data import SplitConfig
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.ingestion.ingested import Part
from lassoflow.datasets.ingestion.routing import Router
from lassoflow.datasets.splits import SPLITS, SplitRule, hash_rows


def lacking_classes(
    router: Router,
    classes: Sequence[str],
    rule: SplitRule,
    config: SplitConfig,
    held_out: Collection[str],
) -> Iterator[tuple[str, str]]:
    """Each such split with its message. The `held_out` ones come from files of their own."""
    for split, counts, weights in zip(SPLITS, router.counts, router.weights, strict=True):
        wanted = split == "train" or split in held_out or getattr(config, split) > 0
        if not wanted or weights.all():
            continue
        code = int(weights.argmin())
        if counts[code]:
            cause = "all its rows have weight 0"
        elif split in held_out:
            cause = "its file holds none"
        elif split == "train" and config.negative_rate < 1 and rule.key is None:
            cause = "split.negative_rate is too low"
        else:
            cause = _why_missed(rule, router.counts[:, code].sum())
        yield split, f"the {split} split has no row of class {classes[code]!r}: {cause}"


def _why_missed(rule: SplitRule, class_rows: int) -> str:
    if rule.method == "time":
        return f"none falls in its span of {rule.key!r}{', less the gap' if rule.gap else ''}"
    if rule.method == "group":
        return f"too few groups of {rule.key!r} hold that class"
    return f"the data has only {class_rows}" if class_rows else "the data has only one class"


def count_overlap(
    folder: Path, training: Sequence[Part], held_out: Sequence[Part], columns: Sequence[str]
) -> int:
    """How many held-out rows equal a training row in these columns."""
    keys = np.concatenate([hash_rows(Cells(part.read(folder)), columns) for part in held_out])
    distinct, counts = np.unique(keys, return_counts=True)
    table, seen = KeyTable(distinct, np.arange(len(distinct))), np.zeros(len(distinct), bool)
    for part in training:
        found = table.find(hash_rows(Cells(part.read(folder)), columns))
        seen[found[found >= 0]] = True
    return int(counts[seen].sum())
