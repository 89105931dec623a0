"""Scores a single row in plain Python, which is far quicker than making a batch of it."""

from collections.abc import Callable, Collection
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa

from lassoflow.datasets.features.base import Featurizer
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.usual import Usual, Watch
from lassoflow.models.records import LINE, Record
from lassoflow.models.standalone.runtime import Description, Scorer, read_date

# Past this length, compiled code cuts a cell into n-grams sooner.
LONGEST_CELL = 300
_REMEMBERED = 1024
_SCALARS = frozenset({str, int, float, bool, type(None)})
_TYPES = {
    "date": frozenset({str, int, float, date, datetime, type(None)}),
    "bytes": frozenset({str, bytes, type(None)}),
    "text": frozenset({str, type(None)}),
    "vector": frozenset({list, dict, type(None)}),
    "tags": frozenset({list, type(None)}),
}


class OneRow:
    """Scores one row, but gives None for any that is unusual, refused or worth a warning."""

    def __init__(
        self,
        description: Description,
        featurizer: Featurizer,
        usual: Usual | None,
        exact_ids: Collection[str],
    ) -> None:
        self._scorer, self._is_table = Scorer(description), description["rows"] == "table"
        kinds = featurizer.input_columns if self._is_table else {}
        if exposure := description["exposure"]:  # a row that lacks it may only spell it otherwise
            kinds = {exposure["column"]: "numeric", **kinds}
        self._types = [
            (name, _TYPES.get(kind, _SCALARS) - ({float} if name in exact_ids else set()))
            for name, kind in kinds.items()
        ]
        self._long = [*{f["column"] for f in description["families"] if "unit" in f}]
        self._doubts: list[tuple[str, Callable[[Any], bool]]] = []
        if usual:
            alike = [name for name, common in usual.common.items() if common.alike]
            for name in {*alike, *usual.zones} & {*kinds}:
                self._doubts.append((name, _doubter(name, featurizer, usual.only([name]))))

    def score(self, row: Record) -> list[float] | None:
        """The probability of each class, or else the expected value alone."""
        try:
            for name, types in self._types:
                if type(row[name]) not in types:
                    return None
            if not self._is_table and not _is_sparse_row(row):
                return None
            if self._long and any(len(row[name] or "") > LONGEST_CELL for name in self._long):
                return None
            for name, is_doubtful in self._doubts:
                if is_doubtful(row[name]):
                    return None
            scorer = self._scorer
            return scorer.predict_proba(row) if scorer.classes else [scorer.predict(row)]
        except (KeyError, ValueError, TypeError, AttributeError, OverflowError):
            return None


def _is_sparse_row(row: Record) -> bool:
    if row.keys() == {LINE}:
        return type(row[LINE]) is str and "\n" not in row[LINE]
    return all(type(value) in (int, float) for value in row.values())


def _doubter(name: str, featurizer: Featurizer, usual: Usual) -> Callable[[Any], bool]:
    """Whether a `Watch` would warn of this cell. Of a date, only the zone can matter."""
    families = [family for family in featurizer.readers if name in family.inputs]
    by_zone: dict[int | None, bool] = {}

    @lru_cache(_REMEMBERED, typed=True)
    def is_doubtful(value: Any) -> bool:
        watch = Watch(families, usual)
        watch.add(Cells(pa.table({name: [value]})))
        return bool(watch.warnings())

    def zone_is_doubtful(value: Any) -> bool:
        if type(value) in (int, float) or (read := read_date(value, name)) is None:
            return False
        if read[1] not in by_zone:
            by_zone[read[1]] = is_doubtful(str(value))
        return by_zone[read[1]]

    return lru_cache(_REMEMBERED)(zone_is_doubtful) if usual.zones else is_doubtful
