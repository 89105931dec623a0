"""Divides rows among the splits. They are first spooled to disk, so that all of them are known."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.dates import SECONDS_A_DAY, fitting_orders
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.cells import CellError, Cells
from lassoflow.datasets.features.featurizer import TERMS_AT_ONCE, expected_terms
from lassoflow.datasets.features.hashing import KeyTable
from lassoflow.datasets.features.ids import has_id_zero
from lassoflow.datasets.features.plan import exact_name, table_columns
from lassoflow.datasets.features.planner import AnyFamily, settle_day_first
from lassoflow.datasets.features.stats import NO_CELLS, CellStats, cell_stats
from lassoflow.datasets.ingestion.parts import Part, PartWriter
from lassoflow.datasets.labels import MOST_CLASSES, LabelRule, check_class_count
from lassoflow.datasets.numbers import UNREADABLE
from lassoflow.datasets.readers.layout import IDS, LABEL, WEIGHT
from lassoflow.datasets.readers.opening import Source
from lassoflow.datasets.readers.reader import Wanted
from lassoflow.datasets.sampling import RowSampler, Sample, joined_table
from lassoflow.datasets.splits import DROPPED, SPLITS, TEST, TRAIN, VALIDATION, SplitRule, hash_rows
from lassoflow.solvers.rows.executor import read_ahead

# What splitting needs to know of each row.
MARK = np.dtype([("key", "u8"), ("position", "f8"), ("code", "i4")], align=True)


@dataclass
class Spool:
    name: str
    folder: Path
    parts: list[Part]
    labels: Counter[str]
    columns: list[str]
    first_id: int
    column_stats: dict[str, CellStats] = field(default_factory=dict)
    unlabelled: int = 0

    @classmethod
    def read(cls, source: Source, folder: Path, config: DataConfig, wanted: Wanted) -> "Spool":
        writer, labels = PartWriter(folder, "rows"), Counter[str]()
        from_zero = source.layout.format == "npz"
        for batch in read_ahead(source.batches(wanted)):
            writer.add(batch)
            from_zero = from_zero or has_id_zero(batch)
            if config.threshold is None:
                _count_labels(batch, labels, config.positive)
        columns = [
            name for name in source.layout.feature_columns if wanted is None or name in wanted
        ]
        return cls(source.name, folder, writer.close(), labels, columns, 0 if from_zero else 1)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def mark(self, labels: LabelRule, split: SplitRule | None, n_jobs: int | None) -> None:
        """Work out each row's marks, and each column's stats. Held-out files need no `split`."""
        starts = np.cumsum([0, *(part.rows for part in self.parts)]).tolist()
        mark = partial(self._mark_part, labels, split)
        calls = list(zip(self.parts, starts, strict=False))
        for column_stats in ThreadEngine(n_jobs).map_blocks(mark, calls):
            for name, stats in column_stats.items():
                self.column_stats[name] = self.column_stats.get(name, NO_CELLS) + stats
        self.unlabelled = sum(int(np.count_nonzero(marks["code"] < 0)) for marks in self.marks())

    def _mark_part(
        self, labels: LabelRule, split: SplitRule | None, part: Part, first_row: int
    ) -> dict[str, CellStats]:
        cells, marks = Cells(table := part.read(self.folder)), np.zeros(part.rows, MARK)
        try:
            marks["code"] = labels.encode(table)
            if split is not None:
                marks["key"], marks["position"] = split.row_keys(cells), split.positions(cells)
        except CellError:
            raise  # it is traced to its line
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        write_checked(self.folder / f"{part.file}.marks", marks.tobytes())
        return cell_stats(cells, table_columns(table.schema), self.name, first_row)

    def marks(self) -> Iterator[np.ndarray]:
        return (np.frombuffer(mapped(self.folder / f"{p.file}.marks"), MARK) for p in self.parts)

    def drain(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Each part's rows and marks, freeing its disk space as it goes."""
        for part, marks in zip(self.parts, self.marks(), strict=True):
            yield part.read(self.folder), marks
            (self.folder / part.file).unlink()


def _count_labels(batch: pa.Table, labels: Counter[str], positive: str | None) -> None:
    counts = pc.value_counts(batch[LABEL].drop_null())
    found = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)
    labels.update(dict(found))
    if positive is None or len(labels) > 1000 * MOST_CLASSES:
        check_class_count(labels)


FEW_DISTINCT_ROWS = 200
STRATIFIED = (
    "so the split is stratified by class: equal rows may fall on both sides, and a row may change "
    "sides when the data changes"
)
_TIMES_SAMPLED = 1_000_000
SAMPLE_ROWS = 30_000
SAMPLE_BYTES = 8 << 20
_LEAST_SAMPLE_ROWS = 2000  # wide rows may take up to eight times SAMPLE_BYTES to reach this
_FEW_BLOCKS = 4
_LEAST_BLOCK_TERMS, _LEAST_BLOCK_ROWS = 50_000, 200


def initial_rule(
    spool: Spool, config: SplitConfig, features: FeaturesConfig, seed: int
) -> SplitRule:
    """A rule that gives positions. A split by time still lacks its cuts."""
    ignored = {name for name, column in features.columns.items() if column.kind == "ignore"}
    rule = SplitRule(
        method="hash",
        seed=seed,
        columns=tuple(name for name in spool.columns if name not in ignored),
        validation_from=1 - config.test - config.validation if config.validation else None,
        test_from=1 - config.test if config.test else None,
    )
    if config.group is not None:
        group = exact_name(config.group, spool.columns, "split.group")
        return rule.model_copy(update={"method": "group", "key": group})
    if config.time is None:
        return rule
    name = exact_name(config.time, spool.columns, "split.time")
    dates = bool((Cells(spool.parts[0].read(spool.folder)).parsed(name).forms == UNREADABLE).any())
    day_first = features.columns[name].day_first if name in features.columns else None
    if dates and day_first is None:
        day_first = _day_first(spool, name)
    gap = config.gap * (SECONDS_A_DAY if dates else 1)
    update = {"method": "time", "key": name, "dates": dates, "day_first": day_first, "gap": gap}
    return rule.model_copy(update=update)


def _day_first(spool: Spool, name: str) -> bool | None:
    """Rows in time order may run for many parts before a day passes 12."""
    for part in spool.parts:
        cells = Cells(part.read(spool.folder)).column(name)
        if len(fitting_orders(cells)) < 2:
            break
    return settle_day_first(name, cells)


@dataclass
class SplitPlan:
    """How a spool's labelled rows are divided, and how many of each class each split gets."""

    rule: SplitRule
    counts: np.ndarray  # splits x classes
    warning: str | None = None
    newest: float = -math.inf  # the last position of a labelled row

    def splits(self, marks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The split of each row, part by part."""
        if self.rule.stable:
            return (_cut(self.rule, part) for part in marks)
        return _stratified(marks, self.counts, self.rule.seed)


def plan_splits(spool: Spool, rule: SplitRule, config: SplitConfig, n_classes: int) -> SplitPlan:
    if rule.method == "time":
        rule = _with_time_cuts(spool, rule, config)
    counts, newest = np.zeros((len(SPLITS), n_classes), np.int64), -math.inf
    for marks in spool.marks():
        newest = float(marks["position"][marks["code"] >= 0].max(initial=newest))
        splits = _cut(rule, marks)
        kept = splits != DROPPED
        cells = splits[kept].astype(np.int64) * n_classes + marks["code"][kept]
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    if rule.method != "hash" or not (flaw := _flaw_of_hashing(spool, counts, config)):
        return SplitPlan(rule, counts, newest=newest)
    return SplitPlan(
        rule.model_copy(update={"method": "stratified"}),
        np.array([_quotas(int(total), config) for total in counts.sum(axis=0)]).T,
        f"{flaw}, {STRATIFIED}",
    )


def _cut(rule: SplitRule, marks: np.ndarray) -> np.ndarray:
    return np.where(marks["code"] < 0, DROPPED, rule.cut(marks["position"]))


def _with_time_cuts(spool: Spool, rule: SplitRule, config: SplitConfig) -> SplitRule:
    stride = math.ceil(spool.rows / _TIMES_SAMPLED)
    times = np.concatenate([m["position"][m["code"] >= 0][::stride].copy() for m in spool.marks()])
    distinct, counts = np.unique(times, return_counts=True)
    before = (np.cumsum(counts) - counts) / len(times)
    wanted = {"validation_from": rule.validation_from, "test_from": rule.test_from}
    shares = {name: share for name, share in wanted.items() if share is not None}
    if len(distinct) <= len(shares):
        raise InputError(f"split.time: column {rule.key!r} has too few distinct times to split by")
    # Rows of one time stay together, and each split gets at least one time.
    cuts, end = {}, len(distinct)
    for earlier, (name, share) in reversed(list(enumerate(shares.items(), 1))):
        end = int(np.clip(np.abs(before - share).argmin(), earlier, end - 1))
        cuts[name] = float(distinct[end])
    return rule.model_copy(update=cuts)


def _flaw_of_hashing(spool: Spool, counts: np.ndarray, config: SplitConfig) -> str | None:
    shares = np.array([1 - config.validation - config.test, config.validation, config.test])
    totals = counts.sum(axis=0)
    if shares[TRAIN] == 1:
        return None
    if (distinct := _distinct_rows(spool)) < FEW_DISTINCT_ROWS:
        return f"the data has only {distinct} distinct rows"
    if (counts.sum(axis=1) < shares * totals.sum() / 2).any():
        return "a few rows repeat so often that a split by row hash is lopsided"
    one_class = (np.count_nonzero(counts, axis=1) < 2) & (shares > 0)
    if (counts[TRAIN] == 0).any() or (one_class.any() and np.sort(totals)[-2] >= len(SPLITS)):
        return "a class is so rare that a split by row hash would miss it"
    return None


def _distinct_rows(spool: Spool) -> int:
    """Exact up to FEW_DISTINCT_ROWS."""
    keys = np.empty(0, np.uint64)
    for marks in spool.marks():
        keys = np.union1d(keys, marks["key"][marks["code"] >= 0])
        if len(keys) >= FEW_DISTINCT_ROWS:
            break
    return len(keys)


def _quotas(rows: int, config: SplitConfig) -> list[int]:
    """One class's rows by split. Each gets one before any gets two: training first."""
    quotas = [0] * len(SPLITS)
    for split, share in (VALIDATION, config.validation), (TEST, config.test):
        spare = rows - 1 - sum(quotas)
        quotas[split] = max(0, min(spare, max(1, round(share * rows)))) if share else 0
    quotas[TRAIN] = rows - sum(quotas)
    return quotas


def _stratified(parts: Iterable[np.ndarray], counts: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Draws without replacement from each class's quotas, so it needs no list of all rows."""
    left = counts.T.copy()
    random = np.random.default_rng(seed)
    for marks in parts:
        splits = np.full(len(marks), DROPPED, np.int8)
        for code in np.unique(marks["code"][marks["code"] >= 0]):
            rows = np.flatnonzero(marks["code"] == code)
            drawn = random.choice(left[code].sum(), len(rows), replace=False)
            splits[rows] = np.searchsorted(np.cumsum(left[code]), drawn, side="right")
            left[code] -= np.bincount(splits[rows], minlength=len(SPLITS))
        yield splits


class SplitWriter:
    """`counts` and `weights`, each splits x classes, say what has been written so far."""

    def __init__(
        self, folder: Path, n_classes: int, negative_rate: float, sample_rate: float, seed: int
    ) -> None:
        self._writers = [PartWriter(folder, split) for split in SPLITS]
        self._negative_rate, self._sample_rate = negative_rate, sample_rate
        self._random = np.random.default_rng([seed, 1])
        self._sample: list[pa.Table] = []
        self._by_class = RowSampler(n_classes, SAMPLE_ROWS, SAMPLE_BYTES)
        self.counts = np.zeros((len(SPLITS), n_classes), np.int64)
        self.weights = np.zeros(self.counts.shape)
        self.sampled_out = 0

    def route(self, spool: Spool, splits_by_part: Iterable[np.ndarray]) -> None:
        for (table, marks), splits in zip(spool.drain(), splits_by_part, strict=True):
            for split in range(len(SPLITS)):
                rows = np.flatnonzero(splits == split)
                if split == TRAIN:
                    self._add_training(table, rows, marks["code"])
                elif len(rows):
                    self._add(split, table.take(rows), marks["code"][rows])

    def _add_training(self, table: pa.Table, rows: np.ndarray, codes: np.ndarray) -> None:
        if self._negative_rate < 1:
            kept = (codes[rows] == 1) | (self._random.random(len(rows)) < self._negative_rate)
            self.sampled_out += int(np.count_nonzero(~kept))
            rows = rows[kept]
        if not len(rows):
            return
        table, codes = table.take(rows), codes[rows]
        if self._negative_rate < 1:
            weights = row_weights(table) / np.where(codes == 0, self._negative_rate, 1)
            others = [name for name in table.column_names if name != WEIGHT]
            table = table.select(others).append_column(WEIGHT, pa.array(weights))
        self._add(TRAIN, table, codes)
        drawn = self._random.random(len(rows)) < self._sample_rate
        drawn[0] |= not self._sample
        drawn &= IDS not in table.column_names  # sparse rows have no kinds to infer
        self._sample.append(table if drawn.all() else table.filter(drawn))
        if IDS not in table.column_names:
            self._by_class.add(table, codes)

    def _add(self, split: int, table: pa.Table, codes: np.ndarray) -> None:
        self._writers[split].add(table)
        self.counts[split] += np.bincount(codes, minlength=self.counts.shape[1])
        self.weights[split] += np.bincount(codes, row_weights(table), self.counts.shape[1])

    def close(self) -> dict[str, list[Part]]:
        return {split: writer.close() for split, writer in zip(SPLITS, self._writers, strict=True)}

    def samples(self) -> tuple[Cells, Sample | None]:
        """Training rows from all over the data; and such rows with enough of a rare class."""
        by_class = self._by_class.sample()
        if (
            by_class
            and len(by_class.codes) == sum(map(len, self._sample)) == self.counts[TRAIN].sum()
        ):
            return by_class.cells, by_class
        return Cells(joined_table(self._sample)), by_class


def sample_rate(spool: Spool, training_rows: float) -> float:
    fitting = SAMPLE_BYTES * spool.rows / sum(part.bytes for part in spool.parts)
    wanted = min(SAMPLE_ROWS, max(fitting, min(_LEAST_SAMPLE_ROWS, 8 * fitting)))
    return wanted / max(training_rows, 1)


def as_blocks(folder: Path, parts: list[Part], families: Sequence[AnyFamily]) -> list[Part]:
    """The parts, cut so that each gives a bounded block and even small data gives a few."""
    terms = [expected_terms(families, part.read(folder)) for part in parts]
    least = max(_LEAST_BLOCK_TERMS, _LEAST_BLOCK_ROWS * len(families))
    limit = np.clip(sum(terms) // _FEW_BLOCKS + 1, least, TERMS_AT_ONCE)
    pieces = (part.divided(math.ceil(n / limit)) for part, n in zip(parts, terms, strict=True))
    return [block for blocks in pieces for block in blocks]


def all_in_split(spool: Spool, split: int) -> Iterable[np.ndarray]:
    """Every labelled row in one split."""
    return (np.where(marks["code"] < 0, DROPPED, split) for marks in spool.marks())


def row_weights(table: pa.Table) -> np.ndarray:
    return table[WEIGHT].to_numpy() if WEIGHT in table.column_names else np.ones(table.num_rows)


def lacking_classes(
    writer: SplitWriter,
    classes: Sequence[str],
    rule: SplitRule,
    config: SplitConfig,
    held_out: Collection[str],
) -> Iterator[tuple[str, str]]:
    """Each such split with its message. The `held_out` ones come from files of their own."""
    for split, counts, weights in zip(SPLITS, writer.counts, writer.weights, strict=True):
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
            cause = _why_missed(rule, writer.counts[:, code].sum())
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
