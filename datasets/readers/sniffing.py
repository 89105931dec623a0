"""Works out a delimited file's delimiter and quoting from its first lines."""

import re
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.headers import (
    MOST_TITLE_LINES,
    TELLING_NAMES,
    expected_names,
    known_widths,
    named_in,
)
from lassoflow.datasets.readers.layout import Dialect
from lassoflow.datasets.readers.lines import Chunk, TextFile
from lassoflow.datasets.readers.reader import Request
from lassoflow.datasets.readers.tokenizer import Quoting, Tokenized, tokenize

# Each with a handicap, in shares of rows, for how often it is mere punctuation inside a cell.
_DELIMITERS = {"\t": 0.0, "\x01": 0.0, ";": 0.02, "|": 0.02, ",": 0.025, " ": 0.5}
_DECLARED_DELIMITER = re.compile(rb'\A"?sep=([ !#-~\t])"?[,;\t]*\n', re.IGNORECASE)
_FIT_OF_A_TABLE = 0.6
_FIT_BEYOND_DOUBT = 0.98
_MOST_LINES_OF_AN_OPEN_CELL = 50
_IRREGULAR = (Quoting.STRAY, Quoting.UNCLOSED)


@dataclass(frozen=True)
class DialectFit:
    """The rows of a chunk under one dialect."""

    dialect: Dialect
    cells: Tokenized
    rows: np.ndarray
    """The rows that hold something."""
    width: int
    """The commonest width."""
    fit: float
    """The share of rows that have that width, not counting title lines."""
    misfits: int
    """The number of rows that do not, title lines included."""

    def varied(self, **changes: bool) -> "DialectFit":
        return fit_dialect(self.cells.chunk, self.dialect.model_copy(update=changes))

    def count(self, *kinds: Quoting) -> int:
        return int(np.isin(self.cells.quoting, kinds).sum())


def fit_dialect(chunk: Chunk, dialect: Dialect) -> DialectFit:
    cells = tokenize(chunk, dialect)
    rows = np.flatnonzero(cells.used)
    if not len(rows):
        return DialectFit(dialect, cells, rows, 1, 0.0, 0)
    widths = (cells.used if dialect.delimiter == " " else cells.width)[rows]
    # In a tie the wider reading wins, since title lines are narrow.
    counts = np.bincount(widths)
    width = len(counts) - 1 - int(counts[::-1].argmax())
    fits = (cells.width[rows] >= width) & (cells.used[rows] <= width)
    titles = int(fits.argmax()) if fits[: MOST_TITLE_LINES + 1].any() else 0
    titles = titles if titles < len(rows) - 1 else 0
    return DialectFit(dialect, cells, rows, width, float(fits[titles:].mean()), int((~fits).sum()))


def without_declaration(chunk: Chunk) -> Chunk:
    """Blank out Excel's `sep=;` line."""
    if chunk.first_line == 1 and (declared := _DECLARED_DELIMITER.match(chunk.data)):
        return replace(chunk, data=chunk.data[declared.end() - 1 :])
    return chunk


def sniff_dialect(text: TextFile, request: Request) -> DialectFit:
    chunk = text.sample
    if chunk.n_lines < MOST_TITLE_LINES and not chunk.is_last:  # very long rows
        chunk = text.first_chunk(limits.MAX_ROW_BYTES // 4)
    declared = _DECLARED_DELIMITER.match(chunk.data)
    chunk = without_declaration(chunk)
    given = request.config.delimiter or (declared[1].decode() if declared else None)
    if given:
        return _fit_delimiter(given, chunk, request)
    usual = _usual_dialect(request).delimiter
    delimiters = [usual, *(d for d in _DELIMITERS if d != usual and d.encode() in chunk.data)]
    samples = (_fit_delimiter(delimiter, chunk, request) for delimiter in delimiters)
    return max(samples, key=lambda sample: _rank(sample, request))


def relies_on_quotes(sample: DialectFit) -> bool:
    """Whether quotes plainly enclose cells: they are common, or rows are uneven without them."""
    regular = sample.count(Quoting.REGULAR)
    if regular > max(2 * sample.count(*_IRREGULAR), len(sample.rows) / 20):
        return True
    if not sample.cells.quoting.any():
        return False
    plain = sample.varied(quoted=False)
    return plain.misfits > sample.misfits or plain.width != sample.width


def settle_quoting(sample: DialectFit) -> DialectFit:
    """Where standard quoting misfits, try backslash escapes, and then quotes as plain text."""
    cells, chunk = sample.cells, sample.cells.chunk
    irregular = sample.count(*_IRREGULAR)
    if irregular and b'\\"' in chunk.data:
        escaped = sample.varied(backslash_escapes=True)
        if escaped.misfits <= sample.misfits and not escaped.count(*_IRREGULAR):
            return escaped
    left_open = chunk.first_line + chunk.n_lines - cells.next_line > _MOST_LINES_OF_AN_OPEN_CELL
    if not (irregular or left_open or sample.dialect.delimiter == "\t"):
        return sample
    plain = sample.varied(quoted=False)
    if plain.misfits > sample.misfits or (len(sample.rows) and plain.width != sample.width):
        return sample
    # Text seldom holds tabs, so a quoted cell whose every line is a full row is really rows.
    swallows_rows = np.sum(plain.cells.line < cells.next_line) > len(cells)
    seldom_quoted = 2 * sample.count(Quoting.REGULAR) < len(sample.rows)
    if swallows_rows and seldom_quoted and sample.dialect.delimiter == "\t" and plain.width > 1:
        return plain
    return plain if (irregular or left_open) and not relies_on_quotes(sample) else sample


def _usual_dialect(request: Request) -> Dialect:
    return (request.known and request.known.dialect) or Dialect()


def _fit_delimiter(delimiter: str, chunk: Chunk, request: Request) -> DialectFit:
    quoted, usual = request.config.quoted, _usual_dialect(request)
    dialect = Dialect(delimiter=delimiter, quoted=quoted is not False, padded=delimiter == " ")
    sample = fit_dialect(chunk, dialect)
    if not dialect.padded and _is_padded(sample):
        sample = sample.varied(padded=True)
    if quoted is not None or b'"' not in chunk.data:
        return sample
    if delimiter == usual.delimiter and not usual.quoted and not relies_on_quotes(sample):
        return sample.varied(quoted=False)
    return settle_quoting(sample)


def _is_padded(sample: DialectFit) -> bool:
    """Whether nearly every row has a space beside a delimiter: typed, or aligned in columns."""
    delimiter = sample.dialect.delimiter.encode()
    rows = sample.rows[:200]
    bare = (re.sub(rb'"[^"]*"', b"q", sample.cells.text(row)) for row in rows)
    padded = sum(b" " + delimiter in text or delimiter + b" " in text for text in bare)
    return padded >= max(0.8 * (len(rows) - 1), 1)


def _rank(sample: DialectFit, request: Request) -> tuple[bool, bool, bool, float]:
    """Sorts dialects: by the expected names found, then the expected width, then even rows."""
    delimiter, cells = sample.dialect.delimiter, sample.cells
    if not len(sample.rows):
        return False, False, False, 0.0
    even = sample.fit >= (_FIT_BEYOND_DOUBT if delimiter == " " else _FIT_OF_A_TABLE)
    top = [row for row in sample.rows[:MOST_TITLE_LINES] if cells.width[row] > 1]
    if delimiter == " " or (sample.width == 1 and request.known):
        top = list(sample.rows[: int(even)])
    names = expected_names(request)
    if not names and request.known is None:
        names, top = TELLING_NAMES, [row for row in top if row == sample.rows[0]]
    named = any(named_in(cells.row(row), names) for row in top)
    # Any delimiter that the file lacks gives one column, which therefore proves nothing.
    expected = sample.width in known_widths(request.known) and sample.width > 1
    is_table = even and sample.width > 1
    tidy = 1 - sample.count(*_IRREGULAR) / len(cells)
    first_fits = cells.width[sample.rows[0]] == sample.width
    score = sample.fit * tidy + 0.1 * first_fits - _DELIMITERS.get(delimiter, 0.0)
    if not named and _is_prose(sample, request):
        return False, False, False, -1.0
    if sample.width == 1:
        score = float(delimiter == _usual_dialect(request).delimiter and bool(request.known))
    return named, even and expected, is_table, score


def _is_prose(sample: DialectFit, request: Request) -> bool:
    """Where bare lines of text would do, a new delimiter must be more than their punctuation."""
    if 1 not in known_widths(request.known):
        return False
    if sample.dialect.delimiter in (_usual_dialect(request).delimiter, "\t"):
        return False
    return sample.dialect.padded or sample.fit < _FIT_BEYOND_DOUBT or len(sample.rows) < 2
