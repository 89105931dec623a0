"""Finds bad input before any server is started or any training is done."""

import tempfile
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.datasets.flights import located
from lassoflow.datasets.readers import open_source
from lassoflow.datasets.readers.locations import find_files
from lassoflow.models.folder import check_destination
from lassoflow.tasks.data import ingest_into

# Data this small is read faster than Prefect starts.
REHEARSAL_BYTES = 1_000_000


def check_inputs(config: Config, out: Path | None, *, rehearse: bool) -> None:
    """Opens the start of each data set. To `rehearse` is to ingest small data whole as well."""
    if out is not None:
        check_destination(out)
    data = located(config.data)
    path, *held_out = filter(None, [data.path, data.validation, data.test])
    layout = open_source(path, data).layout
    for other in held_out:
        open_source(other, data, trained=layout)
    sizes = [file.stored_bytes for place in [path, *held_out] for file in find_files(place)]
    if rehearse and 0 < sum(sizes) <= REHEARSAL_BYTES:
        with tempfile.TemporaryDirectory() as scratch:
            ingest_into(Path(scratch), config)
