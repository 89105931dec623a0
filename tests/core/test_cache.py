import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from lassoflow.core.cache import keyed_folder, list_cache, prune_cache


def add(root, key, size=10, days_old=0):
    folder, reused = keyed_folder(root / "build", key, lambda f: (f / "x").write_bytes(bytes(size)))
    if days_old:
        os.utime(folder, (time.time() - days_old * 86_400,) * 2)
    return reused


def keys(entries):
    return [entry.key for entry in entries]


def test_two_callers_build_once(tmp_path):
    together = threading.Barrier(2)

    def ask(_):
        together.wait()
        return add(tmp_path, "k")

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(ask, range(2))) == [False, True]


def test_a_failed_build_leaves_nothing(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        keyed_folder(tmp_path / "build", "k", interrupted)
    assert list_cache(tmp_path) == []
    assert not add(tmp_path, "k")


def test_a_killed_builds_draft_is_not_reused(tmp_path):
    for key in "kz":
        (tmp_path / "build" / f".{key}.partial" / "half").mkdir(parents=True)
    assert not add(tmp_path, "k")
    assert os.listdir(tmp_path / "build" / "k") == ["x"]
    assert keys(prune_cache(tmp_path)) == ["z"]


def test_an_entry_without_its_checksums_is_built_again(tmp_path):
    add(tmp_path, "k")
    (tmp_path / "build" / ".k.checksums").unlink()
    assert not add(tmp_path, "k")


def test_pruning_by_age_and_size_goes_by_last_use(tmp_path):
    for key, days_old in {"a": 9, "b": 5, "c": 3, "d": 1}.items():
        add(tmp_path, key, days_old=days_old)
    assert add(tmp_path, "a")
    assert [(e.stage, e.key, e.bytes) for e in list_cache(tmp_path)] == [
        ("build", key, 10) for key in "adcb"
    ]
    assert keys(prune_cache(tmp_path, older_than=timedelta(days=4))) == ["b"]
    assert keys(prune_cache(tmp_path, max_bytes=25)) == ["c"]
    assert keys(list_cache(tmp_path)) == ["a", "d"]


def test_pruning_spares_a_build_in_progress(tmp_path):
    def build(_):
        assert [entry.complete for entry in list_cache(tmp_path)] == [False]
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(prune_cache, tmp_path, older_than=timedelta(0)).result() == []

    assert keyed_folder(tmp_path / "build", "k", build)[0].is_dir()
