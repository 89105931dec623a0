"""Parses chunks of lines as block tasks, each of which writes its rows to the spool."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.core.errors import InputError
from lassoflow.core.storage import write_checked
from lassoflow.datasets.engines.engine import Engine, ThreadEngine
from lassoflow.datasets.features.ids import has_id_zero
from lassoflow.datasets.ingestion.parts import Part
from lassoflow.datasets.ingestion.waves import map_in_waves
from lassoflow.datasets.readers.columns import with_day
from lassoflow.datasets.readers.layout import LABEL
from lassoflow.datasets.readers.lines import Chunk
from lassoflow.datasets.readers.reader import BadRows
from lassoflow.datasets.readers.sparse_rows import ChunkParser

_CHUNKS_IN_MEMORY, _CHUNKS_ON_DISK = 8, 64  # in a wave


@dataclass(frozen=True)
class Parsed:
    """A chunk's rows on disk, and what the driver needs to know of them."""

    part: Part
    nbytes: int
    labels: pa.StructArray
    has_id_zero: bool
    bad_rows: BadRows

    def __len__(self) -> int:
        return self.part.rows


def parse_chunks(
    chunks: Iterable[tuple[ChunkParser, Chunk, date | None]],
    folder: Path,
    engine: Engine,
    bad_rows: BadRows,
) -> Generator[Parsed, None, None]:
    """The chunks that hold rows. Errors and rejects come in the order of the lines."""
    # Workers may not see the file, so they get its text through the folder.
    by_disk = not isinstance(engine, ThreadEngine)

    def calls() -> Iterator[tuple]:
        for at, (parse, chunk, day) in enumerate(chunks):
            path = folder / f"{at:05}.text"
            if by_disk:
                write_checked(path, chunk.data)
                chunk = replace(chunk, data=b"")
            yield parse, chunk, day, path, by_disk, bad_rows.apart(path.with_suffix(".rejects"))

    size = _CHUNKS_ON_DISK if by_disk else _CHUNKS_IN_MEMORY
    with closing(map_in_waves(engine, parse_chunk, calls(), size)) as results:
        for parsed in results:
            if isinstance(parsed, InputError):
                raise parsed
            bad_rows.absorb(parsed.bad_rows)
            (folder / parsed.part.file).with_suffix(".text").unlink(missing_ok=True)
            if len(parsed):
                yield parsed


def parse_chunk(
    parse: ChunkParser, chunk: Chunk, day: date | None, path: Path, by_disk: bool, bad_rows: BadRows
) -> Parsed | InputError:
    """Parse one chunk. An error is returned and not raised, so that the earliest is reported."""
    chunk = replace(chunk, data=path.read_bytes()) if by_disk else chunk
    try:
        with closing(bad_rows):
            batch = with_day(parse(chunk, bad_rows).to_batch(), day)
    except InputError as error:
        return error
    part = Part.write_narrow(path.parent, f"{path.stem}.arrow", batch)
    return Parsed(part, batch.nbytes, label_counts(batch), has_id_zero(batch), bad_rows)


def label_counts(batch: pa.Table) -> pa.StructArray:
    """The distinct labels, and the rows of each."""
    return pc.value_counts(batch[LABEL].drop_null())
