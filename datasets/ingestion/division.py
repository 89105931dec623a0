"""Settles how the rows are divided: by time, by groups or at random, and says why."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lassoflow.configs.data import SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.dates import SECONDS_A_DAY, fitting_orders
from lassoflow.datasets.engines.engine import Engine
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.date_columns import settle_day_first
from lassoflow.datasets.ingestion.clocks import Clock
from lassoflow.datasets.ingestion.counted import write_out_counts
from lassoflow.datasets.ingestion.parts import Division
from lassoflow.datasets.ingestion.places import place_rows
from lassoflow.datasets.ingestion.routing import SplitPlan, plan_splits
from lassoflow.datasets.ingestion.spool import Spool
from lassoflow.datasets.ingestion.survey import Survey
from lassoflow.datasets.numbers import UNREADABLE
from lassoflow.datasets.readers.layout import DAY
from lassoflow.datasets.splits import TRAIN, VALIDATION, SplitRule
from lassoflow.datasets.targets.interface import Target

_LEAST_TRAINING_SHARE = 0.25  # of what the settings ask for


@dataclass(frozen=True)
class Divided:
    """`group` is a column that only names the groups. `common` is as in `Repeats`."""

    plan: SplitPlan
    division: Division
    group: str | None
    common: np.ndarray


@dataclass(frozen=True)
class Divider:
    """Tries each way that suits the data, until one leaves rows to learn from and to judge by.

    Attributes
    ----------
    read : the columns that may give features, and the exposure.
    may_count : whether the rows' weights may be counts of cases.
    is_divided : whether the user has given both validation and test files.
    """

    spool: Spool
    target: Target
    found: Survey
    config: SplitConfig
    features: FeaturesConfig
    read: list[str]
    seed: int
    engine: Engine
    may_count: bool
    is_divided: bool

    def divide(self) -> Divided:
        spool, found, are_cases, doubt = self.spool, self.found, False, ""
        for rule, division in self._ways():
            group = found.group if rule.found else self.config.group
            spool.mark(self.target, rule, self.engine, group if rule.method == "time" else None)
            are_cases |= self.may_count and write_out_counts(
                spool, is_number=not self.target.classes
            )
            rule, repeats = place_rows(spool, rule, group, are_cases or found.is_grid)
            plan = plan_splits(spool, rule, self.config, self.target)
            if plan and (
                not rule.found or self._is_usable(plan, bool(group or repeats.has_copies))
            ):
                break
            doubt = f"a split by {division.by} would leave too little to learn from or to judge by"
        assert plan
        notes = [
            f"each value of {group!r} stays on one side" * bool(group and rule.method == "time"),
            "copies of a row stay on one side" * (repeats.has_copies and not self.config.time),
            "it is stratified by label" * (plan.rule.method == "stratified"),
            "split.random overrules this" * rule.found,
        ]
        reasons = [division.reason, doubt] if rule.found else [doubt or division.reason]
        reason = "; ".join(filter(None, [*reasons, *notes]))
        is_name = not rule.found or found.group_is_name
        division = division.model_copy(update={"reason": reason})
        return Divided(plan, division, group if is_name else None, repeats.common)

    def _ways(self) -> Iterator[tuple[SplitRule, Division]]:
        config, found = self.config, self.found
        clock = self._given_clock(config.time) if config.time else found.clock
        columns = [n for n in self.read if not (found.has_copies and n in found.incidental)]
        rule = SplitRule(
            method="hash",
            seed=self.seed,
            exact_values=True,
            columns=tuple(columns),
            validation_from=1 - config.test - config.validation if config.validation else None,
            test_from=1 - config.test if config.test else None,
            **(clock._asdict() if clock else {}),
        )

        def by(method: str, key: str, reason: str, *, found: bool) -> tuple[SplitRule, Division]:
            gap = config.gap * (SECONDS_A_DAY if rule.dates else 1)
            changes = {"method": method, "key": key, "gap": gap, "found": found}
            column = None if key == DAY else key
            return rule.model_copy(update=changes), Division(
                by="time" if method == "time" else "groups", column=column, reason=reason
            )

        if config.time:
            yield by("time", config.time, f"split.time is {config.time!r}", found=False)
        if config.group:
            yield by("group", config.group, f"split.group is {config.group!r}", found=False)
        if clock and not (config.random or self.is_divided):
            reason = f"column {clock.clock!r} records when each row happened"
            reason = "the files' paths hold dates" if clock.clock == DAY else reason
            yield by("time", clock.clock, reason, found=True)
        if found.group and not (config.random or self.is_divided):
            reason = f"each value of {found.group!r} keeps its label when it repeats"
            yield by("group", found.group, reason, found=True)
        reason = "split.random is true" if config.random else "no dates or groups were found"
        yield rule, Division(by="rows", reason=reason)

    def _is_usable(self, plan: SplitPlan, has_groups: bool) -> bool:
        config, counts = self.config, plan.counts
        wanted = np.array([1 - config.validation - config.test, config.validation, config.test])
        is_short = counts.sum(axis=1) < _LEAST_TRAINING_SHARE * wanted * counts.sum()
        # Few rows on the last days are a fact of the data. Few new groups on them are too few.
        if is_short[TRAIN] or (has_groups and is_short.any()):
            return False
        judged = counts[VALIDATION] > 0 if self.target.classes else counts[VALIDATION]
        return not config.validation or int(judged.sum()) > 1

    def _given_clock(self, name: str) -> Clock:
        spans, found = self.spool.spans, self.found.clock
        # Numbers that are dates have days. But a gap between numbers is given in their own units.
        if found and found.clock == name and found.style.form and not self.config.gap:
            return found
        if not (Cells(spans[0].read()).parsed(name).forms == UNREADABLE).any():
            return Clock(name, dates=False)
        given = self.features.columns.get(name)
        if given and given.day_first is not None:
            return Clock(name, day_first=given.day_first)
        for span in spans:  # sorted rows may run long before a day passes 12
            if len(fitting_orders(cells := Cells(span.read()).column(name))) < 2:
                break
        return Clock(name, day_first=settle_day_first(name, cells))
