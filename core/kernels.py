"""The decorator of functions that numba compiles."""

import re
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.event import Event, Listener, register

_IMPORT = re.compile(rb"^from (lassoflow[\w.]+) import", re.MULTILINE)
_COMPILING, _COMPILER_LOCK = "numba:compile", "numba:compiler_lock"


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit` without the GIL. The machine code is kept on disk, if any place there is writable."""

    def compiled(function: Callable[..., Any]) -> Any:
        # numba notices a change only in a kernel's own file, though the machine code also holds
        # what that file imports. It names cached code after the function, so the name covers those.
        function.__qualname__ += f"_{_digest_of_sources(function.__module__)}"
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # numba found no folder for its cache
            return numba.njit(nogil=True, **options)(function)

    return compiled


@cache
def _digest_of_sources(module: str) -> str:
    """A hash of a module's source, those of our modules that it imports, and numba's version.

    Under an old name, a new numba would list an old one's files until it had replaced them.
    """
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = [_digest_of_sources(name.decode()) for name in _IMPORT.findall(source)]
    return xxhash.xxh32_hexdigest(source + "".join([numba.__version__, *imported]).encode())


class _SavingInTurn(Listener, threading.local):
    """Lets one process at a time add to a folder of cached kernels.

    numba gives a kernel's new signature the first free file number, without a lock. Two processes
    could take the same one, and leave one's code under the other's signature for good. It saves
    between the end of compiling and the release of its own lock, so ours is held for just that.
    """

    def __init__(self) -> None:
        self._held = ExitStack()

    def on_start(self, event: Event) -> None:
        pass

    def on_end(self, event: Event) -> None:
        self._held.close()
        if event.kind == _COMPILING and (folder := _cache_folder(event.data["dispatcher"])):
            from filelock import FileLock  # most processes compile nothing

            # The file may be another user's, or on a file system without locks.
            with suppress(OSError, NotImplementedError):
                self._held.enter_context(FileLock(Path(folder, "kernels.lock")))


def _cache_folder(compiled: Any) -> str | None:
    """None for a function that is not cached, or is not ours."""
    is_ours = str(compiled.py_func.__module__).startswith("lassoflow.")
    return compiled.stats.cache_path if is_ours else None


_saving = _SavingInTurn()
register(_COMPILING, _saving)
register(_COMPILER_LOCK, _saving)
