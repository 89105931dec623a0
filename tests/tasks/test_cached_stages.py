"""What stages keep in the cache survives pruning, damage and a changing input."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from lassoflow.core.cache import list_cache, prune_cache
from lassoflow.core.errors import InputError
from lassoflow.core.home import cache_root
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training.procedure import build, choose, refine, search
from lassoflow.training.runner import Checkpoint
from support.pipeline import additive_table, as_csv, quick_config
from support.trained import selection_of


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("LASSOFLOW_HOME", str(tmp_path / "home"))
    return quick_config(as_csv(additive_table(600), tmp_path), label="bought")


def test_pruning_spares_what_a_run_uses_until_it_ends(config):
    with open_run(config) as run:
        data = build(run, ingest(run))
        assert prune_cache(cache_root(), max_bytes=1) == []
        searched = search(run, data)
        assert prune_cache(cache_root(), max_bytes=1) == []
        assert refine(run, data, searched, choose(run, data, searched)).model().nnz
    assert len(prune_cache(cache_root(), max_bytes=1)) == 4
    assert not [path for path in cache_root().rglob("*") if path.is_file()]


def test_a_run_prunes_what_is_old_or_too_much_but_nothing_in_use(config, monkeypatch):
    def ingested(seed):
        with open_run(config.model_copy(update={"seed": seed})) as run:
            return ingest(run).folder

    def cached():
        return {entry.path for entry in list_cache(cache_root())}

    (users := cache_root() / "notes" / "mine").mkdir(parents=True)
    old, recent = ingested(1), ingested(2)
    for folder, days in (users, 400), (old, 8), (recent, 6):
        os.utime(folder, (time.time() - days * 86_400,) * 2)
    monkeypatch.setenv("LASSOFLOW_CACHE_DAYS", "none")
    assert {ingested(3), old} < cached()
    monkeypatch.delenv("LASSOFLOW_CACHE_DAYS")
    assert {ingested(3), recent, users} == cached()
    monkeypatch.setenv("LASSOFLOW_CACHE_SIZE", "1")
    with open_run(config) as running:
        assert {ingest(running).folder, ingested(4), users} == cached()
    monkeypatch.setenv("LASSOFLOW_CACHE_SIZE", "lots")
    with pytest.raises(InputError, match="LASSOFLOW_CACHE_SIZE takes none, or a value such as"):
        ingested(4)


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[::-1]])
@pytest.mark.parametrize(
    "file",
    [
        "ingest/*/train*.arrow",
        "build/*/train-00000.csr",
        "search/*/path.npz",
        "refine/*/*.npy",
    ],
)
def test_a_damaged_entry_is_made_again(config, file, damage, caplog):
    expected = selection_of(config).model().weights
    (path,) = cache_root().glob(file)
    path.write_bytes(damage(path.read_bytes()))
    np.testing.assert_array_equal(selection_of(config).model().weights, expected)
    assert f"{path.parent} is damaged, so it is made again" in caplog.text


def test_a_damaged_checkpoint_is_never_resumed(tmp_path):
    checkpoint, weights = Checkpoint(tmp_path, 0), np.arange(20.0)
    checkpoint.save_if_due(lambda: {"weights": weights})
    content = (file := tmp_path / "state.npz").read_bytes()
    assert checkpoint.load()["weights"].tolist() == weights.tolist()
    at = content.index(weights.tobytes()) + 50
    for damaged in b"", content[:-9], content[:at] + b"\x01" + content[at + 1 :]:
        file.write_bytes(damaged)
        assert checkpoint.load() is None


def test_an_input_that_changes_under_ingest_fails_and_caches_nothing(config):
    content = (file := Path(config.data.path)).read_bytes()
    with open_run(config) as run:
        run.data.fingerprint()
        file.write_bytes(b"".join(content.splitlines(True)[:300]))
        with pytest.raises(InputError, match="changed while it was being read"):
            ingest(run)
    assert list_cache(cache_root()) == []
    file.write_bytes(content)
    with open_run(config) as run:
        assert build(run, ingest(run)).store.summary["rows"] == 600
