"""A query gives the model's result or NULL, whatever the types and names of the table's columns."""

import json
import logging
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from lassoflow.cli.models import export
from lassoflow.core.errors import InputError
from lassoflow.datasets.features.rules import Rule
from lassoflow.models import export_model
from lassoflow.models.export import formats, postgres_server
from lassoflow.models.export.formats import standalone_source
from lassoflow.models.export.sql_check import check_query
from lassoflow.models.folder import save_model
from lassoflow.models.standalone.sql_syntax import identifier
from support.awkward import DENSE
from support.postgres import PROGRAMS
from support.rules import checks_for, with_rules
from support.trained import linear_model_of

ENGINES = ["sqlite", "duckdb", "postgres"]
TYPED_ENGINES = ENGINES[1:]
TIMES = [f"2024-0{month}-1{hour % 9}T{hour}:00:00" for month in (1, 2) for hour in range(10, 24)]
CATEGORIES = {
    "slot": ["18:00", "9:30", "07:15:30.50"],
    "answer": ["yes", "no", "maybe"],
    "flag": ["yes", "no"],
    "price": ["1.50", "2.25", "7", "25e-1"],
    "version": ["1.1", "1.10", "2.0"],
    "account": ["1234567890123456789", "16777217", "12"],
    "day": ["2024-01-02", "2024-01-03"],
    "us_day": ["01/02/2024", "01/03/2024"],
    "stamp": ["2024-01-02T10:00", "2024-01-02T11:30"],
    "key": ["550E8400E29B41D4A716446655440000", "550E8400E29B41D4A716446655440001"],
    "word": ["ab", "a\nb", "ᾄ", "90 minutes"],
}
NUMBERS = {"dose": ["0.1", "0.3", "0.7", "0.9", "2", "5"], "on": ["0", "1"]}
DATES = {
    "zones": [time + zone for time in TIMES for zone in ("+01:00", "+02:00")],
    "zone": [time + "+01:00" for time in TIMES],
    "naive": TIMES,
}
VALUES = CATEGORIES | NUMBERS | DATES
ROW = {name: values[0] for name, values in VALUES.items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With a weight for every value, so that no misreading goes unseen."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("sql") / "rows.csv"
    columns = {name: rng.choice(own, 600) for name, own in (VALUES | {"label": [0, 1]}).items()}
    pd.DataFrame(columns).to_csv(path, index=False)
    kinds = dict.fromkeys(CATEGORIES, "categorical") | dict.fromkeys(NUMBERS, "numeric")
    kinds |= {name: {"kind": "date", "parts": ["day", "hour"]} for name in DATES}
    settings = f"features.columns={json.dumps(kinds)}", "search.l1_ratio=0.001", *DENSE
    found = linear_model_of(path, *settings)
    assert {*found.description["columns"]} == {*VALUES}
    return replace(found, weights=rng.normal(0, 0.3, found.weights.shape))


@pytest.fixture(scope="module")
def server():
    if not PROGRAMS:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server.postgres_server() as address:
        yield address


@pytest.fixture
def named_server(server, monkeypatch):
    for name, key in {"PGHOST": "host", "PGUSER": "user", "PGDATABASE": "dbname"}.items():
        monkeypatch.setenv(name, server[key])
    return server


@pytest.fixture
def database(engine, request):
    if engine == "postgres":
        own = psycopg.connect(**request.getfixturevalue("server"), options="-c jit=off")
    else:
        own = {"sqlite": sqlite3, "duckdb": duckdb}[engine].connect(":memory:")
    with closing(own):
        yield own


def load(database, rows, types=None):
    """As the table `input`, whose columns are text but for the `types`."""
    columns = [f"{identifier(name)} {(types or {}).get(name, 'TEXT')}" for name in rows[0]]
    database.execute("DROP TABLE IF EXISTS input")
    database.execute(f"CREATE TEMPORARY TABLE input (id INTEGER, {', '.join(columns)})")
    cells = (", ".join(["NULL" if v is None else f"'{v}'" for v in row.values()]) for row in rows)
    values = ", ".join(f"({at}, {own})" for at, own in enumerate(cells))
    database.execute(f"INSERT INTO input VALUES {values}")


def assert_scores(database, query, model, rows, nulls=()):
    """The rows at the places `nulls` get NULL, and the others get the model's results."""
    found = sorted(database.execute(query).fetchall())
    assert [row[0] for row in found if row[-2:] == (None, None)] == [*nulls]
    for at, *_, probability, prediction in found:
        if at not in nulls:
            assert probability == pytest.approx(model.predict_proba(rows[at])[0, 1], abs=1e-6)
            assert prediction == model.predict(rows[at])[0]
    assert len(found) == len(rows)


def rows_with(**columns):
    """Rows that go through each column's cells together."""
    count = max(map(len, columns.values()))
    return [ROW | {n: own[at % len(own)] for n, own in columns.items()} for at in range(count)]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_users_column_names_do_not_reach_the_results(model, engine, database):
    names = ["probability", "Prediction", "value", "CHANCE", "input", "step1", "v0", "V7", "json"]
    rows = [row | dict.fromkeys(names, "0.999") for row in rows_with(**VALUES)[:12]]
    model = replace(model, threshold=float(np.median(model.predict_proba(rows)[:, 1])))
    load(database, rows, dict.fromkeys(names, "DOUBLE PRECISION"))
    for dialect in None, engine:
        assert_scores(database, standalone_source(model, "sql", dialect), model, rows)


def test_duckdbs_query_replaces_earlier_results(model):
    rows = [ROW | {"Probability": "9", "prediction": "old", "probability_of_rain": "1"}]
    with duckdb.connect() as database:
        load(database, rows)
        found = database.sql(standalone_source(model, "sql", "duckdb")).df()
    assert [*found] == ["id", *ROW, "probability_of_rain", "probability", "prediction"]
    assert found["prediction"].tolist() == model.predict(ROW).tolist()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_malformed_number_or_date_gives_null(model, engine, database):
    numbers = ["10-20", "1.2.3", "1e", "e5", "1e999", "-1e400", "1e31", "--1", "1-", "+", "1e+"]
    numbers += ["1e1.5", "1 2", "0x10", "1_000", "inf", "9" * 400, "1e" + "9" * 30, "١٢", "1,2"]
    dates = ["2024-02-30", "2023-02-29", "2100-02-29", "2024-04-31", "2024-13-01", "2024-00-10"]
    dates += ["2024-01-00", "0999-01-01", "2024-01-0x", "20240-01-01", "2024-01-01x10:00", "soon"]
    clocks = ["25:00", "10:60", "10", "10-30", "10:30:5", "10:30:00.", "10:30+1", "10:30 pm x"]
    clocks += ["10:30:00:00", "10:30+01:0x", "10:30+01:000", "10:30 CET"]
    dates += [f"2024-01-01 {clock}" for clock in clocks]
    rows = rows_with(dose=numbers) + rows_with(on=numbers)
    rows += rows_with(zone=dates) + rows_with(naive=dates) + [ROW]
    load(database, rows)
    for dialect in None, engine:
        query = standalone_source(model, "sql", dialect)
        assert_scores(database, query, model, rows, nulls=range(len(rows) - 1))


@pytest.mark.parametrize("engine", ENGINES)
def test_unusual_text_gets_the_models_score(model, engine, database):
    numbers = [
        "+1",
        "1.",
        ".5",
        "1E0",
        "007",
        "\x0b2\x1f",
        "1e-300",
        "-5e-324",
        "1e30",
        "NaN",
        None,
    ]
    dates = ["2024-02-29", "2000-02-29 24:00", "2024-01-11 23:59:60", "2024-01-11t10:59:59.9 z"]
    dates += ["2024-01-11 23:30-0330", "2024-01-12 00:10:00.5 +05:45", "2024-01-12 10:00:00+00"]
    words = ["\x0cab\x01", "b\r\na", "a\nb", "\u03b1\u0313\u0301\u0345"]
    rows = rows_with(
        dose=numbers,
        zone=dates,
        zones=dates,
        word=words,
        slot=["18:00:00", "18:00"],
        answer=["true", "yes", "false"],
        price=["1e999", "1" * 400 + "e1", "01.5"],
    )
    load(database, rows)
    for dialect in None, engine:
        query = standalone_source(model, "sql", dialect)
        assert "\r" not in query
        assert_scores(database, query, model, rows)


@pytest.mark.parametrize("engine", TYPED_ENGINES)
@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns"])
def test_typed_columns_score_as_their_text_did(model, engine, database, zone):
    types = {"slot": "TIME", "flag": "BOOLEAN", "price": "NUMERIC(6, 3)", "account": "BIGINT"}
    types |= {"day": "DATE", "stamp": "TIMESTAMP", "key": "UUID", "word": "CHAR(20)"}
    types |= {"dose": "NUMERIC(4, 2)", "on": "BOOLEAN", "zone": "TIMESTAMPTZ", "naive": "TIMESTAMP"}
    rows = rows_with(**VALUES | {"slot": [*VALUES["slot"], "11:11", None], "price": ["1.50", "7"]})
    database.execute(f"SET TimeZone = '{zone}'")
    load(database, rows, types)
    assert_scores(
        database, standalone_source(model, "sql", engine if zone == "UTC" else None), model, rows
    )


@pytest.mark.parametrize("engine", TYPED_ENGINES)
@pytest.mark.parametrize(
    ("column", "kind", "cells", "nulls"),
    [
        ("zones", "TIMESTAMPTZ", [*DATES["zones"][:2], None], [0, 1]),
        ("answer", "BOOLEAN", ["yes", "no", None], [0, 1]),
        ("version", "DOUBLE PRECISION", ["1.1", "1.10", "3.5"], [0, 1]),
        ("price", "DOUBLE PRECISION", ["1.50", "7", "25e-1", "NaN"], []),
        ("account", "DOUBLE PRECISION", CATEGORIES["account"], [0]),
        ("account", "REAL", CATEGORIES["account"], [0, 1]),
        ("us_day", "DATE", ["2024-01-02"], [0]),
        ("word", "INTERVAL", ["90 minutes"], [0]),
        ("word", "TEXT", ["a\r\nb", "\u03b1\u0345\u0301\u0313", "ᾄ"], [0, 1]),
        ("dose", "DATE", ["2024-01-02", None], [0]),
        ("dose", "BOOLEAN", ["true"], [0]),
        ("naive", "TIME", ["18:00"], [0]),
    ],
)
def test_a_cell_whose_reading_is_in_doubt_gives_null(
    model, engine, database, column, kind, cells, nulls
):
    load(database, rows := rows_with(**{column: cells}), {column: kind})
    assert_scores(database, standalone_source(model, "sql"), model, rows, nulls)


@pytest.mark.parametrize("engine", TYPED_ENGINES)
def test_single_precision_never_crosses_an_edge(model, engine, database):
    """As a REAL, 0.7 is a little less, and so may or may not reach an edge at 0.7."""
    families = [
        own.with_edges((0.3, 0.7), stepped=own.stepped) if own.title == "dose" else own
        for own in model.featurizer.families
    ]
    old = model.featurizer
    new = type(old)(families, old.vocabulary, old.n_features, old._definitions)
    kept = [
        at
        for at, f in enumerate(old.vocabulary.family)
        if families[f].title != "dose" or old.vocabulary.key[at] < 4
    ]
    model = replace(model, featurizer=new.select(kept), weights=model.weights[:, kept])
    load(database, rows := rows_with(dose=["0.1", "0.3", "0.7", "0.9"]), {"dose": "REAL"})
    assert_scores(database, standalone_source(model, "sql"), model, rows, nulls=[2])


@pytest.mark.parametrize("engine", TYPED_ENGINES)
def test_nor_does_it_cross_the_edge_of_a_rule(model, engine, database):
    (dose,) = (own for field, own in checks_for(model.featurizer).items() if field.column == "dose")
    at = {check.edge: check for check in dose}
    rule = Rule(checks=(at[0.3], at[0.7].model_copy(update={"negated": True})))
    weights = np.append(model.weights, [[1.0]], axis=1)
    model = replace(model, featurizer=with_rules(model.featurizer, [rule]), weights=weights)
    load(database, rows := rows_with(dose=["0.1", "0.3", "0.7", "0.9"]), {"dose": "REAL"})
    assert_scores(database, standalone_source(model, "sql"), model, rows, nulls=[2])


@pytest.mark.parametrize("engine", ["sqlite"])
def test_sqlites_numbers_as_categories(model, database):
    rows = rows_with(price=["1.50", "7", "25e-1"], version=["3", "4.5", "1.10"], dose=["0.7"])
    load(database, rows, {"price": "REAL", "version": "NUMERIC", "dose": "REAL", "on": "INTEGER"})
    assert_scores(database, standalone_source(model, "sql"), model, rows, nulls=[2])


def test_duckdb_reads_a_file_by_the_documented_recipe(model, tmp_path):
    rows = rows_with(**VALUES | {"answer": ["yes", "no"]})
    pd.DataFrame(rows).rename_axis("id").to_csv(path := tmp_path / "tomorrow.csv")
    export_model(model, "sql", tmp_path / "model.sql", dialect="duckdb")
    with duckdb.connect() as database:
        database.sql(f"CREATE VIEW input AS FROM read_csv('{path}', all_varchar = true)")
        found = database.sql((tmp_path / "model.sql").read_text()).df()
    found = found.sort_values("id", key=lambda ids: ids.astype(int))
    np.testing.assert_allclose(found["probability"], model.predict_proba(path)[:, 1], atol=1e-6)


# The check

NAMES = {"sqlite": "SQLite", "duckdb": "DuckDB", "postgres": "PostgreSQL"}
# Every engine's types keep what the model reads of these rows.
KEPT = VALUES | {"version": ["x"], "us_day": ["x"], "zones": TIMES}
KEPT_ROW = {name: values[0] for name, values in KEPT.items()} | {"answer": "maybe"}


@pytest.mark.parametrize("engine", ENGINES)
def test_the_check_runs_on_the_dialects_engine(model, engine, tmp_path, caplog, request):
    if engine == "postgres":
        request.getfixturevalue("named_server")
    pd.DataFrame(rows := rows_with(**KEPT)).to_csv(path := tmp_path / "rows.csv", index=False)
    save_model(model, tmp_path / "model")
    with caplog.at_level(logging.INFO, "lassoflow"):
        export(str(tmp_path / "model"), "sql", tmp_path / "q.sql", check=str(path), dialect=engine)
    assert f"on {len(rows)} rows in {NAMES[engine]}, the export differs" in caplog.text
    assert "NULL" not in caplog.text
    assert (tmp_path / "q.sql").read_text() == standalone_source(model, "sql", engine)


def test_the_check_counts_the_rows_that_an_engines_types_lose(model, named_server):
    rows = rows_with(
        zones=[None, *DATES["zones"][:2]], version=["x"], us_day=["x"], answer=["maybe"]
    )
    checked = check_query(model, standalone_source(model, "sql"), rows)
    assert checked.engines == [*NAMES.values()]
    assert [note.partition(". ")[0] for note in checked.notes] == [
        f"as {name} loads this data, the query gives NULL for 2 of 3 rows, starting at row 2"
        for name in ("DuckDB", "PostgreSQL")
    ]


def test_the_check_loads_the_datas_own_results_too(model, named_server):
    row = KEPT_ROW | {"prediction": "old"}
    (note,) = check_query(model, standalone_source(model, "sql"), [row]).notes
    assert note.startswith("the data has its own column 'prediction'")


@pytest.mark.parametrize("engine", ENGINES)
def test_the_check_stops_a_wrong_query(model, engine, named_server, tmp_path, monkeypatch):
    true = standalone_source(model, "sql", engine)
    wrong = {
        "differs from predict by .* on row 1": replace(model, intercepts=model.intercepts + 1e-3),
        "differs from predict by 1 on": replace(model, threshold=float(model.predict(ROW)[0])),
    }
    queries = {said: standalone_source(own, "sql", engine) for said, own in wrong.items()}
    queries["refuses row 1"] = true.replace("FROM step1 ", "FROM step1 WHERE 1 = 0 ")
    queries["cannot run the query"] = true.replace("EXP(", "EXPO(")
    for said, query in queries.items():
        monkeypatch.setattr(formats, "standalone_source", lambda *_, own=query: own)
        with pytest.raises(InputError, match=f"{NAMES[engine]}.* {said}"):
            export_model(model, "sql", tmp_path / "q.sql", check=[ROW], dialect=engine)
    assert not [*tmp_path.iterdir()]
    with psycopg.connect(**named_server) as own:
        assert own.execute("SELECT * FROM pg_class WHERE relname = 'input'").fetchall() == []


@pytest.mark.parametrize("engine", TYPED_ENGINES)
def test_the_check_stops_a_query_that_is_wrong_only_on_typed_columns(model, engine, named_server):
    query = standalone_source(model, "sql", engine).replace("'18:00:00'", "'never'")
    with pytest.raises(InputError, match=f"with the types that {NAMES[engine]} gives .* on row 1;"):
        check_query(model, query, [KEPT_ROW], engine)


def test_the_check_stops_where_duckdb_takes_the_month_for_the_day(tmp_path):
    days = [f"01/{day:02}/2024" for day in range(1, 29)] * 10
    labels = [int(day < "01/08") for day in days]
    pd.DataFrame({"day": days, "label": labels}).to_csv(path := tmp_path / "rows.csv", index=False)
    model = linear_model_of(path, "features.columns.day={kind: date, parts: [day]}", *DENSE)
    with pytest.raises(InputError, match=r"types that DuckDB gives.*misread a date"):
        check_query(model, standalone_source(model, "sql"), [{"day": "01/09/2024"}], "duckdb")


def test_an_engine_that_is_not_at_hand(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(postgres_server, "_DEBIAN_PROGRAMS", tmp_path)
    query = standalone_source(model, "sql")
    assert check_query(model, query, [ROW]).engines == ["SQLite"]
    for dialect, said in {"duckdb": "pip install duckdb", "postgres": "PGHOST.*initdb"}.items():
        with pytest.raises(InputError, match=said):
            check_query(model, query, [ROW], dialect)
    monkeypatch.setenv("PGHOST", str(tmp_path))
    with pytest.raises(InputError, match="PostgreSQL cannot be reached"):
        check_query(model, query, [ROW], "postgres")


@pytest.mark.parametrize(("format", "dialect"), [("sql", "mysql"), ("python", "duckdb")])
def test_a_wrong_dialect_is_refused(model, format, dialect, tmp_path):
    with pytest.raises(InputError, match="dialect"):
        export_model(model, format, tmp_path / "out", dialect=dialect)
