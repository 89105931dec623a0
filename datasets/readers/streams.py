"""One input file as a stream of bytes, decompressed according to its content."""

import bz2
import errno
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
import xxhash

from lassoflow.core.errors import InputError, first_line
from lassoflow.core.redaction import NotFound, reaching
from lassoflow.core.storage import atomic
from lassoflow.datasets.readers import limits

_DECOMPRESSORS: list[tuple[re.Pattern[bytes], Callable[[IO[bytes]], Any]]] = [
    (re.compile(rb"\x1f\x8b"), gzip.open),
    (re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"), bz2.open),
    (re.compile(rb"\xfd7zXZ\x00"), lzma.open),
    (
        re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
        lambda stream: pa.CompressedInputStream(stream, "zstd"),
    ),
]
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zip")
_PINNED_BLOCK = limits.MIB // 4  # stays in the cache while it is hashed and copied


@dataclass(frozen=True)
class DataFile:
    """A file on any file system, or a member of a zip archive."""

    name: str
    """The name for messages, without credentials."""
    relative: PurePosixPath
    """The path below the folder or archive that the user named."""
    stored_bytes: int
    """The size as stored, or 0 if the file system does not tell."""
    open_stored: Callable[[], IO[bytes]]
    labels_file: "DataFile | None" = None
    """The labels that go with a `.npz` matrix."""
    partitions: dict[str, Any] = field(default_factory=dict)
    """The columns that its path gives, as the folder `day=3` does."""
    stamp: str | None = None
    """A remote file's size and ETag or time, which change when the file does."""
    made_from: str | None = None
    """The source that it was made from, if not a plain file: `sql`, `delta` or `xlsx`."""
    table_version: int | None = None
    table_columns: tuple[str, ...] = ()
    """The columns of the Delta table that it is a part of. It may hold others, or lack some."""
    uncomputed: Callable[[], Sequence[tuple[int, int, str]]] = tuple
    """Gives the line, position and name (such as D2) of a sheet's formulas that have no value."""

    @property
    def suffix(self) -> str:
        """The lower-case suffix that remains once that of compression is removed."""
        suffixes = [suffix.lower() for suffix in self.relative.suffixes]
        return next((s for s in reversed(suffixes) if s not in _COMPRESSION_SUFFIXES), "")

    @contextmanager
    def open(self, *, decompress: bool = True) -> Iterator[IO[bytes]]:
        """A stream whose `read(n)` is short only at the end, and fails with an InputError."""
        decompressor = self._decompressor() if decompress else None
        with ExitStack() as stack:
            stream = stack.enter_context(self.open_stored())
            if decompressor:
                stream = stack.enter_context(decompressor(stream))
            yield io.BufferedReader(_GuardedStream(stream, self))

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Random access, through a temporary copy where the stored bytes do not allow it."""
        with self.open_stored() as stored:
            if self._is_direct(stored):
                yield stored
                return
        with self.open() as stream, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy

    @property
    def is_seekable(self) -> bool:
        """Whether `open_seekable` needs no copy."""
        with self.open_stored() as stored:
            return self._is_direct(stored)

    def _is_direct(self, stored: IO[bytes]) -> bool:
        return bool(self.stored_bytes and _seeks_freely(stored) and not self._decompressor())

    def copied_to(self, path: Path) -> "DataFile":
        """A copy of its bytes, which any process that sees `path` can read."""
        with self.open() as stream, atomic(path, durable=False) as draft, draft.open("wb") as copy:
            shutil.copyfileobj(stream, copy, limits.MIB)
        return DataFile(self.name, self.relative, path.stat().st_size, partial(io.FileIO, path))

    @cached_property
    def magic(self) -> bytes:
        """The first bytes as stored."""
        with self.open(decompress=False) as stream:
            return stream.read(16)

    @cached_property
    def head(self) -> bytes:
        """The first bytes, decompressed."""
        with self.open() as stream:
            return stream.read(4096)

    def _decompressor(self) -> Callable[[IO[bytes]], Any] | None:
        return next((opener for magic, opener in _DECOMPRESSORS if magic.match(self.magic)), None)


def _seeks_freely(stream: IO[bytes]) -> bool:
    """Whether seeking is cheap. A zip member seeks by decompressing again from its start."""
    return stream.seekable() and not isinstance(stream, zipfile.ZipExtFile)


@contextmanager
def decoding(name: str, problem: str = "is truncated or damaged") -> Iterator[None]:
    """Names the file in what a library raises as it decodes it; each has a dozen exceptions."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} {problem}: {first_line(error)}") from None


def check_expansion(name: str, expanded_bytes: int, stored_bytes: int) -> None:
    allowed = max(limits.EXPANSION_GRACE_BYTES, limits.MAX_EXPANSION * stored_bytes)
    if stored_bytes and expanded_bytes > allowed:
        raise InputError(
            f"{name} expands to more than {limits.MAX_EXPANSION:,} times its size, which is the "
            "limit; if that is expected, decompress it first"
        )


class _GuardedStream(io.RawIOBase):
    """Names the file when it is damaged, and stops one that expands without bound."""

    def __init__(self, stream: IO[bytes], file: DataFile) -> None:
        self._stream = stream
        self._file = file
        self._delivered = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with decoding(self._file.name):
            size = self._stream.readinto(buffer) or 0  # type: ignore[attr-defined]
        self._delivered += size
        check_expansion(self._file.name, self._delivered, self._file.stored_bytes)
        return size


def pinned(file: DataFile, digest: xxhash.xxh3_128, *, may_grow: bool = False) -> DataFile:
    """Feed a file's stored bytes to `digest`, and return a file that can give no other bytes.

    Its `labels_file`, if it has one, is fed after it and pinned too. Reading raises an InputError
    where the bytes have changed. With `may_grow`, bytes that were appended are just not read.
    """
    hashes: list[int] = []
    size = 0
    with file.open(decompress=False) as stream:
        while True:
            block = stream.read(_PINNED_BLOCK)
            if block or not hashes:
                digest.update(block)
                hashes.append(xxhash.xxh3_64_intdigest(block))
                size += len(block)
            if len(block) < _PINNED_BLOCK:
                break

    def open_stored() -> IO[bytes]:
        return io.BufferedReader(_PinnedStream(file, hashes, size, may_grow))

    labels = file.labels_file and pinned(file.labels_file, digest, may_grow=may_grow)
    return replace(file, open_stored=open_stored, labels_file=labels)


def fingerprinted(files: list[DataFile]) -> tuple[str, list[DataFile]]:
    """A hash of the files' bytes and folders (which may be data), and the `pinned` files."""
    digest, pins = xxhash.xxh3_128(), []
    for file in files:
        pins.append(pinned(file, content := xxhash.xxh3_128()))
        digest.update(os.fsencode(file.relative.parent) + b"\0" + content.digest())
        if file.partitions or file.made_from:
            digest.update(ascii([file.partitions, file.table_version]).encode())
    return digest.hexdigest(), pins


class _PinnedStream(io.RawIOBase):
    """Reads a file in whole blocks, and hands on nothing of one whose hash has changed."""

    def __init__(self, file: DataFile, hashes: list[int], size: int, may_grow: bool) -> None:
        self._hashes, self._size, self._may_grow = hashes, size, may_grow
        self._position, self._index, self._block = 0, -1, memoryview(b"")
        self._changed = (
            f"{file.name} changed while it was being read; run again once it is complete"
        )
        self._closing = ExitStack()
        try:
            self._stream = self._closing.enter_context(file.open_stored())
        except NotFound:
            raise InputError(self._changed) from None

    def close(self) -> None:
        self._closing.close()
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return _seeks_freely(self._stream)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        last = len(self._hashes) - 1
        index = min(self._position // _PINNED_BLOCK, last)
        start = index * _PINNED_BLOCK
        if index != self._index:
            if self.seekable():
                self._stream.seek(start)
            # One byte past the end shows whether the file has grown.
            wanted = _PINNED_BLOCK if index < last else self._size - start + (not self._may_grow)
            block = b""
            while len(block) < wanted and (more := self._stream.read(wanted - len(block))):
                block += more
            if xxhash.xxh3_64_intdigest(block) != self._hashes[index]:
                raise InputError(self._changed)
            self._index, self._block = index, memoryview(block)
        piece = self._block[self._position - start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def open_naming(opener: Callable[[str, str], IO[bytes]], path: str, location: str) -> IO[bytes]:
    """Open a path. A failure names `location`, without its credentials."""
    with reaching(location):
        return opener(path, "rb")
