"""Features that a sparse file has already numbered."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Terms
from lassoflow.datasets.features.operands import Operands
from lassoflow.datasets.features.shifts import Shiftable
from lassoflow.datasets.readers.layout import IDS, NAMES, VALUES
from lassoflow.datasets.strings import as_bytes


def has_id_zero(batch: pa.Table) -> bool:
    return IDS in batch.column_names and pc.min(pc.list_flatten(batch[IDS])).as_py() == 0


class SparseIds(Shiftable):
    """The key is the id as written, so columns follow the ids' order and no base is guessed."""

    type: Literal["ids"] = "ids"
    first_id: int = 1

    @property
    def title(self) -> str:
        return "ids"

    @property
    def inputs(self) -> dict[str, str]:
        return {IDS: "ids", VALUES: "values"}

    @property
    def repeats(self) -> bool:
        return self.bits is not None

    def expected_terms(self, cells: Cells) -> int:
        return len(cells.column(IDS).flatten()) + cells.n_rows // 2

    def as_written(self, cells: Cells) -> Terms:
        rows = cells.column(IDS)
        sizes = rows.value_lengths().fill_null(0).to_numpy()
        ids = rows.flatten().cast(pa.uint64())
        if cells.has(VALUES):
            values = cells.column(VALUES).flatten().to_numpy()
        else:  # as ingested rows leave out ones, which add up where ids share a bucket
            values = np.ones(len(ids), np.float32) if self.repeats else None

        def operands(positions: np.ndarray) -> Operands:
            names = cells.column(NAMES).flatten() if cells.has(NAMES) else ids
            return [as_bytes(names.take(positions))]

        indptr = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
        return Terms(indptr, ids.to_numpy(), values, operands)
