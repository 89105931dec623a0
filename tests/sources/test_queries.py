"""A query only reads, and may hold a date anywhere."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest
import sqlalchemy

from lassoflow.configs.data import DataConfig
from lassoflow.core.errors import InputError
from lassoflow.datasets.source import open_data
from support.postgres import PASSWORD
from support.postgres import postgres as postgres

TABLE = "CREATE TABLE t_20260307 AS SELECT 1 AS label, 2 AS x"


def values(url, query):
    with open_data(DataConfig(path=str(url), query=query), day=date(2026, 3, 8)) as data:
        return [str(cell) for batch in data.source().batches() for cell in batch["x"].to_pylist()]


@pytest.fixture
def shop(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection:
        connection.execute(TABLE)
    return path


@pytest.mark.parametrize("url", ["{}", "sqlite:///{}?timeout=3", "sqlite:///file:{}?uri=true"])
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("DROP TABLE t_20260307", "only read"),
        ("/* select */ VACUUM INTO 'copy.db'", "only read"),
        ("SELECT 1; DROP TABLE t_20260307", "one statement"),
        ("WITH a AS (SELECT 1) DELETE FROM t_20260307 RETURNING *", "readonly database"),
    ],
)
def test_sqlite_is_never_changed(shop, url, query, cause):
    before = shop.read_bytes()
    with pytest.raises(InputError, match=cause):
        values(url.format(shop), query)
    assert shop.read_bytes() == before
    assert values(url.format(shop), "SELECT * FROM t_20260307;") == ["2"]


@pytest.mark.parametrize(
    "url", ["{}", "sqlite+pysqlite:///{}?timeout=3", "sqlite:///file:{}?uri=true&mode=rwc"]
)
def test_a_missing_sqlite_file_is_not_created(tmp_path, url):
    with pytest.raises(InputError, match=r"does not exist|unable to open"):
        values(url.format(tmp_path / "absent.db"), "SELECT 1")
    assert not (tmp_path / "absent.db").exists()


def test_the_name_of_an_sqlite_file_is_not_taken_for_a_url(shop):
    assert values(shop.rename(shop.with_name("a #1?%20.db")), "SELECT * FROM t_20260307") == ["2"]


def test_a_repeated_column_name_is_refused_as_in_a_file(shop):
    with pytest.raises(InputError, match="has two columns named 'x'; rename one"):
        values(shop, "SELECT *, x + 1 AS x FROM t_20260307")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("'{date} 00:00'", "2026-03-08 00:00"),
        ("'it''s; {date-1}%' || {date:%d}", "it's; 2026-03-07%08"),
        ("/* it's */ {date} -- it's {date}\n", "2026-03-08"),
        ("(SELECT x FROM t_{date-1:%Y%m%d})", "2"),
        ('(SELECT x FROM "t_{date-1:%Y%m%d}")', "2"),
    ],
)
def test_a_date_may_be_part_of_a_string_or_a_name(shop, expression, value):
    assert values(shop, f"SELECT 1 AS label, {expression} AS x") == [value]


def test_postgresql_takes_typed_dates_and_is_never_changed(postgres):
    url = f"postgresql://lassoflow:{PASSWORD}@127.0.0.1:{postgres}/mlflow"
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql(f"{TABLE}; CREATE SEQUENCE ids")
    for expression, value in [
        ("TIMESTAMP '{date}'", "2026-03-08 00:00:00"),
        ("TIMESTAMP '{date-1} 06:30'", "2026-03-07 06:30:00"),
        ("{date}::date - 1", "2026-03-07"),
        (r"E'\'' || $$';%$$ || {date}", "'';%2026-03-08"),
    ]:
        assert values(url, f"SELECT 1 AS label, {expression} AS x") == [value]
    # No rollback undoes `nextval`.
    for query in "SELECT 1 AS label, nextval('ids') AS x", "SELECT 1; COMMIT; DROP SEQUENCE ids":
        with pytest.raises(InputError, match=r"read-only transaction|one statement"):
            values(url, query)
    assert values(url, "SELECT 1 AS label, is_called AS x FROM ids") == ["False"]
