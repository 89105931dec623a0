"""Finds the files whose bytes a model has not consumed."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import xxhash

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.readers import Layout, NoRows, Source, data_files, open_files
from lassoflow.datasets.readers.streams import DataFile
from lassoflow.models.online.ledger import Ledger

RAW_FILES_AT_ONCE = 1000
DIGEST_BLOCK = 1 << 18  # stays in the cache while it is copied and hashed
# A file that changed more recently could change again without its times showing it.
SETTLED_SECONDS = 2


@dataclass(frozen=True)
class Delivery:
    """What counts whole or not at all: one file or, if each is a row, some raw files."""

    files: dict[str, DataFile]  # by digest
    stamps: dict[str, str]
    raw: bool

    @property
    def name(self) -> str:
        return full_name(next(iter(self.files.values())))

    def open(
        self, config: DataConfig, layout: Layout | None, rejects: Path | None = None
    ) -> Source:
        config = config.model_copy(update={"format": "files"}) if self.raw else config
        return open_files(list(self.files.values()), config, trained=layout, rejects=rejects)


@dataclass(frozen=True)
class Inbox:
    deliveries: list[Delivery]
    known: int  # files that were consumed before, or are copies of others here
    stamps: dict[str, str]  # of the former


def find_new(data: DataConfig, layout: Layout | None, ledger: Ledger, model: Path) -> Inbox:
    assert data.path is not None
    try:
        files, raw = data_files(data.path, data, layout)
    except NoRows:
        if not ledger.names:
            raise
        files, raw = [], False  # on a schedule, an empty inbox is no mistake
    files = [file for file in files if not Path(full_name(file)).is_relative_to(model.resolve())]
    if raw:
        files = [file for file in files if len(file.relative.parts) > 1] or files
    new: dict[str, DataFile] = {}
    stamps: dict[str, dict[str, str]] = defaultdict(dict)  # by digest
    for file in files:
        name, stamp = full_name(file), _stamp(file)
        if stamp and ledger.stamps.get(name) == stamp:
            continue
        digest = _digest(file, raw)
        stamps[digest] |= {name: stamp} if stamp else {}
        if digest not in ledger.names:
            new.setdefault(digest, file)

    def stamps_of(digests: Iterable[str]) -> dict[str, str]:
        return {name: stamp for digest in digests for name, stamp in stamps[digest].items()}

    # Raw files come sorted by class; their digests mix them.
    order, size = (sorted(new), RAW_FILES_AT_ONCE) if raw else (list(new), 1)
    groups = (order[start : start + size] for start in range(0, len(order), size))
    deliveries = [Delivery({d: new[d] for d in group}, stamps_of(group), raw) for group in groups]
    return Inbox(deliveries, len(files) - len(new), stamps_of(stamps.keys() - new.keys()))


def full_name(file: DataFile) -> str:
    """The same from any working directory, and fit for JSON whatever its bytes."""
    name = file.name if "://" in file.name else os.path.realpath(file.name)
    return name.encode(errors="backslashreplace").decode()


def _stamp(file: DataFile) -> str | None:
    if file.labels_file or not os.path.isfile(file.name):
        return None
    status = os.stat(file.name)
    settled = time.time() - max(status.st_mtime, status.st_ctime) > SETTLED_SECONDS
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if settled else None


def _digest(file: DataFile, raw: bool) -> str:
    """Of the bytes, and of the folders that are data: a raw file's class, or `column=value`."""
    folders = file.relative.parts[:-1]
    meaningful = folders[:1] if raw else [folder for folder in folders if "=" in folder]
    digest = xxhash.xxh3_128(os.fsencode("/".join(meaningful)) + b"\0")
    for part in filter(None, [file, file.labels_file]):
        with part.open(decompress=False) as stream:
            while block := stream.read(DIGEST_BLOCK):
                digest.update(block)
    return digest.hexdigest()
