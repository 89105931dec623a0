"""Queries on real SQLite and PostgreSQL."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy

from lassoflow.core.errors import InputError
from support.pipeline import as_flags
from support.postgres import PASSWORD
from support.postgres import postgres as postgres
from support.tables import as_text_rows, labelled, rows_at

TODAY = datetime.now(UTC).date()
ROWS = labelled(["a", "12:30", None]).assign(day=[TODAY - timedelta(k % 5) for k in range(300)])
QUERY = "SELECT * FROM sales WHERE day BETWEEN {date-3} AND '{date-1}' AND c IS DISTINCT FROM ':x%'"
EXPECTED = ROWS[ROWS["day"].between(TODAY - timedelta(3), TODAY - timedelta(1))]


def filled(url):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        ROWS.to_sql("sales", connection, index=False)
    return url


def test_sqlite_by_url_or_path_in_batches_of_changing_types(tmp_path, monkeypatch):
    url = filled(f"sqlite:///{tmp_path / 'shop.db'}")
    monkeypatch.setattr("lassoflow.datasets.readers.limits.BATCH_ROWS", 2)
    for place in url, tmp_path / "shop.db":
        assert rows_at(place, f"data.query={QUERY}") == as_text_rows(EXPECTED)


def test_a_date_is_a_value_whatever_its_format_holds(tmp_path):
    url, query = (
        filled(f"sqlite:///{tmp_path / 'shop.db'}"),
        "SELECT label, {date:%Y' --} AS d FROM sales",
    )
    assert rows_at(url, f"data.query={query}")[1][0] == f"{TODAY.year}' --"


@pytest.mark.parametrize(
    ("file", "query", "cause"),
    [
        ("shop.db", None, "set data.query"),
        ("shop.db", "SELECT nothing_like_it FROM sales", "no such column: nothing_like_it"),
        ("shop.db", "SELECT * FROM sales WHERE 0", "holds no"),
        ("shop.db", "SELECT {date-3..date}", "BETWEEN"),
        ("other.db", "SELECT 1", "does not exist"),
    ],
)
def test_mistakes_are_named(tmp_path, file, query, cause):
    filled(f"sqlite:///{tmp_path / 'shop.db'}")
    with pytest.raises(InputError, match=cause):
        rows_at(f"sqlite:///{tmp_path / file}", *[f"data.query={query}"] * bool(query))
    assert not (tmp_path / "other.db").exists()


def test_postgresql_trains_and_scores_and_its_password_stays_out_of_sight(
    postgres, command, home, tmp_path
):
    url = filled(f"postgresql://lassoflow:{PASSWORD}@127.0.0.1:{postgres}/mlflow")
    assert rows_at(url, f"data.query={QUERY}") == as_text_rows(EXPECTED)
    typed = "x::numeric(6, 2) AS n, md5(c)::uuid AS u, ARRAY[x, 1] v, jsonb_build_object('k', x) m"
    query = f"data.query=SELECT label, day - day AS z, {typed} FROM sales"
    settings = as_flags([query, "search.Cs=1", "xgboost.enabled=false"])
    printed = [command("train", url, "--no-prefect", "--out", tmp_path / "model", *settings)]
    printed.append(command("predict", tmp_path / "model", url, "--set", query))
    assert len(printed[-1].out.splitlines()) == 301
    printed.append(command("inspect", url.replace("lassoflow:", "nobody:"), *settings, status=2))
    assert "authentication failed" in printed[-1].err
    assert PASSWORD not in str(printed)
    files = [file for top in (home, tmp_path) for file in top.rglob("*") if file.is_file()]
    assert not [file for file in files if PASSWORD.encode() in file.read_bytes()]
