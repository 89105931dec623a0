"""Finds the files whose bytes a model has not consumed."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import xxhash

from lassoflow.configs.data import DataConfig
from lassoflow.datasets.readers import Layout, NoRows, Source, open_files
from lassoflow.datasets.readers.streams import DataFile, pinned
from lassoflow.datasets.source import open_data
from lassoflow.models.online.ledger import Ledger

RAW_FILES_AT_ONCE = 1000
# A file that changed more recently could change again without its times showing it.
SETTLED_SECONDS = 2


@dataclass(frozen=True)
class InputFile:
    """What is learned whole or not at all: one file, or a group of raw files of a row each."""

    members: dict[str, DataFile]  # by digest
    stamps: dict[str, str]
    raw: bool

    @property
    def name(self) -> str:
        return full_name(next(iter(self.members.values())))

    def open(
        self, config: DataConfig, layout: Layout | None, rejects: Path | None = None
    ) -> Source:
        config = config.model_copy(update={"format": "files"}) if self.raw else config
        return open_files(list(self.members.values()), config, trained=layout, rejects=rejects)


@dataclass(frozen=True)
class NewFiles:
    files: list[InputFile]
    known: int  # files that were consumed before, or are copies of others here
    stamps: dict[str, str]  # of the former


def find_new(data: DataConfig, layout: Layout | None, ledger: Ledger, model: Path) -> NewFiles:
    """Call it inside an `open_data` block, which keeps downloads until the files are read."""
    try:
        with open_data(data, trained=layout) as opened:
            files, raw = opened.files()
    except NoRows:
        if not ledger.names:
            raise
        files, raw = [], False  # on a schedule, an empty folder is no mistake
    files = [file for file in files if not Path(full_name(file)).is_relative_to(model.resolve())]
    if raw:
        files = [file for file in files if len(file.relative.parts) > 1] or files
    new: dict[str, DataFile] = {}
    stamps: dict[str, dict[str, str]] = defaultdict(dict)  # by digest
    for file in files:
        name, stamp = full_name(file), _stamp(file)
        if stamp and ledger.stamps.get(name) == stamp:
            continue
        digest, file = _digested(file, raw)
        stamps[digest] |= {name: stamp} if stamp else {}
        if digest not in ledger.names:
            new.setdefault(digest, file)

    def stamps_of(digests: Iterable[str]) -> dict[str, str]:
        return {name: stamp for digest in digests for name, stamp in stamps[digest].items()}

    # Raw files come sorted by class; their digests mix them.
    order, size = (sorted(new), RAW_FILES_AT_ONCE) if raw else (list(new), 1)
    groups = (order[start : start + size] for start in range(0, len(order), size))
    grouped = [InputFile({d: new[d] for d in group}, stamps_of(group), raw) for group in groups]
    return NewFiles(grouped, len(files) - len(new), stamps_of(stamps.keys() - new.keys()))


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


def _digested(file: DataFile, raw: bool) -> tuple[str, DataFile]:
    """A digest, and the file pinned to the bytes that went into it.

    It also covers the folders that are data: a raw file's class, or `column=value`.
    """
    folders = file.relative.parts[:-1]
    meaningful = folders[:1] if raw else [folder for folder in folders if "=" in folder]
    digest = xxhash.xxh3_128(os.fsencode("/".join(meaningful)) + b"\0")
    file = pinned(file, digest, may_grow=True)
    return digest.hexdigest(), file
