import numpy as np
import pytest
import scipy.sparse as sp

from lassoflow.datasets.engines.wire import decode, encode


def mostly_zero(shape, dtype):
    array = np.zeros(shape, dtype)
    array[5::97] = 1
    if array.dtype.kind == "f":
        array[1], array[2] = -0.0, np.nan
    return array


ARRAYS = {
    "dense": np.arange(50_000, dtype=np.float32).reshape(-1, 4),
    "strided": np.arange(50_000).reshape(-1, 4).T[::2],
    "scalar": np.array(2.5),
    "empty": np.empty((0, 3)),
    "zero": np.zeros((20_000, 2)),
    "wide rows": mostly_zero((20_000, 16), np.float32),
    "narrow rows": mostly_zero((20_000, 1), np.float32),
    "cube": mostly_zero((2000, 3, 5), np.float64),
    "flags": mostly_zero(100_000, bool),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_an_array_arrives_bit_for_bit_and_aligned(array):
    arrived = decode([frame.copy() for frame in encode(array, 64)])
    assert (arrived.shape, arrived.dtype) == (array.shape, array.dtype)
    assert arrived.tobytes() == array.tobytes()
    assert not array.size or (arrived.ctypes.data % 64 == 0 and arrived.flags.writeable)


def test_rows_of_zeros_are_not_sent():
    array = ARRAYS["wide rows"]
    assert sum(frame.nbytes for frame in encode(array)) < array.nbytes / 50


def test_other_values_arrive_too():
    matrix, names, double = decode(encode((sp.eye(3).tocsr(), np.array(["a"]), lambda x: 2 * x)))
    assert (matrix.toarray().tolist(), names.tolist(), double(2)) == (np.eye(3).tolist(), ["a"], 4)
