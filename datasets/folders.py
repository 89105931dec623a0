"""Folders that are either complete or absent."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from lassoflow.solvers.errors import InputError

DRAFT_SUFFIX = ".partial"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def lock_for(root: Path, key: str) -> FileLock:
    return FileLock(root / f".{key}.lock")


def keyed_folder(root: Path, key: str, build: Callable[[Path], object]) -> tuple[Path, bool]:
    """`root/key`, and whether it was there already. If not, `build` fills an empty folder.

    Of two processes that ask at once, one builds and the other waits for it.
    """
    root = Path(root).absolute()
    folder, draft = root / key, root / f".{key}{DRAFT_SUFFIX}"
    with _explaining_no_room(root):
        root.mkdir(parents=True, exist_ok=True)
        with lock_for(root, key):
            if folder.is_dir():
                os.utime(folder)  # pruning goes by last use
                return folder, True
            shutil.rmtree(draft, ignore_errors=True)  # left by a process that was killed
            with filling(draft):
                build(draft)
                draft.rename(folder)
    return folder, False


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """An empty folder to write in, by its absolute path. A failure takes back what was written."""
    folder = Path(folder).absolute()
    existed = folder.exists()
    if existed and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    with _explaining_no_room(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            if existed:
                folder.mkdir(exist_ok=True)
            raise


@contextmanager
def _explaining_no_room(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise InputError(
            f"no room to write in {folder.parent} ({os.strerror(error.errno)}); free some disk "
            "space with `lassoflow cache`, or set LASSOFLOW_HOME to a larger disk"
        ) from error
