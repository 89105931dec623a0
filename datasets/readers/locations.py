"""From what the user typed (a file, folder, glob or URL) to a list of files."""

import difflib
import glob
import os
import posixpath
import re
import tempfile
import weakref
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from lassoflow.configs.data import Location, paths_of
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import NotFound, is_absence, is_web, reaching, redact
from lassoflow.core.storage import PENDING
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.reader import NoRows
from lassoflow.datasets.readers.streams import DataFile, check_expansion, decoding

LABELS_SUFFIX = ".labels.npy"

_CLUTTER = re.compile(r"\..*|~\$.*|__MACOSX|_temporary|_delta_log|Thumbs\.db|desktop\.ini")
_NOT_DATA = re.compile(
    r"_(SUCCESS|(common_)?metadata|started_.*|committed_.*)|.*\.(md|crc|names)"
    r"|(readme|licen[cs]e|notice|source|changelog)(\.(txt|rst))?",
    re.IGNORECASE,
)
_MODEL_FILES = {"model.json", "weights.npy"}

Info = dict[str, Any]  # what fsspec tells of a path


class Downloads:
    """Temporary copies of files on the web, whose servers may not send the same bytes twice."""

    def __init__(self) -> None:
        self._files: dict[str, DataFile | InputError] = {}
        self._deletions: list[weakref.finalize] = []

    def get(self, url: str) -> DataFile:
        """Asks the server only once, whatever it answers."""
        if url not in self._files:
            try:
                with reaching(url):
                    self._files[url] = self._fetch(url)
            except InputError as error:
                self._files[url] = error
        if isinstance(found := self._files[url], InputError):
            raise found
        return found

    def close(self) -> None:
        """Delete the copies now, and not only once nothing refers to them."""
        for delete in self._deletions:
            delete()

    def _fetch(self, url: str) -> DataFile:
        from aiohttp import ClientTimeout

        # Give up on a silent server, but never on a long download.
        timeout = ClientTimeout(total=None, sock_connect=30, sock_read=120)
        web = fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True})
        with tempfile.NamedTemporaryFile(prefix="lassoflow-", delete=False) as copy:
            opener = partial(_open, open, copy.name, url)
            self._deletions.append(weakref.finalize(opener, Path(copy.name).unlink, True))
            web.get_file(url, copy.file)
            name = redact(url)
            return DataFile(name, PurePosixPath(posixpath.basename(name)), copy.tell(), opener)


def files_at(path: str, downloads: Downloads | None = None) -> list[DataFile]:
    """The data files at one path, in name order, each `NAME.npz` with its `NAME.labels.npy`."""
    if not path:
        raise InputError("the path of the data is empty")
    with reaching(path):
        files = [(downloads or Downloads()).get(path)] if is_web(path) else _listed(path)
    labels = {file.name: file for file in files if file.name.endswith(LABELS_SUFFIX)}

    def with_labels(file: DataFile) -> DataFile:
        if not (name := _labels_name(file.name)):
            return file
        # The user's own spelling of a URL holds the credentials that the name lacks.
        place = path.replace(".npz", LABELS_SUFFIX) if "://" in path else name
        if name not in labels and place != path:
            with suppress(InputError):  # a signed URL gives access to its own file alone
                labels.update((found.name, found) for found in files_at(place, downloads))
        return replace(file, labels_file=labels.get(name))

    return [with_labels(file) for file in files if file.name not in labels] or files


def find_files(
    location: Location, list_path: Callable[[str], list[DataFile]] = files_at
) -> list[DataFile]:
    """The files of each path in turn. A file that two paths hold counts once."""
    files: dict[str, DataFile] = {}
    for path in paths_of(location):
        try:
            found = list_path(path)
        except NotFound as error:
            raise NotFound(f"{error}{'' if '://' in path else _near_miss(path)}") from None
        for file in found:
            # Names lack a URL's query, which may be all that tells two downloads apart.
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
    """A short name for a path or a tuple of paths, which holds no credentials.

    Examples
    --------
    >>> location_name(("https://example.com/monday.csv?token=secret", "tuesday.csv"))
    'https://example.com/monday.csv and 1 more'
    """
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
        """Unless it is `strict`, fsspec takes a folder that cannot be read for an empty one."""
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
    """False for a model that we saved, and for a link that leads back up."""
    folder = Path(name)
    if (folder / PENDING).exists() or all((folder / file).exists() for file in _MODEL_FILES):
        return False
    return not folder.is_symlink() or folder.resolve() not in map(Path.resolve, folder.parents)


def _listed(location: str, planned: Path | None = None) -> list[DataFile]:
    """A file, a folder's files or a glob's, on any fsspec file system."""
    if is_url := "://" in location:
        (system, root), here = fsspec.core.url_to_fs(location), ""
    else:  # not parsed as a URL, since a name may hold "::"
        system, root = LocalFileSystem(), Path(os.path.expanduser(location)).as_posix()
        here = "" if os.path.isabs(root) else posixpath.join(Path.cwd().as_posix(), "")
    system = _Disk(planned) if isinstance(system, LocalFileSystem) else system
    top = Path(root).absolute().as_posix() if here else root
    try:
        found = _files_in(system, top, info := system.info(top))
    except OSError as error:
        if not (is_absence(error) and glob.has_magic(root)):
            raise
        found, info = _matching(system, glob.escape(here) + root, location), {}
    if info.get("type") == "other":
        problem = "is a pipe or device; data is read twice, so save it first"
        raise InputError(f"{redact(location)} {problem}")

    def as_file(path: str, relative: PurePosixPath) -> DataFile:
        url = location if path == top else system.unstrip_protocol(path)
        name = redact(url) if is_url else path.removeprefix(here)
        # Some file systems read tens of megabytes ahead by default, even for the first bytes.
        open_path = partial(system.open, block_size=limits.BATCH_BYTES)
        opener = partial(_open, open_path, path, location if is_url else name)
        return DataFile(name, relative, found[path].get("size") or 0, opener)

    if info.get("type") == "file":
        return [as_file(top, PurePosixPath(posixpath.basename(top)))]
    return [as_file(*at) for at in _data_paths([*found], top if info else _common_folder([*found]))]


def _files_in(system: AbstractFileSystem, path: str, info: Info) -> dict[str, Info]:
    found, options = {path: info}, {"strict": True} if isinstance(system, _Disk) else {}
    if info["type"] == "directory":
        found = system.find(path, detail=True, **options)
    return {at: own for at, own in found.items() if own.get("type") == "file"}


def _matching(system: AbstractFileSystem, pattern: str, location: str) -> dict[str, Info]:
    """As in a shell, no wildcard matches a leading dot. In a URL, none matches a folder."""
    found: dict[str, Info] = {}
    matches, is_url = system.glob(pattern, detail=True), "://" in location
    if not (matches or is_url):
        raise NoRows(f"no file matches {location}")
    for path, info in matches.items():
        if path.count("/.") <= pattern.count("/.") and (info["type"] == "file" or not is_url):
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


def _open(opener: Callable[[str, str], IO[bytes]], path: str, location: str) -> IO[bytes]:
    with reaching(location):
        return opener(path, "rb")


def unzipped(file: DataFile) -> list[DataFile]:
    """The members of a zip archive. Any other file, `.npz` included, stands for itself."""
    if file.magic[:4] not in (b"PK\x03\x04", b"PK\x05\x06"):
        return [file]
    with ExitStack() as stack, decoding(file.name):
        archive = zipfile.ZipFile(stack.enter_context(file.open_stored()))
        weakref.finalize(archive, stack.pop_all().close)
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
