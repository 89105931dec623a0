"""A text file as chunks of whole lines in UTF-8, however it was encoded and its lines ended."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.reader import Request
from lassoflow.datasets.readers.streams import DataFile

NOT_TEXT = "holds bytes that are not valid in the file's encoding; set data.encoding if it is wrong"

_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
_WIDE = ("utf-16", "utf-32")
_CODE_FENCE = re.compile(rb"```\w*(\n.*\n)```\s*", re.DOTALL)  # around rows pasted from a page
_CELL_END = re.compile(rb"[,;\t\n\0]")


@dataclass(frozen=True)
class Chunk:
    """Whole lines, each ended by one line feed. Undecodable bytes stay invalid UTF-8."""

    data: bytes
    first_line: int
    n_lines: int
    is_last: bool

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8)

    def line_at(self, position: int) -> bytes:
        return self.rest_of_line(self.data.rfind(b"\n", 0, position) + 1)

    def rest_of_line(self, position: int) -> bytes:
        return self.data[position : self.data.index(b"\n", position)]


class TextFile:
    """Decodes a file. `sample` is its first lines."""

    def __init__(self, file: DataFile, request: Request) -> None:
        self.file = file
        self.name = file.name
        self._request = request
        # None until a byte outside ASCII decides it, which may be far into the file.
        self.encoding = _encoding_of_head(file.head, request.config.encoding)
        self.sample = self.first_chunk(limits.SAMPLE_BYTES)

    def first_chunk(self, size: int) -> Chunk:
        with closing(self.chunks(size)) as chunks:
            return next(chunks)

    def chunks(self, size: int | None = None) -> Generator[Chunk, None, None]:
        """At least one chunk, and exactly one that is marked as the last."""
        line, pending, line_end = 1, b"", b""
        for block, is_last in self._blocks(size or limits.BATCH_BYTES):
            line_end = line_end or _line_end(block)
            end = len(block) if is_last else block.rfind(line_end or b"\n") + 1
            if len(pending) + max(block.find(line_end or b"\n"), 0) > limits.MAX_ROW_BYTES:
                raise row_too_long(self.name, line)
            if not end and not is_last:
                pending += block
                continue
            data = self._as_utf8(b"".join((pending, memoryview(block)[:end])))
            data, pending = _plain_lines(data, line_end, is_last), block[end:]
            if line == 1 and is_last and (fenced := _CODE_FENCE.fullmatch(data)):
                data = fenced[1]
            n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield Chunk(data, line, n_lines, is_last)
            line += n_lines

    def _blocks(self, size: int) -> Iterator[tuple[bytes, bool]]:
        """Blocks in which a line end is one byte: UTF-16 and UTF-32 are converted here."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")()
        with self.file.open() as stream:
            is_last = False
            while not is_last:
                block = stream.read(size)
                is_last = len(block) < size
                try:
                    if self._is_wide:
                        block = decoder.decode(block, is_last).encode()
                except UnicodeError:
                    raise InputError(
                        f"{self.name} is truncated, or is not {self.encoding} text"
                    ) from None
                yield block, is_last

    @property
    def _is_wide(self) -> bool:
        return (self.encoding or "").startswith(_WIDE)

    def _as_utf8(self, data: bytes) -> bytes:
        if self._is_wide or data.isascii():
            return data
        if self.encoding is None:
            known = self._request.known
            self.encoding = _encoding_of(data, known.encoding if known else None)
            if self.encoding != "utf-8":
                self._request.warn(
                    f"{self.name} is not UTF-8 and was read as {self.encoding}; "
                    "set data.encoding if that is wrong"
                )
        if self.encoding == "utf-8":
            return data
        return data.decode(self.encoding, "surrogateescape").encode(errors="surrogatepass")


def row_too_long(name: str, line: int) -> InputError:
    limit = limits.MAX_ROW_BYTES // limits.MIB
    return InputError(f"{name}, line {line}: the row is longer than the limit of {limit} MiB")


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _line_end(block: bytes) -> bytes:
    """A carriage return ends lines only in files that have no line feeds to speak of."""
    start = block[:65536]
    if len(re.findall(rb"\r[^\r\n]", start)) > 2 * start.count(b"\n") and (
        b"\r" in start.partition(b"\n")[0].rstrip(b"\r")
    ):
        return b"\r"
    return b"\n" if b"\n" in block else b""


def _plain_lines(data: bytes, line_end: bytes, is_last: bool) -> bytes:
    if is_last:
        data = data.removesuffix(b"\x1a")  # the end-of-file mark of DOS tools
        if data and not data.endswith((b"\n", line_end or b"\n")):
            data += b"\n"
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
        if line_end == b"\r":
            data = data.replace(b"\r", b"\n")
    if b"\xef" in data:  # files joined end to end keep their byte order marks
        data = data.replace(b"\n" + codecs.BOM_UTF8, b"\n")
        while data.startswith(codecs.BOM_UTF8):
            data = data.removeprefix(codecs.BOM_UTF8)
    return data


def _encoding_of_head(head: bytes, configured: str | None) -> str | None:
    """The encoding that a byte order mark, `data.encoding` or zero bytes show, if any does."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if configured:
        return codecs.lookup(configured).name.removesuffix("-sig")
    return found if b"\0" in head and (found := _detected(head)).startswith(_WIDE) else None


def _encoding_of(data: bytes, trained: str | None) -> str:
    """The encoding of text that is not ASCII. `trained` is that of the model's training data."""
    text = data.decode(errors="replace")
    invalid = text.count("\ufffd") - data.count("\ufffd".encode())
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    if valid >= invalid:  # a few stray bytes spoil their rows, not the whole file
        return "utf-8"
    if trained and not trained.startswith("utf"):
        return trained
    # chardet expects prose, so numbers and repeated cells would mislead it.
    cells = dict.fromkeys(cell for cell in _CELL_END.split(data) if not cell.isascii())
    return _detected(b" ".join(cells))


def _detected(data: bytes) -> str:
    import chardet  # few files need it

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    return codecs.lookup(found["encoding"] or "utf-8").name
