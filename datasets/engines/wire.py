"""Arrays as they travel between processes: aligned on arrival, and without rows of zeros."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

CACHE_LINE = 64
_MALLOC_ALIGNMENT = 16
_WORTH_THINNING_BYTES = 1 << 16
_SAMPLED_ROWS = 251


def encode(value: Any, alignment: int = _MALLOC_ALIGNMENT) -> list[np.ndarray]:
    """Frames for Dask to move. Arrays arrive writable, at a multiple of `alignment`."""
    buffers: list[Any] = []
    stream = io.BytesIO()
    pickler = _Pickler(stream, protocol=5, buffer_callback=buffers.append)
    pickler.alignment = alignment
    pickler.dump(value)
    return [np.frombuffer(buffer, np.uint8) for buffer in [stream.getbuffer(), *buffers]]


def decode(frames: Sequence[np.ndarray]) -> Any:
    return pickle.loads(frames[0].data, buffers=frames[1:])


class _Pickler(cloudpickle.Pickler):
    alignment: int

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.size:
            return super().reducer_override(value)
        content = np.ascontiguousarray(value)
        rows = _rows_in_use(content)
        content = content if rows is None else content.take(rows, axis=0)
        buffer = pickle.PickleBuffer(content.reshape(-1).view(np.uint8).data)
        return _rebuild, (value.shape, value.dtype.str, rows, buffer, self.alignment)


def _rows_in_use(array: np.ndarray) -> np.ndarray | None:
    """The rows that are not all zero, if a sample says that the rest are worth leaving out."""
    if array.nbytes < _WORTH_THINNING_BYTES or len(array) >= 2**32:
        return None
    rows = array.reshape(len(array), -1)
    row_bytes = rows[0].nbytes
    # As integers, so that −0.0 and NaN are kept.
    bits = rows.view(np.uint64 if row_bytes % 8 == 0 else f"u{array.itemsize}")
    share = bits[:: max(1, len(bits) // _SAMPLED_ROWS)].any(axis=1).mean()
    if share * (row_bytes + 4) > row_bytes / 3:
        return None
    return np.flatnonzero(bits.any(axis=1)).astype(np.uint32)


def _rebuild(
    shape: tuple, dtype: str, rows: np.ndarray | None, buffer: Any, alignment: int
) -> np.ndarray:
    content = np.frombuffer(buffer, dtype)
    if rows is None and content.flags.writeable and content.ctypes.data % alignment == 0:
        return content.reshape(shape)
    size = int(np.prod(shape)) * content.itemsize
    padded = (np.empty if rows is None else np.zeros)(size + alignment, np.uint8)
    array = padded[-padded.ctypes.data % alignment :][:size].view(dtype).reshape(shape)
    if rows is None:
        array[...] = content.reshape(shape)
    else:
        array[rows] = content.reshape(len(rows), *shape[1:])
    return array
