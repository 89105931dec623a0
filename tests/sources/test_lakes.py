"""Folders as real writers leave them give the rows that their own readers give."""

import json
import shutil
import sys

import deltalake
import duckdb
import fsspec
import mlflow
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.core.home import tracking_uri
from lassoflow.datasets.source import open_data
from lassoflow.flows import pipeline
from support.online import Updated
from support.pipeline import quick_config
from support.tables import as_text_rows, fit, labelled, rows_at

ROWS = labelled(["US", "FR", "a b/c=d%"], name="country").assign(id=range(300))
FIRST, LATER = ROWS[:200], ROWS[200:].assign(extra=lambda rows: rows["x"] * 2)


def delta_table(path, **options):
    """Versions 0 to 2: written, appended with a new column, and deleted from."""
    deltalake.write_deltalake(path, pa.table(FIRST), **options)
    deltalake.write_deltalake(path, pa.table(LATER), mode="append", schema_mode="merge")
    deltalake.DeltaTable(path).delete("id % 7 = 0")
    return path


def own_rows(path, version=None):
    return pa.table(deltalake.DeltaTable(path, version=version).scan()).to_pandas()


@pytest.mark.parametrize("options", [{}, {"partition_by": ["country"]}], ids=["flat", "parted"])
@pytest.mark.parametrize("spelling", ["{}", "file://{}/", "{}/*", "{}/**/*.parquet"])
def test_a_delta_table_gives_its_current_rows(tmp_path, options, spelling):
    path = delta_table(tmp_path / "table", **options)
    assert rows_at(spelling.format(path)) == as_text_rows(own_rows(path))
    assert rows_at(path, "data.version=0") == as_text_rows(FIRST)


def test_a_partition_of_a_delta_table_lacks_its_deleted_rows_too(tmp_path):
    path = delta_table(tmp_path / "table", partition_by=["country"])
    assert rows_at(path / "country=US") == as_text_rows(own_rows(path).query("country == 'US'"))


def test_a_table_with_renamed_columns_is_read_by_its_library(tmp_path):
    mapped = {"delta.columnMapping.mode": "name"}
    deltalake.write_deltalake(tmp_path, pa.table(FIRST), configuration=mapped)
    assert rows_at(tmp_path) == as_text_rows(FIRST)


def test_a_glob_over_several_tables_lacks_their_deleted_rows(tmp_path):
    tables = [delta_table(tmp_path / name) for name in ("north", "south")]
    assert len(rows_at(tmp_path / "*" / "*.parquet")) - 1 == sum(len(own_rows(t)) for t in tables)


def test_a_zipped_table_is_refused(tmp_path):
    archive = shutil.make_archive(tmp_path / "zipped", "zip", delta_table(tmp_path / "table"))
    with pytest.raises(InputError, match="holds a Delta table; unpack it"):
        rows_at(archive)


def test_columns_that_a_writer_hides_in_its_files_are_not_read(tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table(FIRST))
    deltalake.write_deltalake(tmp_path, pa.table(ROWS[200:]), mode="append")
    for file in tmp_path.glob("*.parquet"):
        table = pq.read_table(file)
        for hidden in "_change_type", f"_row-id-col-{file.stem[-20:]}":
            table = table.append_column(hidden, table["label"])
        pq.write_table(table, file)
    assert rows_at(tmp_path) == as_text_rows(ROWS)


def test_a_label_that_the_table_gained_later_is_missing_in_its_older_rows(tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table(FIRST.drop(columns="label")))
    deltalake.write_deltalake(tmp_path, pa.table(LATER), mode="append", schema_mode="merge")
    assert rows_at(tmp_path) == as_text_rows(own_rows(tmp_path))
    assert "200 rows" in fit(tmp_path).warnings


@pytest.mark.parametrize("below", ["", "country=US", "country=U*", "*/*.parquet"])
def test_a_version_whose_files_were_vacuumed_is_refused(tmp_path, below):
    for rows in ROWS[:200], ROWS[200:]:
        deltalake.write_deltalake(tmp_path, pa.table(rows), mode="append", partition_by=["country"])
    table = deltalake.DeltaTable(tmp_path)
    table.delete("country = 'US' AND id = 0")
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    with pytest.raises(InputError, match=r"version 1 .* which is gone"):
        rows_at(tmp_path / below, "data.version=1")
    french = as_text_rows(ROWS.query("country == 'FR'"))
    assert rows_at(tmp_path / "country=FR", "data.version=1") == french


def test_a_version_pins_only_the_training_table(tmp_path):
    train = delta_table(tmp_path / "env=a" / "train", partition_by=["country"])
    other = delta_table(tmp_path / "env=a" / "other")
    LATER.to_csv(plain := tmp_path / "plain.csv", index=False)
    for test, count in (other, len(own_rows(other))), (plain, 100), (train / "country=US", 67):
        with open_data(DataConfig(path=train, test=test, version=0)) as data:
            counts = [sum(map(len, data.source(split).batches())) for split in data.splits]
        assert counts == [200 - count * (train in test.parents), count]


def test_the_version_is_logged_and_keys_the_cache(tmp_path):
    path = delta_table(tmp_path / "table")
    config = quick_config(path, "xgboost.enabled=false", "registry.enabled=false")
    first, again = pipeline.train(config), pipeline.train(config)
    deltalake.DeltaTable(path).alter.set_table_description("the same files")
    later = pipeline.train(config)
    assert ["ingest" in result.run.reused for result in (first, again, later)] == [
        False,
        True,
        False,
    ]
    runs = map(mlflow.MlflowClient(tracking_uri()).get_run, (first.run_id, later.run_id))
    assert [run.data.tags["lassoflow.data_version"] for run in runs] == ["2", "3"]


def test_an_online_model_learns_only_what_a_delta_table_gains(tmp_path):
    deltalake.write_deltalake(path := tmp_path / "table", pa.table(FIRST))
    assert Updated(path, tmp_path / "model").rows == 200
    deltalake.write_deltalake(path, pa.table(ROWS[200:]), mode="append")
    assert Updated(path, tmp_path / "model").rows == 100


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    path = delta_table(tmp_path / "table")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"lassoflow\[delta\]"):
        rows_at(path)


@pytest.mark.parametrize(
    ("mark", "name"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_table_formats_are_refused_by_name(tmp_path, mark, name):
    (tmp_path / "data").mkdir()
    FIRST.to_parquet(tmp_path / "data" / "0.parquet")
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("{}")
    for path in [tmp_path, tmp_path / "data"][: 1 + (name == "Iceberg")]:
        with pytest.raises(InputError, match=name):
            rows_at(path)


def by_pandas(rows, path, _):
    rows.to_parquet(path, partition_cols=["country"], index=False)


def by_polars(rows, path, number):
    pl.from_pandas(rows).write_parquet(path / f"load={number}", partition_by="country")


def by_duckdb(format):
    def write(rows, path, _):
        options = f"FORMAT {format}, PARTITION_BY (country), APPEND"
        duckdb.sql(f"COPY (SELECT * FROM rows) TO '{path}' ({options})")

    return write


@pytest.mark.parametrize(
    ("write", "reader"),
    [
        (by_pandas, "parquet"),
        (by_polars, "parquet"),
        (by_duckdb("parquet"), "parquet"),
        (by_duckdb("csv"), "csv"),
    ],
    ids=["pandas", "polars", "duckdb-parquet", "duckdb-csv"],
)
def test_appended_folders_are_joined_by_column_name(tmp_path, write, reader):
    for number, rows in enumerate([FIRST, LATER[LATER.columns[::-1]]]):
        write(rows, tmp_path / "table", number)
    options = "union_by_name = true, hive_partitioning = true"
    theirs = duckdb.sql(f"FROM read_{reader}('{tmp_path}/table/**/*.{reader}', {options})").df()
    assert len(theirs) == 300
    assert rows_at(tmp_path / "table") == as_text_rows(theirs)


def partitioned(folder, suffix, rows=ROWS):
    for country, part in rows.query("country in ('US', 'FR')").groupby("country"):
        (own := folder / f"country={country}").mkdir(parents=True)
        part, path = part.drop(columns="country"), own / f"part-0.{suffix}"
        if suffix == "jsonl":
            part.to_json(path, orient="records", lines=True)
        else:
            getattr(part, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
        for clutter in "_SUCCESS", "_committed_123", "_spark_metadata/0", "README.md":
            (own / clutter).parent.mkdir(exist_ok=True)
            (own / clutter).write_text(json.dumps({"added": [path.name]}))
    return folder


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_a_partition_is_a_column_however_the_path_is_spelt(tmp_path, suffix):
    folder = partitioned(tmp_path / "table", suffix)
    fsspec.filesystem("memory").put(str(folder), f"/{tmp_path.name}", recursive=True)
    both, one = ROWS.query("country in ('US', 'FR')"), ROWS.query("country == 'US'")
    for top in folder, f"file://{folder}", f"memory://{tmp_path.name}":
        for below in "", "/country=*", f"/*/*.{suffix}":
            assert rows_at(f"{top}{below}") == as_text_rows(both)
        for below in "country=US", f"country=US/part-0.{suffix}", "country=U*":
            assert rows_at(f"{top}/{below}") == as_text_rows(one)
    model = fit(folder, "features.columns={id: ignore}").model
    assert any(name.startswith("country=") for name in model.feature_names)
    assert model.predict_proba(folder / "country=US") == pytest.approx(model.predict_proba(one))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_used_column_that_comes_or_goes_is_reported_with_its_files(tmp_path, suffix, caplog):
    for name, rows in (
        ("old", FIRST.drop(columns="x")),
        ("new", ROWS[200:]),
        ("older", FIRST[:50].drop(columns="x")),
    ):
        getattr(rows, f"to_{suffix}")(tmp_path / f"{name}.{suffix}", index=False)
    fitted = fit(tmp_path)
    assert (
        f"column 'x' is absent from 2 of 3 files, from {tmp_path}/old.{suffix}" in fitted.warnings
    )
    caplog.clear()
    assert len(fitted.model.predict(tmp_path)) == 350
    assert "column 'x' is absent" in caplog.text


def test_a_holder_is_still_scored_on_a_column_that_is_now_ignored(tmp_path):
    labelled(["a", "b"], 1000).to_parquet(path := tmp_path / "rows.parquet")
    settings = ["xgboost.enabled=false", "registry.name=ignoring"]
    pipeline.train(quick_config(path, *settings))
    decision = pipeline.train(
        quick_config(path, *settings, "features.columns={c: ignore}")
    ).decision
    assert ("it is worse than version 1" in decision.reason, decision.failed_gates) == (True, [])


def test_only_the_columns_in_use_are_read(tmp_path):
    path = tmp_path / "rows.parquet"
    ROWS.assign(blob="unread" * 50).to_parquet(path, compression=None)
    model = fit(path, "features.columns={blob: ignore}").model
    expected = model.predict_proba(path)
    path.write_bytes(path.read_bytes().replace(b"unreadunread", b"\xff" * 12, 1))
    assert (model.predict_proba(path) == expected).all()
    with pytest.raises(InputError, match="damaged"):
        list(model.map_batches(model.batch_predictions, path, also=["blob"]))
