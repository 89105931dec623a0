"""The rows on which the registry judges an update.

An online model learns every row, so none can be held out for good. But just before an update's
newest rows, neither it nor an older model has seen them. The trial is that moment, kept with the
state until the registry has decided.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from lassoflow.tasks.online.mixing import Labelled
from lassoflow.tasks.online.stream import Stream
from lassoflow.tasks.registry.seen_rows import among, short_hashes

TRIAL, COEFS, INTERCEPTS = "trial", "coefs.npz", "intercepts.npy"


@dataclass(frozen=True)
class Trial:
    coefs: sp.csr_matrix
    intercepts: np.ndarray
    tables: list[pa.Table]

    @classmethod
    def before(cls, batches: Sequence[Labelled], stream: Stream) -> Self:
        """Of `stream` as it is now, on those rows of `batches` that are no repeats."""
        marks = stream.all_marks()
        tables = [batch.table.filter(~among(short_hashes(batch.keys), marks)) for batch in batches]
        return cls(*stream.lanes.weights(), tables)

    def save(self, state: Path) -> None:
        (folder := state / TRIAL).mkdir()
        sp.save_npz(folder / COEFS, self.coefs, compressed=False)
        np.save(folder / INTERCEPTS, self.intercepts)
        for index, table in enumerate(self.tables):
            with pa.ipc.new_stream(str(folder / f"{index:06}.arrow"), table.schema) as writer:
                writer.write_table(table)

    @classmethod
    def open(cls, state: Path) -> Self | None:
        if not (folder := state / TRIAL).exists():
            return None
        files = sorted(folder.glob("*.arrow"))
        tables = [pa.ipc.open_stream(file.read_bytes()).read_all() for file in files]
        return cls(sp.load_npz(folder / COEFS), np.load(folder / INTERCEPTS), tables)
