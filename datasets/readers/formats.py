"""Tell a file's format from its content, and open the reader for it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lassoflow.configs.data import Format
from lassoflow.core.errors import InputError
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import canonical_labels
from lassoflow.datasets.readers.delimited import DelimitedReader
from lassoflow.datasets.readers.jsonl import JsonLinesReader
from lassoflow.datasets.readers.layout import CONTENT, LABEL, PATH, Layout
from lassoflow.datasets.readers.lines import TextFile
from lassoflow.datasets.readers.npz import NpzReader
from lassoflow.datasets.readers.parquet import ParquetReader
from lassoflow.datasets.readers.reader import BadRows, NoRows, Reader, Request, Wanted
from lassoflow.datasets.readers.streams import DataFile
from lassoflow.datasets.readers.svmlight import SvmlightReader
from lassoflow.datasets.readers.vw import VwReader
from lassoflow.datasets.readers.workbooks import AS_CSV

_READERS: dict[Format, Callable[[Any, Request], Reader]] = {
    "csv": DelimitedReader,
    "jsonl": JsonLinesReader,
    "npz": NpzReader,
    "parquet": ParquetReader,
    "svmlight": SvmlightReader,
    "vw": VwReader,
}
_BINARY_FORMATS: dict[bytes, Format] = {b"PAR1": "parquet", b"PK\x03\x04": "npz"}
_UNSUPPORTED = [
    (rb"\xd0\xcf\x11\xe0", "an old Excel workbook; save it as .xlsx or CSV"),
    (rb".{257}ustar", "a tar archive; unpack it first"),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive; unpack it first"),
    (rb"\x93NUMPY", "a dense NumPy array; save a SciPy sparse .npz, or CSV"),
    (rb"\x80[\x02-\x05]", "a pickle, which is never loaded; save it as Parquet or CSV"),
    (rb"ARROW1", "an Arrow (Feather) file; save it as Parquet"),
    (rb"SQLite format 3", "a SQLite database; set data.query to a SELECT"),
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the data with `git lfs pull`"),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, not data"),
]
_UNSUPPORTED_TEXT = [
    (rb"(?i)(%[^\n]*+\n|\s)*+@relation", "an ARFF file; save it as CSV"),
    (rb"(?i)%%MatrixMarket", "a Matrix Market file, which has no labels; save it as a SciPy .npz"),
    (rb"__label__[^\s,;]+[ \t]", "in fastText's format; save it as CSV, with a label and a text"),
]
SUFFIXES: dict[str, Format] = {
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".npz": "npz",
    ".xlsx": "csv",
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
_VW_BAR = re.compile(
    rb"(^| )\|[^ |]|[^ |]\| |^[^|]*( |^)\|[^|]*$|^[^|]* [^|]*\|[^|]* [^|]*$"
    rb"|\|( +([a-zA-Z_][^\s:|]*)?:[-+.\de]+)+ +\|"
)
_FEW_FILES_PER_CLASS = 30
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation", "dev"}


def open_reader(file: DataFile, request: Request) -> Reader:
    """The reader for the format that the settings give, or else that the content shows."""
    head = file.head
    if not head:
        raise NoRows(f"{file.name} is empty")
    if file.made_from:  # then it is not what the settings describe
        settings = {"format": None, **(AS_CSV if file.made_from == "xlsx" else {})}
        request = replace(request, config=request.config.model_copy(update=settings))
    given = request.config.format
    if request.known and request.known.format in ("svmlight", "vw"):
        given = request.known.format  # a few short rows may not show it
    format = _BINARY_FORMATS.get(head[:4]) or given
    if format and format in _BINARY_FORMATS.values():
        return _READERS[format](file, request)
    for magic, what in _UNSUPPORTED:
        if re.match(magic, head, re.DOTALL):
            raise InputError(f"{file.name} is {what}")
    text = TextFile(file, request)
    for pattern, what in _UNSUPPORTED_TEXT if format is None else []:
        if re.match(pattern, text.sample.data):
            raise InputError(f"{file.name} is {what}")
    start = text.sample.data[:4096]
    if len(re.findall(rb"[\x00\x02-\x08\x0e-\x19]", start)) > len(start) / 50:
        raise InputError(f"{file.name} is not text, Parquet or .npz, or it is damaged")
    return _READERS.get(format or _text_format(text, request), DelimitedReader)(text, request)


def _text_format(text: TextFile, request: Request) -> Format:
    """The format that the content clearly shows, or else the one that the suffix names."""
    lines = [line[:2000].partition(b"#")[0] for line in text.sample.data.split(b"\n", 200)[:200]]
    lines = [line for line in lines if line.strip()]
    by_suffix = SUFFIXES.get(text.file.suffix)
    if request.config.delimiter and not request.known:
        return "csv"
    json_rows = sum(bool(_JSON_START.match(line)) for line in lines)
    if _JSON_START.match(b"".join(lines[:3])) or 2 * json_rows > len(lines):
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


def _is_svmlight(line: bytes) -> bool:
    tokens = line.split()[1:]
    pairs = sum(bool(_PAIR.fullmatch(token)) for token in tokens)
    return bool(_SVMLIGHT_ROW.match(line)) and 2 * pairs >= len(tokens) and b"|" not in line


def holds_raw_files(files: list[DataFile], request: Request) -> bool:
    """Whether each file is one row, rather than a part of a table."""
    parts = sum(f.suffix in SUFFIXES or f.relative.name.startswith("part-") for f in files)
    if any(file.made_from for file in files):
        return False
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
    """Reads each file, even an archive, as one row of bytes, labelled by its folder."""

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
        is_few = len(files) < _FEW_FILES_PER_CLASS * len(folders)
        if request.config.format is None and is_few and all(map(_looks_like_rows, files)):
            raise InputError(
                f"{files[0].name} and the files beside it may be parts of a table, or each one row "
                "labelled by its folder; set data.format to their format (csv, say), or to files"
            )
        self._files = [file for file in files if _folder(file)]
        if loose := [file.name for file in files if not _folder(file)]:
            request.warn(f"ignored {len(loose):,} files outside the class folders: {loose[0]}")

    def batches(self, bad_rows: BadRows, wanted: Wanted = None) -> Iterator[pa.Table]:
        files, contents, size = [], [], 0
        for file in self._files:
            files.append(file)
            contents.append(_content(file))
            size += len(contents[-1])
            full = size >= limits.BATCH_BYTES or len(files) == limits.BATCH_ROWS
            if full or file is self._files[-1]:
                classes = canonical_labels(pa.array(map(_folder, files), pa.string()))
                batch = {CONTENT: pa.array(contents, pa.binary()), LABEL: classes}
                if PATH in (wanted or ()):  # a name on disk need not be UTF-8
                    batch[PATH] = [f.name.encode(errors="backslashreplace").decode() for f in files]
                yield pa.table(batch)
                files, contents, size = [], [], 0


def _looks_like_rows(file: DataFile) -> bool:
    """Whether it starts as Parquet does, or with several lines that are built alike."""
    with file.open(decompress=False) as stream:
        head = stream.read(4096)
    lines = head.splitlines()[:-1]
    counts = [{line.count(mark) for line in lines} for mark in (b",", b";", b"\t", b"|")]
    return head.startswith(b"PAR1") or (
        len(lines) > 2
        and (
            any(len(seen) == 1 and 0 not in seen for seen in counts)
            or all(_is_svmlight(line) or _JSON_START.match(line) for line in lines)
        )
    )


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
