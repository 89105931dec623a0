"""How everything is written to disk: locks, atomic replacement, checksums and manifests."""

import errno
import hashlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import xxhash
from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict

from lassoflow.core.errors import InputError, check_version
from lassoflow.core.memory import noted_map
from lassoflow.core.room import explaining_no_room

# In a folder that `replace_entries` is changing: the whole of the new version.
PENDING = ".lassoflow-pending"
_DRAFT_LOCKS = ".lassoflow-" + "[0-9a-f]" * 32 + ".lock"
_OWN_CHECKSUM = "manifest_checksum"

Content: TypeAlias = bytes | memoryview | pa.Buffer
T = TypeVar("T")


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock between processes, whose file exists only while it is held.

    Unless told to `wait`, it raises `filelock.Timeout` if another has it. The system frees the
    lock of a process that is killed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with ExitStack() as stack:
            opened = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
            stack.callback(os.close, opened)
            stack.enter_context(FileLock(path, blocking=wait, thread_local=False))
            # The last holder may have deleted the file while we waited for it.
            if _is_at(path, opened):
                stack.callback(remove, path)
                yield
                return


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def is_locked(path: Path) -> bool:
    """Whether a live process holds this lock. A dead one's file is removed."""
    with suppress(Timeout), locked(path, wait=False):
        return False
    return True


def remove(path: Path) -> None:
    """Delete a file or folder, as far as it exists and may be deleted."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """An unused, hidden path, which is deleted afterwards. So are those of killed processes."""
    for lock in folder.glob(_DRAFT_LOCKS):
        with suppress(OSError), locked(lock, wait=False):
            remove(lock.with_suffix(".partial"))
    draft = folder / f".lassoflow-{uuid.uuid4().hex}.partial"
    with locked(draft.with_suffix(".lock")), ExitStack() as stack:
        stack.callback(remove, draft)
        yield draft


@contextmanager
def atomic(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """A path at which to make a file or folder, which then becomes `target` in one rename.

    Without `durable` it is neither flushed to the disk nor cleared up after a kill, which suits
    the many files of a folder that is itself a draft.
    """
    with ExitStack() as stack:
        if durable:
            draft = stack.enter_context(draft_in(target.parent))
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.callback(remove, draft := target.with_name(f".{uuid.uuid4().hex}"))
        yield draft
        if durable:
            _flush(*draft.rglob("*"), draft)
        draft.replace(target)
        if durable:
            _flush(target.parent)


def _flush(*paths: Path) -> None:
    """Without it, a power cut could keep a rename and lose the files."""
    for path in paths if os.name == "posix" else []:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network file systems cannot flush a folder
                raise
        finally:
            os.close(descriptor)


def discard(path: Path) -> None:
    """Delete a folder so that nobody, even after a kill, finds a part of it."""
    with draft_in(path.parent) as draft, suppress(FileNotFoundError):
        path.rename(draft)


def writing_to(folder: Path) -> AbstractContextManager[None]:
    """The lock that `replace_entries` needs."""
    return locked(folder / ".lassoflow.lock")


def replace_entries(folder: Path, entries: Sequence[str], write: Callable[[Path], Any]) -> None:
    """Replace some entries of a folder, all or none, by what `write` puts in an empty one.

    The folder may hold other files, so it cannot be renamed. The new version appears whole as
    `PENDING`, where `read_entries` finds it until it has been copied into place.
    """

    def install() -> None:
        for name in entries:
            remove(folder / name)
            if (source := folder / PENDING / name).exists():
                with atomic(folder / name) as draft:
                    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, draft)
        discard(folder / PENDING)

    if (folder / PENDING).exists():  # the last writer was killed
        install()
    with atomic(folder / PENDING) as draft:
        draft.mkdir()
        write(draft)
    install()


def read_entries(folder: Path, manifest: str, read: Callable[[Path], T]) -> T:
    """`read` one version of what `replace_entries` writes. It needs no lock, or right to write."""

    def version() -> tuple[Path, int, int]:
        for place in folder / PENDING, folder:
            with suppress(OSError):
                status = (place / manifest).stat()
                return place, status.st_ino, status.st_ctime_ns
        return folder, 0, 0

    while True:
        before = version()
        try:
            result = read(before[0])
            if version() == before:
                return result
        except InputError:
            if version() == before:
                raise


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """An empty folder to write in, by its absolute path. A failure takes back what was written."""
    folder = Path(folder).absolute()
    existed = folder.exists()
    if existed and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    with explaining_no_room(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield folder
        except BaseException:
            remove(folder)
            if existed:
                folder.mkdir(exist_ok=True)
            raise


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged; restore it, or delete {path.parent} and make it again"
    )


def write_checked(path: Path, *chunks: Content, durable: bool = False) -> str:
    """Replace the file in one step, which spares whoever has it mapped. Returns its checksum."""
    digest = xxhash.xxh3_64()
    with atomic(path, durable=durable) as draft, draft.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest()


def mapped(path: Path) -> pa.Buffer:
    """A read-only map that holds no file descriptor, so that thousands can be open."""
    try:
        with pa.memory_map(str(path)) as file:
            return noted_map(file.read_buffer())
    except FileNotFoundError:
        raise damaged(path) from None


def read_checked(path: Path, checksum: str) -> pa.Buffer:
    content = mapped(path)
    if xxhash.xxh3_64_hexdigest(content) != checksum:
        raise damaged(path)
    return content


def checksums_in(folder: Path) -> dict[str, str]:
    """The checksum of every file below a folder, by its relative path."""
    found = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, xxhash.xxh3_64)
        found[path.relative_to(folder).as_posix()] = digest.hexdigest()
    return found


class Value(BaseModel):
    """A part of a manifest. Users' pickles hold these too, and may predate some of their fields."""

    model_config = ConfigDict(frozen=True)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        for name, field in type(self).model_fields.items():
            state["__dict__"].setdefault(name, field.get_default(call_default_factory=True))
        super().__setstate__(state)


class Manifest(BaseModel):
    """The JSON file that describes a stored folder: its format version, values and checksums.

    It is written last, so a folder that has one is complete. It also holds a checksum of its own
    values, except where release 0.1.0 wrote it.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    FILE: ClassVar[str]
    VERSION: ClassVar[int] = 3
    INDENT: ClassVar[int | None] = None

    checksums: dict[str, str] = {}

    def write(self, folder: Path, files: Mapping[str, Content] | None = None) -> None:
        """Write `files` by name, and then the manifest, which gains their checksums."""
        values = {"format_version": self.VERSION, **self.model_dump(mode="json")}
        for name, content in (files or {}).items():
            values["checksums"][name] = write_checked(Path(folder, name), content)
        values[_OWN_CHECKSUM] = _checksum_of(values)
        text = json.dumps(values, indent=self.INDENT, separators=(",", ":"))
        write_checked(Path(folder, self.FILE), text.encode())

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = Path(folder, cls.FILE)
        try:
            values = json.loads(path.read_bytes())
            check_version(str(path), values["format_version"], cls.VERSION)
            if _OWN_CHECKSUM in values and values.pop(_OWN_CHECKSUM) != _checksum_of(values):
                raise damaged(path)
            del values["format_version"]
            return cls.model_validate(values)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError):
            raise damaged(path) from None

    def check(self, folder: Path) -> None:
        """Raise unless every file that the manifest lists matches its checksum."""
        for name in self.checksums:
            self.file(folder, name)

    def file(self, folder: Path, name: str) -> pa.Buffer:
        """A file that the manifest lists, checked against its checksum."""
        return read_checked(Path(folder, name), self.checksums.get(name, ""))


def _checksum_of(values: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> memoryview:
    """The content of a `.npz` file that holds no pickle."""
    np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getbuffer()


def unpack_arrays(content: Content) -> dict[str, np.ndarray]:
    with np.load(pa.BufferReader(content), allow_pickle=False) as arrays:
        return dict(arrays)
