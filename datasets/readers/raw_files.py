"""A folder for each class, with one file for each row."""

from collections.abc import Iterator

import pyarrow as pa

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.bad_rows import BadRows
from lassoflow.datasets.readers.formats import SUFFIXES
from lassoflow.datasets.readers.labels import canonical_labels
from lassoflow.datasets.readers.layout import CONTENT, LABEL, Layout
from lassoflow.datasets.readers.reader import Request
from lassoflow.datasets.readers.streams import DataFile

_FEW_FILES_PER_CLASS = 30
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation", "dev"}


def holds_raw_files(files: list[DataFile], request: Request) -> bool:
    """Whether each file is one row, rather than a part of a table."""
    parts = sum(f.suffix in SUFFIXES or f.relative.name.startswith("part-") for f in files)
    mostly_tables = 2 * parts > len(files)
    if request.config.format:
        return request.config.format == "files"
    if request.known:
        return request.known.format == "files" and not mostly_tables
    folders = {_folder(file) for file in files} - {None}
    partitioned = any("=" in str(folder) for folder in folders)
    return len(folders) > 1 and not partitioned and not mostly_tables


def _folder(file: DataFile) -> str | None:
    return file.relative.parts[0] if len(file.relative.parts) > 1 else None


class RawFilesReader:
    """Files are taken byte for byte: an archive among them is a row like any other."""

    def __init__(self, files: list[DataFile], request: Request) -> None:
        self._files = files
        self.layout = Layout(format="files", columns=(CONTENT,))
        if request.known:
            return
        folders = {folder for file in files if (folder := _folder(file))}
        if not folders:
            raise InputError(f"{files[0].name} is not inside a folder named after its class")
        if {folder.lower() for folder in folders} <= _SPLIT_NAMES:
            raise InputError(
                f"the folders {', '.join(sorted(folders))} look like splits, not classes; "
                "give the training folder as the data, and the test folder as data.test"
            )
        if request.config.format is None and len(files) < _FEW_FILES_PER_CLASS * len(folders):
            request.warn(
                "read each file as one row, labelled by its folder; "
                "if the files are parts of a table, set data.format"
            )
        self._files = [file for file in files if _folder(file)]
        if loose := [file.name for file in files if not _folder(file)]:
            request.warn(f"ignored {len(loose):,} files outside the class folders: {loose[0]}")

    def batches(self, bad_rows: BadRows) -> Iterator[pa.Table]:
        labels: list[str | None] = []
        contents: list[bytes] = []
        size = 0
        for file in self._files:
            contents.append(_content(file))
            labels.append(_folder(file))
            size += len(contents[-1])
            full = size >= limits.BATCH_BYTES or len(labels) == limits.BATCH_ROWS
            if full or file is self._files[-1]:
                classes = canonical_labels(pa.array(labels, pa.string()))
                yield pa.table({CONTENT: pa.array(contents, pa.binary()), LABEL: classes})
                labels, contents, size = [], [], 0


def _content(file: DataFile) -> bytes:
    blocks, size = [], 0
    with file.open(decompress=False) as stream:
        while max(size, file.stored_bytes) <= limits.MAX_RAW_FILE_BYTES:
            blocks.append(stream.read(limits.MIB // 4))
            size += len(blocks[-1])
            if not blocks[-1]:
                return b"".join(blocks)
    limit = limits.MAX_RAW_FILE_BYTES // limits.MIB
    raise InputError(f"{file.name} is larger than the limit of {limit} MiB for one raw file")
