"""Trace a refused cell to its file and line, by reading the data again once it has failed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.cells import CellError, MissingColumn
from lassoflow.datasets.readers import Layout, Source, open_source


@contextmanager
def tracing_cells(sources: Iterable[Source]) -> Iterator[None]:
    """Within it, an error about a cell names the first place where `sources` hold that cell.

    Rows lose their lines when they are read, so that good data pays nothing for them.
    """
    try:
        yield
    except (CellError, MissingColumn) as error:
        places = (_place_of(error, source) for source in sources)
        place = None
        with suppress(InputError):  # the files may have changed since; the cause still stands
            place = next(filter(None, places), None)
        if place is None:
            raise
        raise InputError(f"{place}: {error}") from None


def _place_of(error: CellError | MissingColumn, source: Source) -> str | None:
    if isinstance(error, CellError):
        return source.place_of(error.row_in)
    return None if error.args[0] in source.layout.columns else source.files[0]


def sources_of(data: DataConfig, trained: Layout | None = None) -> Iterator[Source]:
    """The training, validation and test files, each opened only when it is reached."""
    for location in filter(None, (data.path, data.validation, data.test)):
        source = open_source(location, data, trained=trained)
        trained = trained or source.layout
        yield source
