"""Looks at a sample of the rows for what ties them together: time, groups and copies."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.hashing import numbered, ranked
from lassoflow.datasets.features.kinds import (
    InferredKind,
    declared_kind,
    infer_kind,
    is_named_like_id,
)
from lassoflow.datasets.features.spellings import category_keys
from lassoflow.datasets.features.stats import cell_stats
from lassoflow.datasets.features.summaries import number_summaries
from lassoflow.datasets.ingestion.clocks import Clock, find_clock
from lassoflow.datasets.ingestion.parts import rows_among
from lassoflow.datasets.ingestion.repeats import ALWAYS, Repeats, Sets, impurity
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.numbers import MISSING
from lassoflow.datasets.readers.layout import DAY
from lassoflow.datasets.sampling import joined_table
from lassoflow.datasets.splits import hash_rows
from lassoflow.datasets.targets.interface import Target

_MOST_ROWS, _MOST_BYTES = 50_000, 16 << 20
_RUNS = 20  # of neighbouring rows, since copies and groups tend to lie together
_OUTER_COLUMNS = 100  # at either end of a wide table; between them only words are looked at
_FEWEST_GROUPS, _GROUPS_A_CLASS, _LARGEST_GROUP = 15, 3, 0.2
_LARGEST_USUAL_GROUP, _RANGES = 20, 5  # rows; and the ranges of a number that stand for classes
_SINGLE_VALUES = "numeric", "categorical", "text", "url"


@dataclass(frozen=True)
class Survey:
    """What the sample shows.

    Attributes
    ----------
    incidental : the columns in which copies of a row may differ: row numbers, IDs and dates.
    has_copies : whether rows that are equal in all other columns have equal labels too.
    is_grid : whether most combinations of the other columns' values occur, so that none is new.
    group : a column whose values repeat, each always with the same label.
    group_is_name : whether those values only name the groups, and so are useless as features.
    """

    clock: Clock | None = None
    incidental: frozenset[str] = frozenset()
    has_copies: bool = False
    is_grid: bool = False
    group: str | None = None
    group_is_name: bool = False


def survey(spool: Spool, target: Target, features: FeaturesConfig, read: list[str]) -> Survey:
    """`read` are the columns that may give features, and the exposure."""
    if spool.is_sparse:
        return Survey(Clock(DAY) if DAY in spool.spans[0].read().column_names else None)
    table = _sample(spool)
    try:
        labels = target.encode(table)
    except InputError:  # reading all rows will say where
        return Survey()
    if not (is_labelled := target.strata(labels) >= 0).any():
        return Survey()
    cells, codes = Cells(table.filter(is_labelled)), target.values(labels[is_labelled])
    if is_number := not target.classes:
        codes = np.unique(codes, return_inverse=True)[1]
    kinds = _kinds(cells, spool, features)
    values = {n: category_keys(cells.column(n)) for n in kinds if kinds[n].kind in _SINGLE_VALUES}
    counts = {name: len(numbered(keys)[0]) for name, keys in values.items()}
    # An exposure may be named `days`, and may keep its label, but it is neither a time nor an ID.
    others = {name: inferred for name, inferred in kinds.items() if name != target.exposure}
    incidental = frozenset(
        name
        for name, inferred in others.items()
        if inferred.kind in ("ignore", "date")
        or (counts.get(name) == len(codes) and _holds_codes(cells, name, inferred, 2 * spool.rows))
    )
    content = [name for name in read if name not in incidental]
    keys = hash_rows(cells, content)
    varied = [name for name in content if counts.get(name) != 1]
    is_grid = (
        counts.keys() >= {*varied}
        and (len(varied) > 1 or all(_is_plain_category(kinds[name]) for name in varied))
        and math.prod(counts[name] for name in varied) <= 1.5 * len(numbered(keys)[0])
    )
    has_copies = Repeats.of(keys, codes, is_grid).has_copies
    # Among copies, every column would seem to mark groups.
    once = ranked(keys + codes.astype(np.uint64))[0]
    sizes = {
        name: count
        for name, count in counts.items()
        if name in others
        and _marks_groups(cells, name, kinds[name], values[name], codes, once, is_number)
    }
    group = min(sizes, key=sizes.__getitem__, default=None)
    is_name = group is not None and _holds_codes(cells, group, kinds[group], math.inf)
    clock = find_clock(cells, others, features)
    return Survey(clock, incidental, has_copies, is_grid, group, is_name)


def _sample(spool: Spool) -> pa.Table:
    pieces = [piece for span in spool.spans for piece in span.pieces]
    wanted = min(_MOST_ROWS, _MOST_BYTES * spool.rows // max(spool.bytes, 1))
    if wanted < spool.rows:
        length = max(wanted // _RUNS, 1)
        starts = np.unique(np.linspace(0, spool.rows - length, _RUNS).astype(int)).tolist()
        pieces = [piece for start in starts for piece in rows_among(pieces, start, length)]
    return joined_table([piece.read(spool.spans[0].folder) for piece in pieces])


def _kinds(cells: Cells, spool: Spool, features: FeaturesConfig) -> dict[str, InferredKind]:
    """What the columns hold, whatever features the user wants of them."""
    stats = cell_stats(cells, spool.columns, spool.name)
    inner = set(spool.columns[_OUTER_COLUMNS:-_OUTER_COLUMNS])
    names = [name for name in spool.columns if name not in inner or stats[name].words]
    summaries = number_summaries(cells.parsed_together(names).values)
    return {
        name: declared_kind("date", cells.column(name), stats[name], numbers)
        if name in features.columns and features.columns[name].kind == "date"
        else infer_kind(name, cells, stats[name], numbers, spool.has_header)
        for name, numbers in zip(names, summaries, strict=True)
    }


def _is_plain_category(inferred: InferredKind) -> bool:
    return inferred.kind == "categorical" and not inferred.identifier


def _holds_codes(cells: Cells, name: str, inferred: InferredKind, widest: float) -> bool:
    """Whether it holds categories, or whole numbers that lie less than `widest` apart."""
    if inferred.kind != "numeric":
        return inferred.kind == "categorical"
    numbers = cells.parsed(name).values
    numbers = numbers[np.isfinite(numbers)]
    return bool(len(numbers) and not (numbers % 1).any() and np.ptp(numbers) < widest)


def _marks_groups(
    cells: Cells,
    name: str,
    inferred: InferredKind,
    keys: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    is_number: bool,
) -> bool:
    """Whether, among `rows`, the column has many values that repeat and never change label.

    If the label `is_number`, the codes are the ranks of its distinct values.
    """
    parsed = cells.parsed(name)
    rows = rows[parsed.forms[rows] != MISSING]
    sets = Sets.of((parsed.values if inferred.kind == "numeric" else keys)[rows], codes[rows])
    is_named = is_named_like_id(name)
    classes = sets.codes
    # Each customer may have a number of their own. A few large categories that do are a price list.
    if is_number and len(rows) and (is_named or sets.sizes.mean() < _LARGEST_USUAL_GROUP):
        classes = classes * _RANGES // (classes.max() + 1)
    fewest = max(0 if is_named else _FEWEST_GROUPS, _GROUPS_A_CLASS * len(np.unique(classes)))
    if len(sets.keys) < max(fewest, 1) or sets.sizes.max() > _LARGEST_GROUP * len(codes):
        return False
    # A quantity that separates the classes also gives like labels to neighbouring values.
    changes = np.mean(classes[1:] != classes[:-1])
    is_smooth = inferred.kind == "numeric" and not is_named and changes < impurity(classes) / 2
    return sets.agreement(sets.repeated_impurity) >= ALWAYS and not is_smooth
