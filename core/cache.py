"""The cache: folders under `<root>/<stage>/<key>`, each built once and then reused.

Beside an entry lie hidden files that start with its key: its checksums, the lock of whoever builds
or removes it, and a lease for each run that uses it.
"""

import glob
import json
import os
import re
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Self

from filelock import Timeout
from pydantic import ByteSize, Field, TypeAdapter, ValidationError

from lassoflow.core.errors import InputError, log
from lassoflow.core.room import explaining_no_room
from lassoflow.core.storage import checksums_in, discard, filling, is_locked, locked, remove

_DRAFT = ".partial"
_STAGE_KEY = re.compile("[0-9a-f]{24}")
_Days = Annotated[float, Field(ge=0, le=timedelta.max.days)]


@dataclass(frozen=True)
class Output:
    """A stage's result on disk. Its key covers everything that went into it."""

    folder: Path
    key: str


def keyed_folder(root: Path, key: str, build: Callable[[Path], object]) -> tuple[Path, bool]:
    """A cache entry, built now unless it is there already and undamaged.

    Of two processes that ask at once, one builds and the other waits for it.

    Parameters
    ----------
    root, key : the entry is the folder `root/key`. The key should cover all that goes into it.
    build : fills the empty folder that it is given.

    Returns
    -------
    The folder, and whether it was reused.

    Examples
    --------
    >>> def build(folder):
    ...     (folder / "answer.txt").write_text("42")
    >>> [keyed_folder("cache/answers", "v1", build)[1] for _ in range(2)]
    [False, True]
    """
    folder = Path(root, key).absolute()
    draft, checksums = _beside(folder, _DRAFT), _beside(folder, ".checksums")
    with explaining_no_room(folder.parent), locked(_beside(folder, ".lock")):
        if folder.is_dir():
            if _is_intact(folder, checksums):
                os.utime(folder)  # pruning goes by last use
                return folder, True
            log.warning(f"{folder} is damaged, so it is made again")
            _remove(folder)
        remove(draft)  # left by a process that was killed
        with filling(draft):
            build(draft)
            # A power cut then shows as damage, so nothing needs to be flushed to the disk.
            checksums.write_text(json.dumps(checksums_in(draft)))
            draft.rename(folder)
    return folder, False


def lease(root: Path, key: str) -> AbstractContextManager[None]:
    """While it is held, pruning spares the entry. Take it before asking for the entry."""
    return locked(_beside(root / key, f".{uuid.uuid4().hex}.lease"))


def _beside(folder: Path, suffix: str) -> Path:
    return folder.with_name(f".{folder.name}{suffix}")


def _is_intact(folder: Path, checksums: Path) -> bool:
    try:
        return json.loads(checksums.read_bytes()).items() <= checksums_in(folder).items()
    except (FileNotFoundError, ValueError):
        return False


def _remove(folder: Path) -> None:
    """Remove an entry so that half of it is never reused. The caller holds its lock."""
    discard(folder)
    remove(_beside(folder, ".checksums"))


@dataclass(frozen=True)
class CacheEntry:
    """One stage's output, as `list_cache` finds it.

    Attributes
    ----------
    stage, key, path : the stage's name, the hash of its inputs, and the folder.
    bytes, last_used : its size, and when a run last built or reused it.
    complete : false while it is being built, or if its builder was killed.
    """

    stage: str
    key: str
    path: Path
    bytes: int
    last_used: datetime
    complete: bool


def list_cache(root: Path) -> list[CacheEntry]:
    """The entries of the cache in the folder `root`, most recently used first.

    Examples
    --------
    >>> _ = keyed_folder("cache/answers", "v1", lambda folder: (folder / "a").write_text("42"))
    >>> [(entry.stage, entry.key, entry.bytes) for entry in list_cache("cache")]
    [('answers', 'v1', 2)]
    """
    entries = []
    for path in Path(root).glob("*/*"):
        if path.is_dir() and not path.is_symlink():
            with suppress(FileNotFoundError):  # renamed or pruned by another process
                entries.append(_entry(path))
    return sorted(entries, key=lambda entry: entry.last_used, reverse=True)


def _entry(path: Path) -> CacheEntry:
    complete = not (path.name.startswith(".") and path.name.endswith(_DRAFT))
    return CacheEntry(
        stage=path.parent.name,
        key=path.name if complete else path.name[1 : -len(_DRAFT)],
        path=path,
        bytes=sum(file.stat().st_size for file in path.rglob("*") if file.is_file()),
        last_used=datetime.fromtimestamp(path.stat().st_mtime, UTC),
        complete=complete,
    )


def prune_cache(
    root: Path, *, older_than: timedelta | None = None, max_bytes: int | None = None
) -> list[CacheEntry]:
    """Remove entries of the cache in the folder `root`, and return them.

    What killed runs left half built always goes. What a live run builds or uses always stays.

    Parameters
    ----------
    older_than : remove the entries that have not been used for this long.
    max_bytes : remove the least recently used entries beyond this total size.

    Examples
    --------
    >>> _ = keyed_folder("cache/answers", "v1", lambda folder: (folder / "a").write_text("42"))
    >>> [entry.key for entry in prune_cache("cache", max_bytes=0)]
    ['v1']
    """
    return _prune(list_cache(root), older_than, max_bytes)


@dataclass(frozen=True)
class CacheLimits:
    """How old and how large the cache may grow before a run prunes it unasked."""

    days: float | None
    bytes: int | None

    @classmethod
    def of_environment(cls) -> Self:
        days = _limit("LASSOFLOW_CACHE_DAYS", _Days, "7")
        return cls(days, _limit("LASSOFLOW_CACHE_SIZE", ByteSize, "10GB"))

    def enforce(self, root: Path) -> None:
        """A folder that no stage can have made is left alone, and a failure only warns."""
        try:
            ours = [entry for entry in list_cache(root) if _STAGE_KEY.fullmatch(entry.key)]
            _prune(ours, None if self.days is None else timedelta(self.days), self.bytes)
        except OSError as error:
            log.warning(f"the cache could not be pruned: {error}")


def _limit(variable: str, kind: Any, default: str) -> Any:
    text = os.environ.get(variable) or default
    try:
        return None if text.lower() == "none" else TypeAdapter(kind).validate_python(text)
    except ValidationError:
        raise InputError(
            f"{variable} takes none, or a value such as {default}, not {text!r}"
        ) from None


def _prune(
    entries: list[CacheEntry], older_than: timedelta | None, max_bytes: int | None
) -> list[CacheEntry]:
    now, total, removed = datetime.now(UTC), 0, []
    for entry in entries:
        total += entry.bytes if entry.complete else 0
        stale = older_than is not None and now - entry.last_used >= older_than
        surplus = max_bytes is not None and total > max_bytes
        if stale or surplus or not entry.complete:
            folder = entry.path.with_name(entry.key)
            if remove_unless_leased(folder, only_draft=not entry.complete):
                removed.append(entry)
    return removed


def remove_unless_leased(folder: Path, *, only_draft: bool = False) -> bool:
    """Remove a folder, or its draft, if no live run builds or uses it. Returns whether it did."""
    path = _beside(folder, _DRAFT) if only_draft else folder
    with suppress(Timeout), locked(_beside(folder, ".lock"), wait=False):
        leases = folder.parent.glob(f".{glob.escape(folder.name)}.*.lease")
        if path.exists() and not any(map(is_locked, leases)):
            (remove if only_draft else _remove)(path)
            return True
    return False
