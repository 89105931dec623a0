"""Finds bad settings and bad first rows before any server is started or folder is made."""

from contextlib import suppress
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.datasets.flights import located
from lassoflow.datasets.readers import NoRows, data_files
from lassoflow.models.folder import check_destination
from lassoflow.tasks.online.files import find_new
from lassoflow.tasks.online.folder import OnlineFolder
from lassoflow.tasks.online.ledger import Ledger
from lassoflow.tasks.online.settings import continued
from lassoflow.tasks.online.start import begin, starting_model
from lassoflow.tasks.stage import Run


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
