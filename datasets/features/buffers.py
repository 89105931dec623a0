"""Arrow strings as the flat arrays that kernels read, and back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.solvers.rows.csr import frozen

_SMALL_TYPES = (pa.string(), pa.binary())


def string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The int64 offsets and the bytes of a string or binary array that has no nulls."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return frozen(np.zeros(1, np.int64)), frozen(np.empty(0, np.uint8))
    width = 4 if strings.type in _SMALL_TYPES else 8
    offsets = np.frombuffer(offsets, f"i{width}", len(strings) + 1, width * strings.offset)
    return (
        frozen(offsets, np.int64),
        frozen(np.frombuffer(data or b"", np.uint8)),
    )


def strings_from(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def joined(*pieces: str | pa.Array) -> pa.Array:
    """Row by row, the concatenation of constants and string arrays."""
    text = pa.large_string()
    typed = [pa.scalar(p, text) if isinstance(p, str) else p.cast(text) for p in (*pieces, "")]
    return pc.binary_join_element_wise(*typed)
