"""From what the user typed (a file, folder, glob or URL) to a list of files."""

import difflib
import fnmatch
import glob
import os
import posixpath
import re
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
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
Pattern = tuple[str, ...]  # the parts of a glob that are still to be matched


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
        files = [(downloads or Downloads()).get(path)] if is_web(path) else _Listing(path).files()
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
            names = [file.name for file in _Listing(path, planned=target).files()]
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


class _Listing:
    """Lists a file, folder or glob on any fsspec file system, as if the file `planned` existed.

    It is built on `ls` and `info`, because fsspec's `find` and `glob` do not follow links, and
    take a folder that cannot be read for an empty one.
    """

    def __init__(self, location: str, planned: Path | None = None) -> None:
        self._location, self._planned, self._is_url = location, planned, "://" in location
        if self._is_url:
            self._system, self._path = fsspec.core.url_to_fs(location)
        else:  # not parsed as a URL, since a name may hold "::"
            self._system = LocalFileSystem()
            self._path = Path(os.path.expanduser(location)).as_posix()
        self._on_disk = isinstance(self._system, LocalFileSystem)

    def files(self) -> list[DataFile]:
        root, info = self._path, self._info(self._path)
        if info and info["type"] == "file":
            return [self._file(root, PurePosixPath(posixpath.basename(root)), info)]
        if info and info["type"] != "directory":
            what = "is a pipe or device; data is read twice, so save it first"
            raise InputError(f"{redact(self._location)} {what}")
        if not (info or glob.has_magic(root)):
            raise FileNotFoundError
        start = root
        while not info and glob.has_magic(start):
            start = posixpath.dirname(start)
        pattern = PurePosixPath(root).relative_to(start).parts
        matches = dict(self._walk("" if start == "." else start, pattern))
        if not (matches or self._is_url):
            raise NoRows(f"no file matches {self._location}")
        found = [path for path in matches if matches[path]["type"] == "file"]
        chosen = _data_paths(found, root if info else _common_folder(found))
        return [self._file(path, relative, matches[path]) for path, relative in chosen]

    def _walk(
        self, folder: str, pattern: Pattern, above: frozenset = frozenset()
    ) -> Iterator[tuple[str, Info]]:
        """Each match of the pattern in a folder. A folder that matches gives all that it holds."""
        visit = os.path.realpath(folder) if self._on_disk else folder, pattern
        if visit in above:  # a link that leads back up
            return
        try:
            entries = self._entries(folder)
        except PermissionError:
            if self._on_disk and pattern and above:  # as a shell's glob passes over lost+found
                return
            raise
        names = {name for name, _ in entries}
        if above and (names >= _MODEL_FILES or PENDING in names):  # our own output
            return
        if not pattern:
            yield folder, {"type": "directory"}
        # In a URL, a glob's last part matches files only.
        takes_folders = not self._is_url or pattern[-1:] in ((), ("**",))
        for name, listed in entries:
            path = posixpath.join(folder, name)
            for rest in _after_matching(name, pattern):
                info = self._info(path) if listed.get("islink") else listed
                if info and info["type"] == "directory" and (rest or takes_folders):
                    yield from self._walk(path, rest, above | {visit})
                elif info and not rest:
                    yield path, info

    def _entries(self, folder: str) -> list[tuple[str, Info]]:
        itself = self._full(folder)
        listed = self._ask(partial(self._system.ls, detail=True), folder) or []
        paths = [(info["name"].rstrip("/"), info) for info in listed]
        # Object stores list a folder's own placeholder inside it.
        entries = [(posixpath.basename(at), info) for at, info in paths if at != itself]
        if coming := self._planned_below(folder):
            entries.append((coming[0], {"type": "directory" if coming[1:] else "file"}))
        return entries

    def _info(self, path: str) -> Info | None:
        if (coming := self._planned_below(path)) is not None:
            return {"type": "directory" if coming else "file"}
        return self._ask(self._system.info, path)

    def _planned_below(self, path: str) -> tuple[str, ...] | None:
        if self._planned and self._planned.is_relative_to(real := os.path.realpath(path)):
            return self._planned.relative_to(real).parts
        return None

    def _ask(self, method: Callable[..., Any], path: str) -> Any:
        try:
            return method(self._full(path))
        except OSError as error:
            if is_absence(error):
                return None
            raise

    def _full(self, path: str) -> str:
        return path if self._is_url else Path(path).absolute().as_posix()

    def _file(self, path: str, relative: PurePosixPath, info: Info) -> DataFile:
        name = path
        if self._is_url:
            url = self._location if path == self._path else self._system.unstrip_protocol(path)
            name = redact(url)
        # Some file systems read tens of megabytes ahead by default, even for the first bytes.
        open_path = partial(self._system.open, block_size=limits.BATCH_BYTES)
        opener = partial(
            _open, open_path, self._full(path), self._location if self._is_url else name
        )
        return DataFile(name, relative, info.get("size") or 0, opener)


def _after_matching(name: str, pattern: Pattern) -> list[Pattern]:
    """What is left of the pattern, for each way in which its start matches a name."""
    if not pattern:
        return [()]
    first, rest = pattern[0], pattern[1:]
    visible = first.startswith(".") or not name.startswith(".")
    if first == "**":
        return _after_matching(name, rest) + ([pattern] if visible and rest else [])
    return [rest] if visible and fnmatch.fnmatch(name, first) else []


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
