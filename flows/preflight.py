"""Finds bad settings and bad first rows before any server is started or folder is made."""

import tempfile
from contextlib import suppress
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.plan import exact_name
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.datasets.readers.reader import NoRows
from lassoflow.datasets.source import Data
from lassoflow.models.destinations import check_model_folder
from lassoflow.tasks.save import check_out
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.online.ledger import Ledger, find_new
from lassoflow.training.online.start import begin, continued, starting_model
from lassoflow.training.settings import UpdateSettings

# Data this small is read faster than Prefect starts.
SMALL_BYTES = 1_000_000


def check_inputs(config: Config, data: Data, out: Path | None, *, read_small: bool) -> None:
    """Check `out`, and the first rows of each data set. `read_small` ingests small data whole."""
    check_out(out)
    layout, *_ = [data.source(split).layout for split in data.splits]
    for column in filter(None, (floor.by for floor in config.gates.floors)):
        exact_name(column, layout.feature_columns, "gates.floors")
    size = sum(file.stored_bytes for split in data.splits for file in data.files(split)[0])
    if read_small and 0 < size <= SMALL_BYTES:
        with tempfile.TemporaryDirectory() as scratch:
            settings = config.features, config.split, config.seed
            Ingestion(data, *settings, ThreadEngine(1)).write(Path(scratch))


def check_update(config: Config, data: Data, path: Path) -> None:
    if (folder := OnlineFolder(path)).state is None:
        check_model_folder(folder.path)
        settings = UpdateSettings.of(continued(config, folder))
        parent = starting_model(settings, folder)
        new = find_new(data.config, parent.origin.layout if parent else None, Ledger(), folder.path)
        begin(settings, lambda *_: None, new.files, parent)  # the real run gives the warnings
        return
    with folder.locked():
        continued(config, folder)
    with suppress(NoRows):
        data.files(is_known=lambda _: True)
