"""Tell a file's format from its content, and open the reader for it."""

import re

from lassoflow.configs.data import Format
from lassoflow.core.errors import InputError
from lassoflow.datasets.readers.bad_rows import NoRows
from lassoflow.datasets.readers.reader import Reader, Request
from lassoflow.datasets.readers.streams import DataFile
from lassoflow.datasets.readers.text import TextFile

_BINARY_FORMATS: dict[bytes, Format] = {b"PAR1": "parquet", b"PK\x03\x04": "npz"}
_UNSUPPORTED = [
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (rb".{257}ustar", "a tar archive; unpack it first"),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive; unpack it first"),
    (rb"\x93NUMPY", "a dense NumPy array; save a SciPy sparse .npz, or CSV"),
    (rb"\x80[\x02-\x05]", "a pickle, which is never loaded; save it as Parquet or CSV"),
    (rb"ARROW1", "an Arrow (Feather) file; save it as Parquet"),
    (rb"SQLite format 3", "a SQLite database; export a table as CSV"),
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the data with `git lfs pull`"),
    (rb"(?i)(%[^\n]*\n|\s)*@relation", "an ARFF file; save it as CSV"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, not data"),
]
SUFFIXES: dict[str, Format] = {
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".npz": "npz",
    ".vw": "vw",
}

_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}\']')
_SVMLIGHT_ROW = re.compile(
    rb"(?!\s*\d+[-/.]\d+[-/.]\d)"  # a date and a time of day are not a label and a pair
    rb"\s*([^\s,;:|]+(,\d+)*(:\S+)?\s+)?(-?\d+:[^\s:,;]*|\w+:[-+.\de]+)(,\d+)?(\s|$)"
)
_PAIR = re.compile(rb"[^:]+:[^:]*")
_BARE_NUMBER = re.compile(rb"\s*[+-]?[\d.]+\s*")
# Pipe-separated tables look alike, but have bars with a space on both sides or on neither.
_VW_ROW = re.compile(rb" *([-+.\d:,e]+ +){0,3}('[^\s|]* *|[^\s|,;]*)\|")
_VW_BAR = re.compile(rb"(^| )\|[^ |]|[^ |]\| |^[^|]*( |^)\|[^|]*$|^[^|]* [^|]*\|[^|]* [^|]*$")


def open_reader(file: DataFile, request: Request) -> Reader:
    """Readers load on demand, so that reading Parquet does not wait for the compiler."""
    head = file.head
    if not head:
        raise NoRows(f"{file.name} is empty")
    given = request.config.format
    if request.known and request.known.format in ("svmlight", "vw"):
        given = request.known.format  # a few short rows may not show it
    format = _BINARY_FORMATS.get(head[:4]) or given
    if format == "parquet":
        from lassoflow.datasets.readers.parquet import ParquetReader

        return ParquetReader(file, request)
    if format == "npz":
        from lassoflow.datasets.readers.npz import NpzReader

        return NpzReader(file, request)
    for magic, what in _UNSUPPORTED:
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{file.name} is {what}")
    text = TextFile(file, request)
    start = text.sample.data[:4096]
    if len(re.findall(rb"[\x00\x02-\x08\x0e-\x19]", start)) > len(start) / 50:
        raise InputError(f"{file.name} is not text, Parquet or .npz, or it is damaged")
    return _text_reader(format or _text_format(text, request), text, request)


def _text_reader(format: Format, text: TextFile, request: Request) -> Reader:
    if format == "svmlight":
        from lassoflow.datasets.readers.svmlight import SvmlightReader

        return SvmlightReader(text, request)
    if format == "vw":
        from lassoflow.datasets.readers.vw import VwReader

        return VwReader(text, request)
    if format == "jsonl":
        from lassoflow.datasets.readers.jsonl import JsonLinesReader

        return JsonLinesReader(text, request)
    from lassoflow.datasets.readers.delimited import DelimitedReader

    return DelimitedReader(text, request)


def _text_format(text: TextFile, request: Request) -> Format:
    """By content where that is plain, so that a wrong suffix does no harm; else by suffix."""
    lines = [line[:2000].partition(b"#")[0] for line in text.sample.data.split(b"\n", 200)[:200]]
    lines = [line for line in lines if line.strip()]
    by_suffix = SUFFIXES.get(text.file.suffix)
    if request.config.delimiter and not request.known:
        return "csv"
    if _JSON_START.match(b"".join(lines[:3])) or _most(lines, _JSON_START):
        return "jsonl"
    if request.known and request.known.format == "csv" and not request.known.header:
        return "csv"
    featured = [line for line in lines if not _BARE_NUMBER.fullmatch(line)]
    has_header = by_suffix == "csv" and lines and not _is_svmlight(lines[0])
    if featured and not has_header and 2 * sum(map(_is_svmlight, featured)) >= len(featured):
        return "svmlight"
    vw_rows = sum(bool(_VW_ROW.match(line) and _VW_BAR.search(line)) for line in lines)
    if by_suffix != "csv" and 2 * vw_rows > len(lines) and _VW_ROW.match(lines[0]):
        return "vw"
    return by_suffix if by_suffix in ("svmlight", "vw", "jsonl") else "csv"


def _most(lines: list[bytes], pattern: re.Pattern[bytes]) -> bool:
    return 2 * sum(bool(pattern.match(line)) for line in lines) > len(lines)


def _is_svmlight(line: bytes) -> bool:
    tokens = line.split()[1:]
    pairs = sum(bool(_PAIR.fullmatch(token)) for token in tokens)
    return bool(_SVMLIGHT_ROW.match(line)) and 2 * pairs >= len(tokens) and b"|" not in line
