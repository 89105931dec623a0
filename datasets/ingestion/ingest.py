"""Reads the data once, decides its labels, splits and column kinds, and keeps its rows."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lassoflow.configs.data import SplitConfig
from lassoflow.configs.features import ColumnConfig, FeaturesConfig
from lassoflow.core.errors import InputError
from lassoflow.core.storage import filling, write_checked
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.kinds import may_tie_rows
from lassoflow.datasets.features.plan import (
    FeaturePlan,
    column_and_part,
    exact_name,
    plan_features,
    with_exact_names,
)
from lassoflow.datasets.features.planner import TableSample
from lassoflow.datasets.features.stats import NO_CELLS
from lassoflow.datasets.features.timeline import Timeline
from lassoflow.datasets.ingestion.amounts import in_units_of, number_targets
from lassoflow.datasets.ingestion.division import Divided, Divider
from lassoflow.datasets.ingestion.overlap import without_copies
from lassoflow.datasets.ingestion.parts import COMMON_KEYS, Division, Ingested
from lassoflow.datasets.ingestion.places import place_rows
from lassoflow.datasets.ingestion.routing import SplitPlan, as_blocks
from lassoflow.datasets.ingestion.split_writer import SplitWriter, lacking_classes, sample_rate
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.ingestion.survey import Survey, survey
from lassoflow.datasets.readers.columns import exposure_column
from lassoflow.datasets.source import Data
from lassoflow.datasets.splits import DROPPED, SPLITS, TRAIN, SplitRule, hash_rows
from lassoflow.datasets.targets.choice import AnyTarget, quantity_reason
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.interface import Target
from lassoflow.datasets.targets.numbers import NumberTarget


@dataclass
class Ingestion:
    """Reads the data once, and keeps its rows on disk by split, with a plan for their features.

    Attributes
    ----------
    features, split, seed : those parts of a `Config`.
    engine : where to work. Its workers must see the folder that is written.
    trainable : refuse data that no model can learn from.
    """

    opened: Data
    features: FeaturesConfig
    split: SplitConfig
    seed: int
    engine: Engine
    trainable: bool = True
    target: ClassTarget | None = None  # if the caller knows the classes and their order
    quantity: str | None = None  # why the label is a number, if the caller knows that it is

    def write(self, folder: Path) -> Ingested:
        with filling(folder) as self.folder, self.opened.tracing():
            self._open_sources()
            (ingested := self._run()).write(self.folder)
        return ingested

    def _open_sources(self) -> None:
        data, self.warnings = self.opened, list[str]()
        if self.trainable:
            data.check_training_files()
        self.sources = {
            s: data.source(s, rejects=self.folder / f"rejects-{s}.jsonl") for s in data.splits
        }
        self.layout, self.held_out = self.sources["train"].layout, data.splits[1:]
        self.split = self.split.model_copy(update=dict.fromkeys(self.held_out, 0.0))
        # Misspelt names are refused before a long read.
        self.features = with_exact_names(self.features, self.layout.feature_columns)
        for key, name in ("group", self.split.group), ("time", self.split.time):
            if name is not None:
                exact = exact_name(name, self.layout.feature_columns, f"split.{key}")
                self.split = self.split.model_copy(update={key: exact})
        self.exposure = exposure_column(self.sources["train"].name, self.layout, data.config)
        if self.exposure:
            if self.features.columns.get(self.exposure, ColumnConfig()).monotone:
                raise InputError(
                    f"features.columns.{self.exposure}.monotone does not apply to the exposure, "
                    "which multiplies the prediction"
                )
            columns = self.features.columns | {self.exposure: ColumnConfig(kind="ignore")}
            self.features = self.features.model_copy(update={"columns": columns})

    def _run(self) -> Ingested:
        scratch, wanted = self.folder / "spool", self._wanted()
        # An ignored column gives no feature, but it may still tell times or groups.
        telling = set(filter(may_tie_rows, self.layout.feature_columns)) - wanted
        spools, numbers = self._read(scratch, wanted | telling)
        target: AnyTarget = numbers[0] if numbers else self._class_target(spools["train"])
        found, divided = self._divide(spools, target, wanted)
        split_plan, rule = divided.plan, divided.plan.rule
        writer = self._route(spools, split_plan, telling - {rule.key, rule.clock})
        if self.trainable:
            self._check_classes(writer, target, rule, spools["train"].weightless)
        if self.trainable and numbers:
            numbers = in_units_of(numbers, self.folder, writer.parts["train"], spools["train"].name)
        plan = self._plan(writer, spools.values(), wanted, divided, target)
        overlap = self._drop_copies(writer, plan, found, target)
        write_checked(self.folder / COMMON_KEYS, divided.common.tobytes())
        shutil.rmtree(scratch)
        summary = {
            **self._row_counts(spools.values(), writer, target, sum(overlap.values())),
            "format": self.sources["train"].format,
            "split_method": rule.method,
            "overlap": overlap,
            "columns": dict.fromkeys(self.layout.feature_columns, "ignore") | plan.kinds,
        }
        if versions := self.sources["train"].table_versions:
            summary["versions"] = versions
        if rule.method == "time":
            summary["newest"] = split_plan.newest
        read = [
            warning
            for source in self.sources.values()
            for warning in source.warnings + source.gaps(plan.inputs)
        ]
        gaps = {name for spool in spools.values() for name in spool.gaps}
        return Ingested(
            folder=self.folder,
            layout=self.layout,
            target=numbers[0] if numbers else target,
            rival=numbers[1] if numbers[1:] else None,
            split_rule=rule,
            division=self._division(divided.division),
            families=tuple(plan.families),
            parts={
                split: as_blocks(
                    self.folder, parts, plan.families, self.engine, spools["train"].scale
                )
                for split, parts in writer.parts.items()
            },
            summary=summary,
            usual=plan.usual and plan.usual.model_copy(update={"gaps": tuple(sorted(gaps))}),
            crossable=tuple(plan.crossable),
            warnings=list(dict.fromkeys([*read, *self.warnings, *plan.warnings])),
        )

    def _wanted(self) -> set[str]:
        """The columns that features, the split or the target may use."""
        names, features = dict.fromkeys(self.layout.feature_columns), self.features
        ignored = {name for name, column in features.columns.items() if column.kind == "ignore"}
        named = features.columns.keys() - ignored
        named |= {column_and_part(m, names)[0] for cross in features.crosses for m in cross}
        keys = {name for name in (self.split.group, self.split.time) if name}
        exposure = {self.exposure} if self.exposure else set()
        if features.other_columns == "ignore" and (keys or self._tell_rows_apart(named)):
            return named | keys | exposure
        return named | keys | exposure | (names.keys() - ignored)

    def _tell_rows_apart(self, columns: set[str]) -> bool:
        """Whether these columns identify nearly every row.

        If they do not, a split by their hash would hold out whole combinations of values.
        """
        first = next(self.sources["train"].batches(columns))
        return len(np.unique(hash_rows(Cells(first), [*columns]))) > 0.9 * len(first)

    def _read(
        self, scratch: Path, columns: set[str]
    ) -> tuple[dict[str, Spool], list[NumberTarget]]:
        """Each source's rows, and the targets that may suit them if the label is a number."""
        data, sources = self.opened.config, self.sources.items()

        def spooled() -> dict[str, Spool]:
            return {at: Spool(s, scratch / at, data, columns, self.engine) for at, s in sources}

        spools = spooled()
        reason = None if self.target else quantity_reason(spools["train"].labels, data)
        if not (reason := reason or self.quantity):
            return spools, []
        if self.split.negative_rate < 1:
            raise InputError("split.negative_rate needs two classes, but the label is a number")
        reader = NumberTarget(
            family=data.family or "gaussian", exposure=self.exposure, reason=reason
        )

        def set_aside(target: NumberTarget) -> None:
            """Only the labels could tell their family, and only a reader knows a row's line."""
            shutil.rmtree(scratch)
            for source in self.sources.values():
                source.screen = partial(target.faults, self.layout.label)
            spools.update(spooled())

        return spools, number_targets(spools, reader, data, self.engine, set_aside)

    def _class_target(self, spool: Spool) -> ClassTarget:
        data = self.opened.config
        found = [label for label, _ in spool.labels.most_common()]
        target = (self.target or ClassTarget.for_labels(found, data)).typed(self.layout.text_labels)
        if self.trainable and len(target.classes) == 1:
            raise InputError(
                f"{spool.name} has only one class, {target.classes[0]!r}; "
                "training needs at least two"
            )
        if self.split.negative_rate < 1 and len(target.classes) > 2:
            raise InputError("split.negative_rate needs two classes; set data.positive")
        self.warnings += target.doubts(spool.labels, data)
        return target if self.target or data.asks_for_classes else target.as_guessed()

    def _divide(
        self, spools: dict[str, Spool], target: Target, wanted: set[str]
    ) -> tuple[Survey, Divided]:
        training, columns = spools["train"], self.features.columns
        ignored = {name for name, column in columns.items() if column.kind == "ignore"}
        ignored.discard(self.exposure or "")  # it gives no feature, but it tells rows apart
        read = [name for name in training.columns if name in wanted and name not in ignored]
        found, n_rows = survey(training, target, self.features, read), training.rows
        divided = Divider(
            *(training, target, found, self.split, self.features, read, self.seed, self.engine),
            may_count=self.trainable and self.opened.config.weight is not None,
            is_divided=len(self.held_out) == 2,
        ).divide()
        for spool in (spools[split] for split in self.held_out):
            rule = divided.plan.rule.model_copy(update={"found": True})
            if rule.key not in spool.spans[0].read().column_names:
                rule = rule.model_copy(update={"method": "hash", "key": None})
            spool.mark(target, rule, self.engine)
            place_rows(spool, rule, rule.key if rule.method == "group" else None, found.is_grid)
        self.warnings += [
            f"{spool.unlabelled:,} rows of {spool.name} have no label and are left out"
            for spool in spools.values()
            if spool.unlabelled
        ]
        if training.rows != n_rows:
            self.warnings.append(
                f"the weights look like counts, so the {n_rows:,} rows of {training.name} "
                f"are expanded to {training.rows:,} before they are split"
            )
        return found, divided

    def _division(self, shares: Division) -> Division:
        """That of the `shares` taken from the training data, unless a file gives the test rows."""
        if "test" not in self.held_out:
            return shares
        reason = "data.validation and data.test are set"
        if "validation" not in self.held_out:
            reason = (
                f"data.test is set; the validation rows are taken {shares.how}, as {shares.reason}"
            )
        return Division(by="files", reason=reason)

    def _drop_copies(
        self, writer: SplitWriter, plan: FeaturePlan, found: Survey, target: Target
    ) -> dict[str, int]:
        """How many rows of each held-out file were copies of rows in the splits before it."""
        columns = [name for name in plan.content_columns if name not in found.incidental]
        columns, dropped = [*dict.fromkeys(filter(None, [*columns, self.exposure]))], {}
        for split in self.held_out:
            earlier = [part for s in SPLITS[: SPLITS.index(split)] for part in writer.parts[s]]
            writer.parts[split], codes = without_copies(
                self.folder,
                earlier,
                writer.parts[split],
                columns,
                target,
                found.is_grid,
                self.engine,
            )
            writer.counts[SPLITS.index(split)] -= np.bincount(codes, minlength=target.n_strata)
            dropped[split] = len(codes)
            if len(codes):
                self.warnings.append(
                    f"{len(codes):,} rows of {self.sources[split].name} are copies of training "
                    f"rows, so they are left out of the {split} figures"
                )
        return dropped

    def _route(
        self, spools: dict[str, Spool], split_plan: SplitPlan, unneeded: set[str]
    ) -> SplitWriter:
        training, counts = spools["train"], split_plan.counts[TRAIN]
        expected = counts.sum() - counts[0] * (1 - self.split.negative_rate)
        rate = sample_rate(training, expected)
        writer = SplitWriter(
            self.folder, len(counts), self.split.negative_rate, rate, self.seed, unneeded
        )
        writer.route(training, map(split_plan.splits, training.marks()), self.engine)
        for split in self.held_out:
            spool, index = spools[split], SPLITS.index(split)
            splits = (np.where(marks["code"] < 0, DROPPED, index) for marks in spool.marks())
            writer.route(spool, splits, self.engine)
        return writer

    def _check_classes(
        self, writer: SplitWriter, target: Target, rule: SplitRule, weightless: Collection[int]
    ) -> None:
        lacks = lacking_classes(writer, target.classes, rule, self.split, self.held_out, weightless)
        for split, lack in lacks:
            if split == "train":
                raise InputError(f"{self.sources[split].name}: {lack}")
            self.warnings.append(lack)

    def _plan(
        self,
        writer: SplitWriter,
        spools: Collection[Spool],
        wanted: set[str],
        divided: Divided,
        target: Target,
    ) -> FeaturePlan:
        column_stats = {n: NO_CELLS for n in next(iter(spools)).columns if n in wanted}
        for spool in spools:
            column_stats = {
                n: s + spool.column_stats.get(n, NO_CELLS) for n, s in column_stats.items()
            }
        settings = {
            name: column for name, column in self.features.columns.items() if name in column_stats
        }
        n_rows = int(writer.counts[TRAIN].sum())
        (cells, labelled), rule, timeline = writer.samples(), divided.plan.rule, None
        labelled = labelled and target.with_amounts(labelled)
        if labelled and rule.method == "time":
            timeline = Timeline(labelled, rule.key, rule.times(labelled.cells), rule.dates)
        learned = SPLITS[:-1] if "test" in self.held_out else SPLITS
        table = TableSample(
            *(cells, labelled, n_rows, self.layout.category_columns),
            timeline=timeline,
            n_read=sum(spool.rows for spool in spools),
            learned=(part.read_narrow(self.folder) for s in learned for part in writer.parts[s]),
        )
        plan = plan_features(
            table,
            lambda names: (
                p.read_narrow(self.folder, *names) for s in SPLITS for p in writer.parts[s]
            ),
            column_stats,
            self.features.model_copy(update={"columns": settings}),
            first_id=min(spool.first_id for spool in spools),
            group=divided.group,
        )
        for spool in spools:
            if lacking := (column_stats.keys() & plan.inputs) - set(spool.columns):
                raise InputError(
                    f"{spool.name} has no column {min(lacking)!r}, which training uses"
                )
        return plan

    def _row_counts(
        self, spools: Collection[Spool], writer: SplitWriter, target: Target, copies: int
    ) -> dict[str, Any]:
        def by_label(counts: np.ndarray) -> dict[str, int]:
            return dict(zip(target.classes, counts.tolist(), strict=False))

        rows = sum(spool.rows for spool in spools)
        unlabelled = sum(spool.unlabelled for spool in spools)
        weightless = sum(spool.weightless.total() for spool in spools)
        left_out = unlabelled + weightless + writer.sampled_out + copies
        splits = zip(SPLITS, writer.counts, strict=True)
        return {
            "rows": rows,
            "labels": by_label(writer.counts.sum(axis=0)),
            "splits": {s: {"rows": int(row.sum()), "labels": by_label(row)} for s, row in splits},
            "skipped_rows": sum(source.skipped_rows for source in self.sources.values()),
            "unlabelled_rows": unlabelled,
            "weightless_rows": weightless,
            "gap_rows": rows - left_out - int(writer.counts.sum()),
            "sampled_out_rows": writer.sampled_out,
        }
