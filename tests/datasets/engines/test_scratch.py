import numpy as np
import psutil
import pytest

from lassoflow.core.errors import InputError
from lassoflow.datasets.engines.scratch import Scratch


def test_arrays_go_to_disk_past_the_budget_and_give_their_room_back(tmp_path):
    scratch = Scratch(tmp_path, 1000)
    first, second = scratch(200, np.int32)[:5], scratch(100, np.float32)[:5]
    assert (scratch.heap_left, scratch.disk_used) == (200, 400)
    assert (first.dtype, second.dtype) == (np.int32, np.float32)
    assert not list(tmp_path.iterdir())
    del first, second
    assert (scratch.heap_left, scratch.disk_used) == (1000, 0)


def test_thousands_of_arrays_share_few_files_and_never_overlap(tmp_path):
    scratch, process = Scratch(tmp_path, 0), psutil.Process()
    before = process.num_fds()
    arrays = [scratch(k % 50 + 200, [np.uint8, np.float64][k % 2]) for k in range(3000)]
    for k, array in enumerate(arrays):
        array.fill(k % 256)
    assert process.num_fds() - before < 100
    assert all((array == k % 256).all() and array.flags.aligned for k, array in enumerate(arrays))
    assert scratch.disk_used < 1.3 * sum(array.nbytes for array in arrays)
    del arrays, array
    assert process.num_fds() <= before


def test_an_empty_array_needs_no_file(tmp_path):
    assert Scratch(tmp_path / "unused", 0)(0, np.float32).shape == (0,)
    assert not (tmp_path / "unused").exists()


def test_a_folder_that_takes_no_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file/scratch: no room for 8,000 bytes"):
        Scratch(tmp_path / "file" / "scratch", 0)(1000, np.float64)
