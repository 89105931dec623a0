"""From what the user typed (a file, folder, glob or URL) to a list of files."""

import difflib
import glob
import os
import re
import tempfile
import weakref
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from lassoflow.configs.data import Location, paths_of
from lassoflow.core.errors import InputError, first_line
from lassoflow.core.redaction import is_web, reaching, redact
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.bad_rows import NoRows
from lassoflow.datasets.readers.streams import DataFile, check_expansion

LABELS_SUFFIX = ".labels.npy"

_CLUTTER = re.compile(r"\..*|~\$.*|__MACOSX|_temporary|_delta_log|Thumbs\.db|desktop\.ini")
_NOT_DATA = re.compile(
    r"_(SUCCESS|(common_)?metadata|started_.*|committed_.*)|.*\.(md|crc|names)"
    r"|(readme|licen[cs]e|notice|source|changelog)(\.(txt|rst))?",
    re.IGNORECASE,
)


def find_files(location: Location) -> list[DataFile]:
    """The files of each path in turn, in name order. A file that two paths hold counts once."""
    files: dict[str, DataFile] = {}
    for path in paths_of(location):
        for file in _files_at(path):
            # Names lack a URL's query, which may be all that tells two downloads apart.
            files.setdefault(path if is_web(path) else os.path.abspath(file.name), file)
    if not files:
        raise NoRows(f"{location_name(location)} holds no data files")
    return list(files.values())


def location_name(location: Location) -> str:
    """For messages: holds no credentials."""
    first, *others = paths_of(location)
    return redact(first) + (f" and {len(others):,} more" if others else "")


def _files_at(location: str) -> list[DataFile]:
    if not location:
        raise InputError("the path of the data is empty")
    files = _remote_files(location) if "://" in location else _local_files(location)
    return _with_labels(files, location)


def _with_labels(files: list[DataFile], location: str) -> list[DataFile]:
    """Attach `NAME.labels.npy` to `NAME.npz`."""
    beside = {file.name: file for file in files if file.name.endswith(LABELS_SUFFIX)}
    paired = []
    for file in files:
        if file.name.endswith(".npz"):
            name = file.name.removesuffix(".npz") + LABELS_SUFFIX
            if name not in beside:
                # The user's own spelling of a URL holds the credentials that the name lacks.
                place = location.replace(".npz", LABELS_SUFFIX) if "://" in location else name
                with suppress(InputError):
                    found = find_files(place) if place != location else []
                    beside.update((labels.name, labels) for labels in found)
            paired.append(replace(file, labels_file=beside.get(name)))
        elif file.name not in beside or len(files) == 1:
            paired.append(file)
    return paired or files


def unzipped(file: DataFile) -> list[DataFile]:
    """The members of a zip archive. Any other file, `.npz` included, stands for itself."""
    if file.magic[:4] not in (b"PK\x03\x04", b"PK\x05\x06"):
        return [file]
    stream = file.open_stored()
    try:
        archive = zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        stream.close()
        raise InputError(f"{file.name} is truncated or damaged: {first_line(error)}") from None
    weakref.finalize(archive, stream.close)
    names = archive.namelist()
    if names and all(name.endswith(".npy") for name in names):
        return [file]
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise InputError(f"{file.name} is a spreadsheet or office document; save it as CSV")
    members = {info.filename: info for info in archive.infolist() if not info.is_dir()}
    check_expansion(file.name, sum(info.file_size for info in members.values()), file.stored_bytes)
    chosen = _data_paths(list(members), _common_folder(_without_clutter(list(members), "")))
    if not chosen:
        raise NoRows(f"{file.name} holds no data files")
    return [
        DataFile(
            name := f"{file.name}/{path}",
            relative,
            members[path].compress_size,
            partial(_open_member, archive, members[path], name),
        )
        for path, relative in chosen
    ]


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> IO[bytes]:
    if member.flag_bits & 1:
        raise InputError(f"{name} is encrypted; unpack the archive first")
    with reaching(name):
        return archive.open(member)


def _local_files(location: str) -> list[DataFile]:
    path = Path(os.path.expanduser(location))
    if path.is_file():
        chosen = [(path.as_posix(), PurePosixPath(path.name))]
    elif path.is_dir():
        with reaching(location):
            chosen = _data_paths(_walk(path), path.as_posix())
    elif path.exists():
        raise InputError(f"{location} is a pipe or device; data is read twice, so save it first")
    elif glob.has_magic(location):
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
        if not matches:
            raise NoRows(f"no file matches {location}")
        with reaching(location):
            paths = list({file for match in matches for file in _walk(match)})
        chosen = _data_paths(paths, _common_folder(paths))
    else:
        raise InputError(f"{location} does not exist{_near_file(path)}")
    return [
        DataFile(name, relative, os.path.getsize(name), partial(_open, open, name, name))
        for name, relative in chosen
    ]


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> list[str]:
    """Follows links, except those that lead back to a folder above."""
    if not path.is_dir():
        return [path.as_posix()] if path.is_file() else []
    if (real := path.resolve()) in above:
        return []
    return [file for entry in path.iterdir() for file in _walk(entry, above | {real})]


def _near_file(path: Path) -> str:
    siblings = os.listdir(path.parent) if os.access(path.parent / ".", os.R_OK | os.X_OK) else []
    near = difflib.get_close_matches(path.name, siblings, n=1, cutoff=0.8)
    return f"; did you mean {path.with_name(near[0])}?" if near else ""


def _remote_files(url: str) -> list[DataFile]:
    import fsspec

    def remote(path: str, name: str, relative: PurePosixPath, info: dict) -> DataFile:
        # Some file systems read tens of megabytes ahead by default, even for the first bytes.
        opener = partial(_open, partial(system.open, block_size=limits.BATCH_BYTES), path, url)
        return DataFile(redact(name), relative, info.get("size") or 0, opener)

    with reaching(url):
        if is_web(url):
            return [_downloaded(url)]
        system, path = fsspec.core.url_to_fs(url)
        if system.isdir(path):
            found, root = system.find(path, detail=True), path
        elif glob.has_magic(path) and not system.isfile(path):
            found = system.glob(path, detail=True)
            found = {match: info for match, info in found.items() if info["type"] == "file"}
            root = _common_folder(list(found))
        else:
            return [remote(path, url, PurePosixPath(os.path.basename(path)), system.info(path))]
    return [
        remote(match, system.unstrip_protocol(match), relative, found[match])
        for match, relative in _data_paths(list(found), root)
    ]


def _downloaded(url: str) -> DataFile:
    """A web server may not send ranges, or the same bytes twice, so keep a temporary copy."""
    import fsspec
    from aiohttp import ClientTimeout

    handle, copy = tempfile.mkstemp(prefix="lassoflow-")
    os.close(handle)
    opener = partial(_open, open, copy, url)
    weakref.finalize(opener, Path(copy).unlink, missing_ok=True)
    # Give up on a silent server, but never on a long download.
    timeout = ClientTimeout(total=None, sock_connect=30, sock_read=120)
    with open(copy, "wb") as stream:
        fsspec.filesystem("http", client_kwargs={"timeout": timeout}).get_file(url, stream)
    name = redact(url)
    return DataFile(name, PurePosixPath(os.path.basename(name)), os.path.getsize(copy), opener)


def _open(opener: Any, path: str, location: str) -> IO[bytes]:
    with reaching(location):
        return opener(path, "rb")


def _common_folder(paths: list[str]) -> str:
    return os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""


def _without_clutter(paths: list[str], root: str) -> list[str]:
    return [
        path
        for path in paths
        if not any(map(_CLUTTER.fullmatch, PurePosixPath(path).relative_to(root).parts))
    ]


def _data_paths(paths: list[str], root: str) -> list[tuple[str, PurePosixPath]]:
    """Each path that may hold data, with its part below the root."""
    inside = [path for path in paths if PurePosixPath(path).is_relative_to(root)]
    pairs = [(p, PurePosixPath(p).relative_to(root)) for p in _without_clutter(inside, root)]
    return sorted(p for p in pairs if len(p[1].parts) > 1 or not _NOT_DATA.fullmatch(p[1].name))
