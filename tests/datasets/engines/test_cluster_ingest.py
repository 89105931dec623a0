"""Ingest on real worker processes, against the same on threads."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import get_task_stream

from lassoflow.configs import load_config
from lassoflow.core.errors import InputError
from lassoflow.datasets.ingestion import parsing
from lassoflow.datasets.readers import limits
from lassoflow.datasets.splits import SPLITS
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from support.clusters import running_cluster
from support.stores import alternating

pytestmark = pytest.mark.slow

LINES = [f"{row % 2} {row + 1}:1 {row + 2}:{1 + row // 2000}\n" for row in range(3000)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), 1, 2) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def many_tasks(small_parts, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_BYTES", 2048)
    monkeypatch.setattr(parsing, "_CHUNKS_ON_DISK", 16)


def ingested(path, *settings, cluster=None):
    where = [f"compute.scheduler={cluster.address}"] if cluster else []
    with open_run(load_config(data=str(path), overrides=[*settings, *where])) as run:
        return ingest(run).ingested


def described(rows):
    tables = {split: pa.concat_tables(rows.batches(split)).to_pydict() for split in SPLITS}
    rejects = [file.read_text() for file in rows.rejects]
    return tables, rejects, rows.summary, rows.warnings, rows.families


def assert_alike(cluster, monkeypatch, shop, path, *settings):
    """Returns the names of the tasks that the workers ran."""
    expected = described(ingested(path, *settings))
    monkeypatch.setenv("LASSOFLOW_HOME", str(shop.path()))
    with get_task_stream(cluster.client) as stream:
        assert described(ingested(path, *settings, cluster=cluster)) == expected
    return {task["key"].partition("-")[0] for task in stream.data}


def test_workers_give_the_same_sparse_rows_and_rejects(cluster, monkeypatch, shop):
    lines = [line if row % 700 else "1 3:x\n" for row, line in enumerate(LINES, 1)]
    path, test = shop.file("".join(lines), ".svm"), shop.file("".join(LINES[:50]), ".svm")
    settings = "data.on_bad_rows=skip", "split.negative_rate=0.5", f"data.test={test}"
    tasks = assert_alike(cluster, monkeypatch, shop, path, *settings)
    assert tasks >= {"parse_stretch", "mark_span", "route_spans", "keyed_rows"}


def test_workers_give_the_same_rows_of_a_table(cluster, monkeypatch, shop):
    x = np.random.default_rng(0).normal(size=3000).tolist()
    path = shop.file({"label": alternating(3000), "x": x, "c": ["a", "b", "c"] * 1000})
    assert assert_alike(cluster, monkeypatch, shop, path) >= {"mark_span", "route_spans"}


def test_workers_parse_the_row_groups_of_large_parquet_files(cluster, monkeypatch, shop):
    weights = [1.0 if row % 700 else -1.0 for row in range(3000)]
    table = pa.table(
        {"label": alternating(3000), "w": weights, "x": range(3000), "c": [*"abc"] * 1000}
    )
    (folder := shop.path()).mkdir()
    pq.write_table(table[:2000], folder / "a.parquet", row_group_size=300)
    pq.write_table(table[2000:].drop_columns("c"), folder / "b.parquet", row_group_size=300)
    settings = "data.weight=w", "data.on_bad_rows=skip"
    in_turn = described(ingested(folder, *settings))
    monkeypatch.setattr(limits, "LARGE_SOURCE_BYTES", 0)
    monkeypatch.setattr(limits, "TASK_BYTES", 4000)
    monkeypatch.setenv("LASSOFLOW_HOME", str(shop.path()))
    assert described(ingested(folder, *settings)) == in_turn
    assert "parse_stretch" in assert_alike(cluster, monkeypatch, shop, folder, *settings)
    with pytest.raises(InputError, match=r"a\.parquet, row 1: the weight"):
        ingested(folder, "data.weight=w", cluster=cluster)


def test_workers_give_the_same_numbers_and_set_the_same_ones_aside(cluster, monkeypatch, shop):
    lines = [f"{row / 8 if row % 700 else -1}{line[1:]}" for row, line in enumerate(LINES[:1500])]
    path, settings = shop.file("".join(lines), ".svm"), ["data.family=gamma"]
    with pytest.raises(InputError, match=f"{path.name}, line 1: the label holds '-1'"):
        ingested(path, *settings, cluster=cluster)
    tasks = assert_alike(cluster, monkeypatch, shop, path, *settings, "data.on_bad_rows=skip")
    assert "sampled_amounts" in tasks


def test_the_first_bad_line_is_named(cluster, shop):
    path = shop.file("".join([*LINES[:2500], *["1 3:x\n"] * 2000]), ".svm")
    with pytest.raises(InputError) as error:
        ingested(path, cluster=cluster)
    assert str(error.value) == f"{path}, line 2501: the value in '3:x' is not a number"


def test_a_cell_that_a_worker_refuses_is_traced_to_its_line(cluster, shop):
    days = [f"2024-01-{1 + row % 28:02}" for row in range(3000)]
    days[2500] = "soon"
    path = shop.file({"label": alternating(3000), "day": days})
    with pytest.raises(InputError, match=f"{path.name}, line 2502: column 'day' holds 'soon'"):
        ingested(path, "split.time=day", cluster=cluster)
