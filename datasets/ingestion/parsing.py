"""Parses stretches of a source as block tasks, each of which writes its rows to the spool."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError
from lassoflow.datasets.encoding import has_missing
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.ids import has_id_zero
from lassoflow.datasets.ingestion.parts import Part, PartWriter
from lassoflow.datasets.ingestion.waves import map_in_waves
from lassoflow.datasets.readers.layout import IDS, LABEL
from lassoflow.datasets.readers.opening import Source, Stretch
from lassoflow.datasets.readers.reader import BadRows

_CHUNKS_IN_MEMORY, _CHUNKS_ON_DISK = 8, 64  # in a wave


@dataclass
class Parsed:
    """A stretch's rows on disk, and what the driver needs to know of them."""

    bad_rows: BadRows
    copy: Path | None
    parts: list[Part] = field(default_factory=list)
    nbytes: int = 0
    labels: list[pa.StructArray] = field(default_factory=list)
    gaps: set[str] = field(default_factory=set)
    has_id_zero: bool = False

    def __len__(self) -> int:
        return sum(part.rows for part in self.parts)


def parsed_on(
    engine: Engine, source: Source, wanted: set[str], folder: Path, scale: int
) -> Generator[Parsed, None, None] | None:
    """The stretches that hold rows, or None if the source has none. See `Gatherer` for `scale`.

    Errors and rejects come in the order of the rows.
    """
    shared = None if isinstance(engine, ThreadEngine) else folder
    if (stretches := source.stretches(wanted, shared)) is None:
        return None
    size = _CHUNKS_IN_MEMORY if source.layout.is_sparse and not shared else _CHUNKS_ON_DISK

    def read(bad_rows: BadRows) -> Generator[Parsed, None, None]:
        calls = (
            (stretch, folder / f"{at:05}", scale, bad_rows.apart(folder / f"{at:05}.rejects"))
            for at, stretch in enumerate(stretches)
        )
        with closing(map_in_waves(engine, parse_stretch, calls, size)) as results:
            for parsed in results:
                if isinstance(parsed, InputError):
                    raise parsed
                bad_rows.absorb(parsed.bad_rows)
                if parsed.copy:
                    parsed.copy.unlink()
                if len(parsed):
                    yield parsed

    return source.one_pass(read)


def parse_stretch(
    stretch: Stretch, path: Path, scale: int, bad_rows: BadRows
) -> Parsed | InputError:
    """An error is returned and not raised, so that the earliest is reported."""
    parsed, writer = Parsed(bad_rows, stretch.copy), PartWriter(path.parent, path.name, scale=scale)
    try:
        with closing(bad_rows):
            for batch in stretch.read(bad_rows):
                parsed.labels.append(label_counts(batch))
                if IDS in batch.column_names:  # the driver gathers such chunks into parts
                    parsed.parts.append(Part.write_narrow(path.parent, f"{path.name}.arrow", batch))
                    parsed.nbytes, parsed.has_id_zero = batch.nbytes, has_id_zero(batch)
                else:
                    writer.add(batch)
                    parsed.gaps |= columns_with_gaps(batch)
    except InputError as error:
        return error
    parsed.parts += writer.close()
    return parsed


def label_counts(batch: pa.Table) -> pa.StructArray:
    """The distinct labels, and the rows of each."""
    return pc.value_counts(batch[LABEL].drop_null())


def columns_with_gaps(batch: pa.Table) -> set[str]:
    columns = zip(batch.column_names, batch.columns, strict=True)
    return {name for name, column in columns if has_missing(column)}
