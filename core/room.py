"""Recognises a full disk, whichever library met it, and says what to do about it."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lassoflow.core.errors import InputError, first_line

ADVICE = (
    "free some disk space, as with `lassoflow cache --clear`, or set LASSOFLOW_HOME and TMPDIR to "
    "a larger disk"
)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NEXT_TO_NO_BYTES = 10**7


def lack_of_room(error: BaseException | None) -> str | None:
    """The system's message, if a full disk or a quota caused this error."""
    while error is not None:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            return str(error)
        # MLflow and Arrow pass on only the words. An InputError may quote them from the data.
        text = "" if isinstance(error, InputError) else str(error)
        for number in _NO_ROOM:
            if getattr(error, "errno", None) == number or os.strerror(number) in text:
                return os.strerror(number)
        error = error.__cause__ or error.__context__
    return None


def complaint(error: BaseException) -> str:
    """A library's error in one line, with advice if the disk is full."""
    if cause := lack_of_room(error):
        return f"no room to write ({cause}); {ADVICE}"
    return first_line(getattr(error.__cause__, "orig", None) or error)  # SQLAlchemy wraps the cause


def note_if_full(folder: Path) -> str:
    """Advice to append to a message if the folder's disk is full, or else an empty string."""
    is_full = folder.exists() and shutil.disk_usage(folder).free < _NEXT_TO_NO_BYTES
    return f"; there is no room to write in {folder}: {ADVICE}" if is_full else ""


@contextmanager
def explaining_no_room(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        cause = os.strerror(error.errno)
        raise InputError(f"no room to write in {folder.parent} ({cause}); {ADVICE}") from error
