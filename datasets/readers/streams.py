"""One input file as a stream of bytes, decompressed according to its content."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from lassoflow.core.errors import InputError, first_line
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


@dataclass(frozen=True)
class DataFile:
    """A file on any file system, or a member of a zip archive."""

    name: str
    """For messages: holds no credentials."""
    relative: PurePosixPath
    """The path below the folder or archive that the user named."""
    stored_bytes: int
    """The size as stored, or 0 if the file system does not tell."""
    open_stored: Callable[[], IO[bytes]]
    labels_file: "DataFile | None" = None
    """The labels that go with a `.npz` matrix."""

    @property
    def suffix(self) -> str:
        """The lower-case suffix that remains once that of compression is removed."""
        suffixes = [suffix.lower() for suffix in self.relative.suffixes]
        return next((s for s in reversed(suffixes) if s not in _COMPRESSION_SUFFIXES), "")

    @contextmanager
    def open(self, *, decompress: bool = True) -> Iterator[IO[bytes]]:
        """A stream whose `read(n)` is short only at the end, and fails with an InputError."""
        with ExitStack() as stack:
            stream = stack.enter_context(self.open_stored())
            if decompress and (decompressor := self._decompressor()):
                stream = stack.enter_context(decompressor(stream))
            yield io.BufferedReader(_GuardedStream(stream, self))

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Random access, through a temporary copy where the stored bytes do not allow it."""
        with self.open_stored() as stored:
            direct = self.stored_bytes and not isinstance(stored, zipfile.ZipExtFile)
            if direct and stored.seekable() and not self._decompressor():
                yield stored
                return
        with self.open() as stream, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy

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
        try:
            size = self._stream.readinto(buffer) or 0  # type: ignore[attr-defined]
        except Exception as error:  # each decompressor and file system has its own
            raise InputError(
                f"{self._file.name} is truncated or damaged: {first_line(error)}"
            ) from None
        self._delivered += size
        check_expansion(self._file.name, self._delivered, self._file.stored_bytes)
        return size
