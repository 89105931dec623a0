"""The decorator of functions that numba compiles."""

import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import xxhash
from numba import njit

_IMPORT = re.compile(rb"^from (lassoflow[\w.]+) import", re.MULTILINE)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit` without the GIL. The machine code is kept on disk, if any place there is writable."""

    def compiled(function: Callable[..., Any]) -> Any:
        # numba notices a change only in a kernel's own file, though the machine code also holds
        # what that file imports. It names cached code after the function, so the name covers those.
        function.__qualname__ += f"_{_digest_of_sources(function.__module__)}"
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # numba found no folder for its cache
            return njit(nogil=True, **options)(function)

    return compiled


@cache
def _digest_of_sources(module: str) -> str:
    """A hash of a module's source, and of those of lassoflow's modules that it imports."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = (name.decode() for name in _IMPORT.findall(source))
    return xxhash.xxh32_hexdigest(source + "".join(map(_digest_of_sources, imported)).encode())
