"""The stage that finds crosses, steps for numbers and a weighting for text."""

import tempfile
from pathlib import Path

from lassoflow.core.errors import log
from lassoflow.core.storage import write_checked
from lassoflow.tasks.stage import Run, stage
from lassoflow.training.dataset import Rows
from lassoflow.training.discovery.discover import Discoverer, Discovery

FOUND = "found.json"


def discover(run: Run, rows: Rows) -> Discovery | None:
    """None where there is nothing to look for."""
    discoverer = Discoverer(run.config, rows)
    return _discover(run, rows, discoverer) if discoverer.has_work else None


@stage("discover", "looking for crosses, steps and a text weighting")
def _discover(run: Run, rows: Rows, discoverer: Discoverer) -> Discovery:
    def write(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            found = discoverer.run(Path(scratch))
        write_checked(folder / FOUND, found.model_dump_json().encode())

    sought = discoverer.texts, discoverer.numbers, discoverer.most_crosses
    output = run.output("discover", [rows.key, sought], write)
    found = Discovery.model_validate_json((output.folder / FOUND).read_bytes())
    log.info(f"discover: crosses: {len(found.crosses)}; columns with steps: {len(found.steps)}")
    return found
