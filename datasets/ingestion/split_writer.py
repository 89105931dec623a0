"""Writes spooled rows to their splits. The driver makes the random draws; tasks move the rows."""

import math
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from lassoflow.configs.data import SplitConfig
from lassoflow.core.storage import mapped, write_checked
from lassoflow.datasets.encoding import decoded, encoded
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.ingestion.parts import Part, PartWriter
from lassoflow.datasets.ingestion.sparse_lists import taken, widened
from lassoflow.datasets.ingestion.spool import Span, Spool
from lassoflow.datasets.ingestion.waves import map_in_waves
from lassoflow.datasets.readers.layout import NAMES, PLACE
from lassoflow.datasets.sampling import RowSampler, Sample, joined_table, row_weights, with_weights
from lassoflow.datasets.splits import DROPPED, SPLITS, TRAIN, SplitRule

SAMPLE_ROWS = 30_000
SAMPLE_BYTES = 8 << 20
_LEAST_SAMPLE_ROWS = 2000  # wide rows may take up to eight times SAMPLE_BYTES to reach this
_SPANS_A_TASK = 8  # enough that even a small split gets parts of about the full size
_TASKS_A_WAVE = 32
_COMPRESSED_FROM = 1 << 30  # bytes of rows. It halves their space, and slows each reading a little.

# The class codes of a span's training rows, and which of those rows are in the sample.
Draws = tuple[np.ndarray, np.ndarray]


class SplitWriter:
    """Writes rows to their splits. `parts` and `counts` (splits x classes) grow as it does."""

    def __init__(
        self,
        folder: Path,
        n_classes: int,
        negative_rate: float,
        sample_rate: float,
        seed: int,
        unneeded: Collection[str],
    ) -> None:
        self._unneeded = unneeded
        self._folder, self._negative_rate, self._sample_rate = folder, negative_rate, sample_rate
        self._random = np.random.default_rng([seed, 1])
        self._sample: list[pa.Table] = []
        self._by_class = RowSampler(n_classes, SAMPLE_ROWS, SAMPLE_BYTES)
        self._n_tasks = 0
        self.parts: dict[str, list[Part]] = {split: [] for split in SPLITS}
        self.counts = np.zeros((len(SPLITS), n_classes), np.int64)
        self.sampled_out = 0

    def route(self, spool: Spool, splits_by_span: Iterator[np.ndarray], engine: Engine) -> None:
        """Write the spool's rows, freeing its disk space as they go."""
        step = math.ceil(_SPANS_A_TASK / spool.scale)
        runs = [spool.spans[start : start + step] for start in range(0, len(spool.spans), step)]
        draws = deque[list[Draws]]()  # of the tasks that are under way
        how = self._negative_rate, self._unneeded, spool.bytes >= _COMPRESSED_FROM, spool.scale

        def calls() -> Iterator[tuple]:
            for spans in runs:
                draws.append([self._draw(span, next(splits_by_span)) for span in spans])
                yield self._folder, self._n_tasks, spans, *how
                self._n_tasks += 1

        last_run = {p.file: spans for spans in runs for span in spans for p in span.pieces}
        with closing(map_in_waves(engine, route_spans, calls(), _TASKS_A_WAVE)) as results:
            for spans, parts in zip(runs, results, strict=True):
                for split, written in zip(SPLITS, parts, strict=True):
                    self.parts[split] += written
                if spool.is_sparse:
                    self._sample_sparse(parts[TRAIN], draws.popleft())
                else:
                    self._sample_tables(spans, draws.popleft())
                for file in {p.file for span in spans for p in span.pieces}:
                    if last_run[file] is spans:
                        (spans[0].folder / file).unlink()

    def _draw(self, span: Span, splits: np.ndarray) -> Draws:
        """Subsample the negative rows, and write down each row's split."""
        splits, codes = splits.astype(np.int8), span.marks()["code"]
        rows = np.flatnonzero(splits == TRAIN)
        if self._negative_rate < 1:
            kept = (codes[rows] == 1) | (self._random.random(len(rows)) < self._negative_rate)
            self.sampled_out += int(np.count_nonzero(~kept))
            splits[rows[~kept]], rows = DROPPED, rows[kept]
        write_checked(span.path("splits"), splits.data)
        for split, counts in enumerate(self.counts):
            counts += np.bincount(codes[splits == split], minlength=len(counts))
        return codes[rows], self._random.random(len(rows)) < self._sample_rate

    def _sample_sparse(self, parts: list[Part], draws: list[Draws]) -> None:
        """Such rows have no kinds to infer, so two parts of each task are enough."""
        wanted = 1 + sum(int(drawn.sum()) for _, drawn in draws) // min(len(parts) or 1, 2)
        every = np.concatenate([codes for codes, _ in draws])
        for at, part in enumerate(parts[:1] + parts[1:][-1:]):
            rows = np.linspace(0, part.rows - 1, min(wanted, part.rows)).astype(np.int64)
            table = part.read_narrow(self._folder)
            codes = every[-part.rows :] if at else every[: part.rows]
            self._by_class.add(widened(table), codes)
            table = table.select([name for name in table.column_names if name != NAMES])
            self._sample.append(widened(taken(table, rows)))

    def _sample_tables(self, spans: Sequence[Span], draws: list[Draws]) -> None:
        for span, (codes, drawn) in zip(spans, draws, strict=True):
            if len(codes):
                table = _placed(span, self._unneeded)
                table = _reweighted(table, span.marks()["code"], self._negative_rate)
                rows = np.flatnonzero(_splits_of(span) == TRAIN)
                drawn[0] |= not self._sample
                self._sample.append(sample := decoded(table.take(rows[drawn])))
                if drawn.all():
                    self._by_class.add(sample, codes)
                else:
                    self._by_class.add(table, codes, rows=rows)

    def samples(self) -> tuple[Cells, Sample | None]:
        """A uniform sample of the training rows, and one with enough rows of each rare class."""
        by_class = self._by_class.sample()
        if (
            by_class
            and len(by_class.codes) == sum(map(len, self._sample)) == self.counts[TRAIN].sum()
        ):
            return by_class.cells, by_class
        return Cells(joined_table(self._sample)), by_class


def route_spans(
    folder: Path,
    task: int,
    spans: Sequence[Span],
    negative_rate: float,
    unneeded: Collection[str],
    compress: bool,
    scale: int,
) -> list[list[Part]]:
    """Write the spans' rows without the `unneeded` columns, and return each split's parts."""
    writers = [PartWriter(folder, f"{split}-{task:05}", compress, scale) for split in SPLITS]
    for span in spans:
        whole, codes, splits = _placed(span, unneeded), span.marks()["code"], _splits_of(span)
        is_a_part = len(span.pieces) == 1 and 2 * span.pieces[0].bytes > writers[0].size
        for split, writer in enumerate(writers):
            rows, rate = np.flatnonzero(splits == split), negative_rate if split == TRAIN else 1
            if is_a_part and len(rows) == len(whole) and rate == 1:
                places = encoded(whole.select([PLACE]))[PLACE]
                writer.add_whole(whole.drop_columns(PLACE).append_column(PLACE, places))
            elif len(rows):
                table = whole if len(rows) == len(whole) else taken(whole, rows)
                writer.add(_reweighted(table, codes[rows], rate))
    return [writer.close() for writer in writers]


def _placed(span: Span, unneeded: Collection[str]) -> pa.Table:
    table = span.read().combine_chunks()
    table = table.drop_columns([name for name in unneeded if name in table.column_names])
    return table.append_column(PLACE, pa.array(np.ascontiguousarray(span.marks()["position"])))


def _splits_of(span: Span) -> np.ndarray:
    return np.frombuffer(mapped(span.path("splits")), np.int8)


def _reweighted(table: pa.Table, codes: np.ndarray, negative_rate: float) -> pa.Table:
    """The table, with its negative rows weighted up to make up for those that were dropped."""
    if negative_rate == 1:
        return table
    return with_weights(table, row_weights(table) / np.where(codes == 0, negative_rate, 1))


def sample_rate(spool: Spool, training_rows: float) -> float:
    fitting = SAMPLE_BYTES * spool.rows / spool.bytes
    wanted = min(SAMPLE_ROWS, max(fitting, min(_LEAST_SAMPLE_ROWS, 8 * fitting)))
    return wanted / max(training_rows, 1)


def lacking_classes(
    writer: SplitWriter,
    classes: Sequence[str],
    rule: SplitRule,
    config: SplitConfig,
    held_out: Collection[str],
    weightless: Collection[int],
) -> Iterator[tuple[str, str]]:
    """Each split that lacks a class, with a message that says why.

    The `held_out` splits come from separate files. `weightless` has the classes that lost rows
    because their weight was 0.
    """
    for split, counts in zip(SPLITS, writer.counts, strict=True):
        wanted = split == "train" or split in held_out or getattr(config, split) > 0
        if not (wanted and classes) or counts.all():
            continue
        code = int(counts.argmin())
        if code in weightless and not writer.counts[:, code].any():
            cause = "all its rows have weight 0"
        elif split in held_out:
            cause = "its file has no such row"
        elif split == "train" and config.negative_rate < 1 and rule.key is None:
            cause = "split.negative_rate is too low"
        else:
            cause = _why_missed(rule, writer.counts[:, code].sum())
        yield split, f"the {split} split has no row of class {classes[code]!r}: {cause}"


def _why_missed(rule: SplitRule, class_rows: int) -> str:
    if rule.method == "time":
        return f"none falls in its period of {rule.key!r}{' outside split.gap' if rule.gap else ''}"
    if rule.method == "group":
        return f"too few groups of {rule.key!r} hold that class"
    return f"the data has only {class_rows}" if class_rows else "the data has only one class"
