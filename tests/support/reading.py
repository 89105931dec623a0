"""Write a small file and read it back through the readers."""

import os

from hypothesis import settings

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.readers.layout import IDS, LABEL, VALUES
from lassoflow.datasets.source import open_data

# `make fuzz` raises the number of examples.
fuzzed = settings(max_examples=int(os.environ.get("LASSOFLOW_FUZZ_EXAMPLES", "60")))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def source_of(path, trained=None, rejects=None, **config):
    with open_data(DataConfig(path=path, **config), trained=trained) as data:
        return data.source(rejects=rejects)


def files_of(path):
    with open_data(DataConfig(path=path)) as data:
        return data.files()[0]


def fingerprint_of(path, **config):
    with open_data(DataConfig(path=path, **config)) as data:
        return data.fingerprint()


def rows_of(source):
    batches = list(source.batches())
    for batch in batches:
        batch.validate(full=True)
    return [row for batch in batches for row in batch.to_pylist()]


def read(path, **options):
    return rows_of(source_of(path, **options))


def read_sparse(path, **options):
    """Each row as its label and its list of (id, value)."""
    rows = read(path, **options)
    return [(row[LABEL], list(zip(row[IDS], row[VALUES], strict=True))) for row in rows]
