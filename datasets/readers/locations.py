"""From what the user typed (a file, folder, glob or URL) to a list of files."""

import difflib
import glob
import os
import posixpath
import re
import weakref
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from lassoflow.configs.data import DataConfig, Location, paths_of
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import NotFound, is_absence, is_web, reaching, redact
from lassoflow.core.storage import PENDING
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.copies import Copies, Info, stamp_of
from lassoflow.datasets.readers.databases import DATABASE_URL, query_rows
from lassoflow.datasets.readers.lakes import current_files, refuse_zipped_table, table_folder
from lassoflow.datasets.readers.reader import NoRows, Request
from lassoflow.datasets.readers.streams import DataFile, check_expansion, decoding, open_naming
from lassoflow.datasets.readers.workbooks import WORKBOOK, as_sheet

LABELS_SUFFIX = ".labels.npy"

_CLUTTER = re.compile(
    r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini|.*_\$folder\$"
    r"|_(SUCCESS|temporary|delta_log|(common_|spark_)?metadata|started_.*|committed_.*)"
)
# In a folder of raw files, these may be rows like any other.
_NOT_DATA = re.compile(
    r"_success|.*\.(md|crc|names)|(readme|licen[cs]e|notice|source|changelog)(\.(txt|rst))?",
    re.IGNORECASE,
)
_NO_PARTITION = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_MODEL_FILES = {"model.json", "weights.npy"}


def files_at(
    path: str, config: DataConfig, copies: Copies, every_file: bool = False
) -> list[DataFile]:
    """The data files at one path, in name order, each `NAME.npz` with its `NAME.labels.npy`.

    With `every_file`, hidden files and files such as LICENSE count as data.
    """
    if not path:
        raise InputError("the path of the data is empty")
    if config.query and path in paths_of(config.path or path):
        return copies.of_tables((path, config.query), path, "sql", query_rows(path, config.query))
    if DATABASE_URL.match(path):
        raise InputError(f"{redact(path)} is a database: give it as data.path, and set data.query")
    with reaching(path):
        if is_web(path):
            file = copies.of_url(path)
            files = [replace(file, partitions=_partitions(file.name, file.relative))]
        elif every_file:
            return _listed(path, every_file=True)
        else:
            trained_on = map(table_folder, paths_of(config.path or path))
            version = config.version if table_folder(path) in trained_on else None
            files = _listed(path, current=partial(current_files, version=version, copies=copies))
    labels = {file.name: file for file in files if file.name.endswith(LABELS_SUFFIX)}

    def with_labels(file: DataFile) -> DataFile:
        if not (name := _labels_name(file.name)):
            return file
        # The user's own spelling of a URL holds the credentials that the name lacks.
        place = path.replace(".npz", LABELS_SUFFIX) if "://" in path else name
        if name not in labels and place != path:
            with suppress(InputError):  # a signed URL gives access to its own file alone
                labels.update((found.name, found) for found in files_at(place, config, copies))
        return replace(file, labels_file=labels.get(name))

    return [with_labels(file) for file in files if file.name not in labels] or files


def find_files(location: Location, list_path: Callable[[str], list[DataFile]]) -> list[DataFile]:
    """The files of each path in turn. A file that two paths hold counts once."""
    files: dict[str, DataFile] = {}
    for path in paths_of(location):
        try:
            found = list_path(path)
        except NotFound as error:
            raise NotFound(f"{error}{'' if '://' in path else _near_miss(path)}") from None
        for file in found:
            # Names lack a URL's query, which may be all that tells two copies apart.
            files.setdefault(path if is_web(path) else os.path.abspath(file.name), file)
    if not files:
        raise NoRows(f"{location_name(location)} holds no data files")
    return list(files.values())


def would_list(path: str, written: Path) -> bool:
    """Whether `files_at(path)` would hold the local file `written`, once that exists."""
    if "://" in path:
        path = re.sub(r"^(file|local)://", "", path.rpartition("::")[2])
    if "://" in path:
        return False
    target = Path(os.path.realpath(written))
    try:
        with reaching(path):
            names = [file.name for file in _listed(path, target)]
    except (NotFound, NoRows):
        return False
    names += [labels for name in names if (labels := _labels_name(name))]
    if target.exists():
        return any(os.path.exists(name) and target.samefile(name) for name in names)
    return str(target) in map(os.path.realpath, names)


def location_name(location: Location) -> str:
    """A short name for a path or a tuple of paths, which holds no credentials."""
    first, *others = paths_of(location)
    return redact(first) + (f" and {len(others):,} more" if others else "")


class _Disk(LocalFileSystem):
    """Local files as a shell sees them, following links. The file `planned` counts as there."""

    cachable = False

    def __init__(self, planned: Path | None = None) -> None:
        super().__init__()
        self._planned = planned

    def info(self, path: Any, **_: Any) -> Info:
        if (coming := self._planned_below(path)) is not None and not os.path.exists(path):
            return {"name": os.fspath(path), "type": "directory" if coming else "file"}
        return super().info(os.fspath(path))

    def ls(self, path: str, detail: bool = True, strict: bool = False, **_: Any) -> list[Info]:
        """A folder's entries. With `strict`, one that cannot be read is an error and not empty."""
        found = []
        with reaching(path) if strict else nullcontext():
            names = {*(os.listdir(path) if os.path.isdir(path) else ())}
        for name in names.union((self._planned_below(path) or ())[:1]):
            with suppress(OSError):  # a broken link
                found.append(self.info(posixpath.join(path, name)))
        return [info for info in found if info["type"] == "file" or _may_hold_data(info["name"])]

    def _planned_below(self, path: str) -> tuple[str, ...] | None:
        if self._planned and self._planned.is_relative_to(real := os.path.realpath(path)):
            return self._planned.relative_to(real).parts
        return None


def _may_hold_data(name: str) -> bool:
    """Whether to search a folder: not a saved model, nor a link to one of its parents."""
    folder = Path(name)
    if (folder / PENDING).exists() or all((folder / file).exists() for file in _MODEL_FILES):
        return False
    return not folder.is_symlink() or folder.resolve() not in map(Path.resolve, folder.parents)


def _listed(
    location: str,
    planned: Path | None = None,
    current: Callable[..., list[DataFile]] | None = None,
    every_file: bool = False,
) -> list[DataFile]:
    """A file, a folder's files or a glob's, on any fsspec file system. See `current_files`."""
    if is_url := "://" in location:
        (system, root), here = fsspec.core.url_to_fs(location), ""
    else:  # not parsed as a URL, since a name may hold "::"
        system, root = LocalFileSystem(), Path(os.path.expanduser(location)).as_posix()
        here = "" if os.path.isabs(root) else posixpath.join(Path.cwd().as_posix(), "")
    system = _Disk(planned) if isinstance(system, LocalFileSystem) else system
    system.invalidate_cache()  # fsspec keeps a file system, and its listings, for the process
    top = Path(root).absolute().as_posix() if here else root
    pattern = None
    try:
        found = _files_in(system, top, info := system.info(top))
    except OSError as error:
        if not (is_absence(error) and glob.has_magic(root)):
            raise
        found, info = _matching(system, pattern := glob.escape(here) + root, location), {}
    if info.get("type") == "other":
        problem = "is a pipe or device; the data is read twice, so save it to a file first"
        raise InputError(f"{redact(location)} {problem}")

    def as_file(path: str, relative: PurePosixPath) -> DataFile:
        url = location if path == top else system.unstrip_protocol(path)
        name = redact(url) if is_url else path.removeprefix(here)
        # Some file systems read tens of megabytes ahead by default, even for the first bytes.
        open_path = partial(system.open, block_size=limits.BATCH_BYTES)
        opener = partial(open_naming, open_path, path, location if is_url else name)
        size, stamp = found[path].get("size") or 0, stamp_of(found[path]) if is_url else None
        return DataFile(name, relative, size, opener, None, _partitions(path, relative), stamp)

    if info.get("type") == "file":
        return [as_file(top, PurePosixPath(posixpath.basename(top)))]
    folder = top.rstrip("/") or top if info else _common_folder([*found])
    paths = (_paths_below if every_file else _data_paths)([*found], folder)
    files = {path: as_file(path, relative) for path, relative in paths}
    if current and folder:
        return current(system, folder, pattern, [*found], files)
    return [*files.values()]


def _partitions(path: str, relative: PurePosixPath) -> dict[str, Any]:
    """The columns that folders such as `day=3` give, below or just above the named folder."""
    folders, depth = PurePosixPath(path).parts[:-1], len(relative.parts) - 1
    while depth < len(folders) and "=" in folders[-depth - 1]:
        depth += 1
    pairs = (
        map(unquote, name.partition("=")[::2])
        for name in folders[len(folders) - depth :]
        if "=" in name[1:]
    )
    return {key: None if value in _NO_PARTITION else value for key, value in pairs}


def _files_in(system: AbstractFileSystem, path: str, info: Info) -> dict[str, Info]:
    found, options = {path: info}, {"strict": True} if isinstance(system, _Disk) else {}
    if info["type"] == "directory":
        found = system.find(path, detail=True, **options)
    return {at: entry for at, entry in found.items() if entry.get("type") == "file"}


def _matching(system: AbstractFileSystem, pattern: str, location: str) -> dict[str, Info]:
    """The files that a glob matches. As in a shell, no wildcard matches a leading dot."""
    found: dict[str, Info] = {}
    matches, is_url = system.glob(pattern, detail=True), "://" in location
    if not (matches or is_url):
        raise NoRows(f"no file matches {location}")
    for path, info in matches.items():
        if path.count("/.") <= pattern.count("/."):
            found |= _files_in(system, path, info)
    return found


def _near_miss(location: str) -> str:
    path = Path(os.path.expanduser(location))
    with suppress(OSError):
        names = [Path(name).name for name in LocalFileSystem().ls(path.absolute().parent)]
        if near := set(difflib.get_close_matches(path.name, names, 1, 0.8)) - {path.name}:
            return f"; did you mean {path.with_name(near.pop())}?"
    return ""


def _labels_name(name: str) -> str | None:
    return name.removesuffix(".npz") + LABELS_SUFFIX if name.endswith(".npz") else None


def unzipped(file: DataFile, request: Request) -> list[DataFile]:
    """A zip archive's members, or a workbook's sheet. Any other file, even `.npz`, stays."""
    if file.magic[:4] not in (b"PK\x03\x04", b"PK\x05\x06"):
        return [file]
    with ExitStack() as stack, decoding(file.name):
        archive = zipfile.ZipFile(stack.enter_context(file.open_stored()))
        weakref.finalize(archive, stack.pop_all().close)
    names = archive.namelist()
    if names and all(name.endswith(".npy") for name in names):
        return [file]
    members = {info.filename: info for info in archive.infolist() if not info.is_dir()}
    check_expansion(file.name, sum(info.file_size for info in members.values()), file.stored_bytes)
    if WORKBOOK in names:
        return [as_sheet(file, archive, request)]
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise InputError(
            f"{file.name} is a spreadsheet or office document; save it as .xlsx or CSV"
        )
    refuse_zipped_table(file.name, names)
    root = _common_folder([path for path in members if not _is_clutter(path)])
    chosen = _data_paths(list(members), root)
    if not chosen:
        raise NoRows(f"{file.name} holds no data files")
    return [
        DataFile(
            name := f"{file.name}/{path}",
            relative,
            members[path].compress_size,
            partial(_open_member, archive, members[path], name),
            partitions=file.partitions | _partitions(path, relative),
        )
        for path, relative in chosen
    ]


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> IO[bytes]:
    if member.flag_bits & 1:
        raise InputError(f"{name} is encrypted; unpack the archive first")
    with reaching(name):
        return archive.open(member)


def _common_folder(paths: list[str]) -> str:
    return os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""


def _is_clutter(path: str | PurePosixPath) -> bool:
    return any(map(_CLUTTER.fullmatch, PurePosixPath(path).parts))


def _paths_below(paths: list[str], root: str) -> list[tuple[str, PurePosixPath]]:
    """In order, each path with its part below the root."""
    inside = [path for path in paths if PurePosixPath(path).is_relative_to(root)]
    return sorted((path, PurePosixPath(path).relative_to(root)) for path in inside)


def _data_paths(paths: list[str], root: str) -> list[tuple[str, PurePosixPath]]:
    """Those of `_paths_below` that may hold data."""
    return [
        (path, below)
        for path, below in _paths_below(paths, root)
        if not _is_clutter(below)
        and not (_NOT_DATA.fullmatch(below.name) and all("=" in name for name in below.parts[:-1]))
    ]
