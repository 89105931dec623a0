"""Work out the delimiter and quoting of a delimited file from its first lines."""

import re
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.cells import Cells, Quoting, split_cells
from lassoflow.datasets.readers.columns import folded
from lassoflow.datasets.readers.headers import MOST_TITLE_LINES, expected_names, known_widths
from lassoflow.datasets.readers.layout import Dialect
from lassoflow.datasets.readers.reader import Request
from lassoflow.datasets.readers.text import Chunk, TextFile

# In order of preference: an earlier one is less likely to occur inside a cell.
_DELIMITERS = "\t\x01;|, "
_DECLARED_DELIMITER = re.compile(rb'\A"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)
_FIT_OF_A_TABLE = 0.6


@dataclass(frozen=True)
class Sample:
    """The first rows under one dialect."""

    dialect: Dialect
    cells: Cells
    rows: np.ndarray
    """The rows that hold something."""
    width: int
    """The commonest width."""
    fit: float
    """The share of rows that have that width, not counting title lines."""


def without_declaration(chunk: Chunk) -> Chunk:
    """Blank out Excel's `sep=;` line."""
    if chunk.first_line == 1 and (declared := _DECLARED_DELIMITER.match(chunk.data)):
        return replace(chunk, data=chunk.data[declared.end() - 1 :])
    return chunk


def sniff_dialect(text: TextFile, request: Request) -> Sample:
    chunk = text.sample
    if chunk.n_lines < MOST_TITLE_LINES and not chunk.is_last:  # very long rows
        chunk = next(text.chunks(limits.MAX_ROW_BYTES // 4))
    declared = _DECLARED_DELIMITER.match(chunk.data)
    chunk = without_declaration(chunk)
    given = request.config.delimiter or (declared[1].decode() if declared else None)
    delimiters = [given] if given else [d for d in _DELIMITERS if d.encode() in chunk.data]
    samples = [_best_quoting(chunk, delimiter, request.config.quoted) for delimiter in delimiters]
    if not given:
        known = request.known.dialect if request.known else None
        samples.append(_best_quoting(chunk, known.delimiter if known else ",", None))
    return max(samples, key=lambda sample: _merit(sample, request))


def _merit(sample: Sample, request: Request) -> tuple[bool, bool, bool, float]:
    """Finding the expected names counts most, then the expected width, then an even width."""
    delimiter = sample.dialect.delimiter
    names = expected_names(request)
    top = [row for row in sample.rows[:MOST_TITLE_LINES] if sample.cells.used[row] > 1]
    if sample.width == 1 and request.known:
        top = list(sample.rows[:1])
    cells = (cell for row in top for cell in sample.cells.row(row)[:1000])
    even = sample.fit >= (0.98 if delimiter == " " else _FIT_OF_A_TABLE)
    named = (even or delimiter != " ") and any(folded(cell) in names for cell in cells)
    expected = even and sample.width in known_widths(request.known)
    is_table = even and sample.width > 1
    # Cells of a true table seldom start with a quote that does not enclose them, and a delimiter
    # that also splits the first row as it splits the rest is more than punctuation.
    tidy = 1 - float(np.mean(sample.cells.quoting >= Quoting.STRAY)) if len(sample.cells) else 1
    first_fits = len(sample.rows) > 0 and sample.cells.width[sample.rows[0]] == sample.width
    score = sample.fit * tidy * (sample.width > 1) + 0.01 * first_fits
    score -= {",": 0.005, " ": 0.5}.get(delimiter, 0.0)
    return named and even, expected, is_table, score + named


def _best_quoting(chunk: Chunk, delimiter: str, quoted: bool | None) -> Sample:
    """Quotes enclose cells, unless they are unbalanced and rows come out even without them."""
    dialect = Dialect(delimiter=delimiter, quoted=quoted is not False)
    sample = _measure(chunk, dialect)
    padded = _measure(chunk, dialect.model_copy(update={"padded": True}))
    if delimiter == " " or (padded.fit >= sample.fit and _is_padded(padded)):
        sample = padded
    irregular = int(np.sum(sample.cells.quoting >= Quoting.STRAY))
    if quoted is None and irregular:
        plain = _measure(chunk, sample.dialect.model_copy(update={"quoted": False}))
        regular = int(np.sum(sample.cells.quoting == Quoting.REGULAR))
        seldom = regular <= max(2 * irregular, len(sample.rows) / 20)
        if seldom and plain.fit >= sample.fit and plain.width == sample.width:
            return plain
    return sample


def _is_padded(sample: Sample) -> bool:
    """Whether nearly every row has a space beside a delimiter: typed, or aligned in columns."""
    delimiter = re.escape(sample.dialect.delimiter.encode())
    pattern = re.compile(b" %b|%b " % (delimiter, delimiter))
    rows = sample.rows[:200]
    bare = (re.sub(rb'"[^"]*"', b"q", sample.cells.text(row)) for row in rows)
    return sum(bool(pattern.search(text)) for text in bare) >= max(0.8 * (len(rows) - 1), 1)


def _measure(chunk: Chunk, dialect: Dialect) -> Sample:
    cells = split_cells(chunk, dialect)
    rows = np.flatnonzero(cells.used)
    if not len(rows):
        return Sample(dialect, cells, rows, 1, 0.0)
    widths = (cells.used if dialect.delimiter == " " else cells.width)[rows]
    # In a tie the wider reading wins, since title lines are narrow.
    counts = np.bincount(widths)
    width = len(counts) - 1 - int(counts[::-1].argmax())
    fits = (cells.width[rows] >= width) & (cells.used[rows] <= width)
    titles = int(fits.argmax()) if fits[: MOST_TITLE_LINES + 1].any() else 0
    titles = titles if titles < len(rows) - 1 else 0
    return Sample(dialect, cells, rows, width, float(fits[titles:].mean()))
