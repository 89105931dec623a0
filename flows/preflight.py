"""Finds bad input before any server is started or any training is done."""

import tempfile
from contextlib import suppress
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.datasets.demo import located
from lassoflow.datasets.readers import NoRows, data_files, open_source
from lassoflow.datasets.readers.locations import find_files
from lassoflow.models.folder import check_destination
from lassoflow.models.online.files import find_new
from lassoflow.models.online.folder import OnlineFolder
from lassoflow.models.online.ledger import Ledger
from lassoflow.models.online.start import begin, continued, starting_model
from lassoflow.tasks.data import ingest_into
from lassoflow.tasks.stage import Run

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


class _Rehearsal(Run):
    def warn(self, *messages: str) -> None:
        """Says nothing, since the real run will."""


def check_update(config: Config, path: Path) -> None:
    folder, data = OnlineFolder(path), located(config.data)
    if folder.state is None:
        check_destination(folder.path)
        run, parent = _Rehearsal(continued(config, folder)), starting_model(config, folder)
        layout = parent.origin.layout if parent else None
        begin(run, find_new(data, layout, Ledger(), folder.path).deliveries, parent)
        return
    with folder.locked():
        continued(config, folder)
    assert data.path is not None
    with suppress(NoRows):
        data_files(data.path, data)
