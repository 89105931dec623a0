"""Split delimited text into rows of cells.

Arrow's CSV reader cannot give a bad row's line, and lets one stray quote swallow the rows after
it, so the tokenizer is our own.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lassoflow.core.kernels import kernel
from lassoflow.datasets.readers.layout import Dialect
from lassoflow.datasets.readers.lines import Chunk
from lassoflow.datasets.strings import NEWLINE, SPACE, TAB, byte_at

_QUOTE, _BACKSLASH = map(ord, '"\\')


class Quoting(IntEnum):
    """The most irregular use of quotes in a row."""

    NONE = 0
    REGULAR = 1
    STRAY = 2  # a cell starts with a quote that closes before the cell ends: taken as text
    UNCLOSED = 3


_LINE, _START, _FIRST_CELL, _USED, _QUOTING = range(5)


@dataclass(frozen=True)
class Tokenized:
    """The rows of a chunk. Blank lines are not rows."""

    chunk: Chunk
    content: np.ndarray
    offsets: np.ndarray
    """Cell `i` is `content[offsets[i]:offsets[i + 1]]`."""
    first_cell: np.ndarray
    width: np.ndarray
    used: np.ndarray
    """The width without the empty cells that end the row."""
    quoting: np.ndarray
    line: np.ndarray
    start: np.ndarray
    """Where each row starts in the chunk, and lastly where the unread rest does."""
    next_line: int

    def __len__(self) -> int:
        return len(self.width)

    def row(self, row: int) -> list[str]:
        first = self.first_cell[row]
        own = self.offsets[first : first + self.width[row] + 1]
        content, bounds = self.content[own[0] : own[-1]], own - own[0]
        if (data := content.tobytes()).isascii() and len(own) > 1:  # one split beats many slices
            return np.insert(content, bounds[1:-1], 0xFF).tobytes().decode("latin-1").split("\xff")
        return [data[start:end].decode(errors="replace") for start, end in pairwise(bounds)]

    def text(self, row: int) -> bytes:
        return self.chunk.data[self.start[row] : self.start[row + 1]].rstrip(b"\n")

    def holds(self, marks: Iterable[str]) -> bool:
        """Whether any cell may hold one of these characters."""
        content = self.content[: self.offsets[-1]].tobytes()
        return any(all(byte in content for byte in mark.encode()) for mark in marks)

    def grid(self, rows: np.ndarray, width: int) -> pa.ListArray:
        """The first `width` columns of these rows as one array, with a list for each column."""
        content, offsets = self._transposed(rows, range(width))
        bounds = pa.py_buffer(np.append(np.int32(0), offsets[:, 1:]))
        cells = pa.StringArray.from_buffers(width * len(rows), bounds, pa.py_buffer(content))
        return pa.ListArray.from_arrays(np.arange(width + 1) * len(rows), cells)

    def columns(self, rows: np.ndarray, positions: Sequence[int]) -> list[pa.Array]:
        """These rows' cells at those positions as string columns, null where empty."""
        content, offsets = self._transposed(rows, positions)
        present = np.packbits(offsets[:, 1:] > offsets[:, :-1], axis=1, bitorder="little")
        data, own = pa.py_buffer(content), offsets - offsets[:, :1]
        spans = zip(offsets[:, 0].tolist(), own[:, -1].tolist(), strict=True)
        return [
            pa.StringArray.from_buffers(
                len(rows), pa.py_buffer(bounds), data.slice(*span), pa.py_buffer(bits)
            )
            for bounds, span, bits in zip(own, spans, present, strict=True)
        ]

    def _transposed(
        self, rows: np.ndarray, positions: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        content = np.empty(self.offsets[-1], np.uint8)
        offsets, wanted = (
            np.empty((len(positions), len(rows) + 1), np.int32),
            np.array(positions, int),
        )
        _transpose(self.content, self.offsets, self.first_cell[rows], wanted, content, offsets)
        return content, offsets


def tokenize(chunk: Chunk, dialect: Dialect) -> Tokenized:
    """Stops before a row whose quoted cell may close in the next chunk."""
    content = np.empty(len(chunk.data), np.uint8)
    offsets = np.empty(len(chunk.data) + 1, np.int32)
    rows = np.empty((chunk.n_lines + 1, 5), np.int64)
    settings = (ord(dialect.delimiter), dialect.quoted, dialect.backslash_escapes, dialect.padded)
    rows = rows[: _split(chunk.array, *settings, chunk.is_last, content, offsets, rows) + 1]
    return Tokenized(
        chunk,
        content,
        offsets[: rows[-1, _FIRST_CELL] + 1],
        first_cell=rows[:-1, _FIRST_CELL],
        width=np.diff(rows[:, _FIRST_CELL]),
        used=rows[:-1, _USED],
        quoting=rows[:-1, _QUOTING],
        line=rows[:-1, _LINE] + chunk.first_line,
        start=rows[:, _START],
        next_line=int(rows[-1, _LINE]) + chunk.first_line,
    )


@kernel()
def _split(
    text: np.ndarray,
    delimiter: int,
    quoted: bool,
    escapes: bool,
    padded: bool,
    is_last: bool,
    content: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Returns the number of rows; the entry after them tells where reading stopped."""
    position = n_rows = n_cells = size = line = offsets[0] = np.int64(0)
    while True:
        row = rows[n_rows]
        row[_LINE], row[_START], row[_FIRST_CELL] = line, position, n_cells
        if position == len(text):
            return int(n_rows)
        first = _skip_padding(text, position, delimiter)
        if byte_at(text, first) == NEWLINE:
            position, line = first + 1, line + 1
            continue
        row[_USED] = row[_QUOTING] = 0
        while True:
            position = _skip_padding(text, position, delimiter) if padded else position
            cell_start, quoting = size, Quoting.NONE
            if quoted and byte_at(text, position) == _QUOTE:
                quoting, after, end, breaks = _copy_quoted(
                    text, position, delimiter, escapes, content, size
                )
                if after == len(text) and not is_last:
                    return int(n_rows)
                if quoting == Quoting.REGULAR:
                    position, size, line = after, end, line + breaks
                row[_QUOTING] = max(row[_QUOTING], quoting.value)
            if quoting != Quoting.REGULAR:
                byte = byte_at(text, position)
                while byte != delimiter and byte != NEWLINE:
                    content[np.uint64(size)] = byte
                    size, position = size + 1, position + 1
                    byte = byte_at(text, position)
                while padded and size > cell_start and content[size - 1] in (SPACE, TAB):
                    size -= 1
            n_cells += 1
            offsets[np.uint64(n_cells)] = size
            if size > cell_start or quoting == Quoting.REGULAR:
                row[_USED] = n_cells - row[_FIRST_CELL]
            position += 1
            if byte_at(text, position - 1) == NEWLINE:
                break
        n_rows, line = n_rows + 1, line + 1


@kernel(forceinline=True)
def _skip_padding(text: np.ndarray, position: int, delimiter: int) -> int:
    while byte_at(text, position) == SPACE or byte_at(text, position) == TAB != delimiter:
        position += 1
    return position


@kernel(forceinline=True)
def _copy_quoted(
    text: np.ndarray, position: int, delimiter: int, escapes: bool, content: np.ndarray, size: int
) -> tuple[Quoting, int, int, int]:
    """Returns the kind of quoting, the cell's end in text and in content, and its line breaks."""
    breaks = 0
    position += 1
    while position < len(text):
        byte = byte_at(text, position)
        if escapes and byte == _BACKSLASH and byte_at(text, position + 1) in (_QUOTE, _BACKSLASH):
            position += 1
            byte = byte_at(text, position)
        elif byte == _QUOTE:
            after = position + 1
            while byte_at(text, after) == SPACE != delimiter:
                after += 1
            if byte_at(text, after) == delimiter or byte_at(text, after) == NEWLINE:
                return Quoting.REGULAR, after, size, breaks
            if byte_at(text, position + 1) != _QUOTE:
                return (Quoting.UNCLOSED if breaks else Quoting.STRAY), after, size, breaks
            position += 1
        breaks += int(byte == NEWLINE)
        content[np.uint64(size)] = byte
        size, position = size + 1, position + 1
    return Quoting.UNCLOSED, position, size, breaks


@kernel()
def _transpose(
    content: np.ndarray,
    offsets: np.ndarray,
    first_cells: np.ndarray,
    positions: np.ndarray,
    by_column: np.ndarray,
    column_offsets: np.ndarray,
) -> None:
    size = 0
    for column in range(len(column_offsets)):
        column_offsets[column, 0] = size
        for row in range(len(first_cells)):
            cell = np.uint64(first_cells[row] + positions[column])
            position, end = np.int64(offsets[cell]), offsets[cell + np.uint64(1)]
            while position < end:
                by_column[np.uint64(size)] = content[np.uint64(position)]
                size, position = size + 1, position + 1
            column_offsets[column, row + 1] = size
