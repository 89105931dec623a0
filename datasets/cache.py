"""List and prune the stage outputs under `<root>/<stage>/<key>`."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import Timeout

from lassoflow.datasets.folders import DRAFT_SUFFIX, lock_for


@dataclass(frozen=True)
class CacheEntry:
    """One stage output. It is not `complete` while being built, or if its builder was killed."""

    stage: str
    key: str
    path: Path
    bytes: int
    last_used: datetime
    complete: bool


def list_cache(root: Path) -> list[CacheEntry]:
    """The entries, most recently used first."""
    entries = []
    for path in Path(root).glob("*/*"):
        if path.is_dir() and not path.is_symlink():
            with suppress(FileNotFoundError):  # renamed or pruned by another process
                entries.append(_entry(path))
    return sorted(entries, key=lambda entry: entry.last_used, reverse=True)


def _entry(path: Path) -> CacheEntry:
    complete = not (path.name.startswith(".") and path.name.endswith(DRAFT_SUFFIX))
    return CacheEntry(
        stage=path.parent.name,
        key=path.name if complete else path.name[1 : -len(DRAFT_SUFFIX)],
        path=path,
        bytes=sum(file.stat().st_size for file in path.rglob("*") if file.is_file()),
        last_used=datetime.fromtimestamp(path.stat().st_mtime, UTC),
        complete=complete,
    )


def prune_cache(
    root: Path, *, older_than: timedelta | None = None, max_bytes: int | None = None
) -> list[CacheEntry]:
    """Remove and return the entries unused for `older_than`, and the oldest past `max_bytes`.

    Abandoned drafts always go; what is being built always stays.
    """
    now, total, removed = datetime.now(UTC), 0, []
    for entry in list_cache(root):
        total += entry.bytes if entry.complete else 0
        stale = older_than is not None and now - entry.last_used >= older_than
        surplus = max_bytes is not None and total > max_bytes
        if (stale or surplus or not entry.complete) and _remove(entry):
            removed.append(entry)
    return removed


def _remove(entry: CacheEntry) -> bool:
    draft = entry.path.with_name(f".{entry.key}{DRAFT_SUFFIX}")
    try:
        with lock_for(entry.path.parent, entry.key).acquire(timeout=0):
            if entry.complete:  # renamed first, so that half an entry is never reused
                shutil.rmtree(draft, ignore_errors=True)
                entry.path.rename(draft)
            shutil.rmtree(draft)
    except (Timeout, FileNotFoundError):
        return False
    return True
