"""What the reader of each format is given, and what it provides."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.readers.bad_rows import BadRows
from lassoflow.datasets.readers.layout import Layout


@dataclass(frozen=True)
class Request:
    """The settings, the layout to agree with (if one is fixed), and a place for warnings."""

    config: DataConfig
    known: Layout | None = None
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


class Reader(Protocol):
    """Reads one file. Creating it looks at a sample only."""

    layout: Layout

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]: ...
