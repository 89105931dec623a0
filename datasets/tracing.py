"""For callers that do not use `open_data` yet."""

from collections.abc import Iterator

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.readers import Layout, Source, open_source
from lassoflow.datasets.source import tracing_cells as tracing_cells


def sources_of(data: DataConfig, trained: Layout | None = None) -> Iterator[Source]:
    """The training, validation and test files, each opened only when it is reached."""
    for location in filter(None, (data.path, data.validation, data.test)):
        source = open_source(location, data, trained=trained)
        trained = trained or source.layout
        yield source
