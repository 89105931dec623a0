"""SQLite, DuckDB and PostgreSQL, each holding some rows for as long as a query is checked."""

import io
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.csv

from lassoflow.core.errors import InputError, first_line, missing_extra, optional
from lassoflow.datasets.strings import as_text
from lassoflow.models.export.postgres_server import postgres_server
from lassoflow.models.standalone.sql_syntax import Dialect, identifier

Rows = list[tuple[Any, ...]]

_LOADED = pyarrow.csv.ConvertOptions(
    null_values=[""],
    strings_can_be_null=True,
    true_values=["true", "True", "TRUE", "t", "yes", "Yes", "YES"],
    false_values=["false", "False", "FALSE", "f", "no", "No", "NO"],
)
_POSTGRES_TYPES: dict[str, Callable[[Any], Any]] = {
    "BOOLEAN": pa.types.is_boolean,
    "BIGINT": lambda kind: pa.types.is_integer(kind) and kind != pa.uint64(),
    "NUMERIC": lambda kind: pa.types.is_decimal(kind) or kind == pa.uint64(),
    "DOUBLE PRECISION": pa.types.is_floating,
    "DATE": pa.types.is_date,
    "TIME": pa.types.is_time,
    "TIMESTAMPTZ": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    "TIMESTAMP": pa.types.is_timestamp,
}


class Database(Protocol):
    name: str

    def typed(self, texts: pa.Table) -> pa.Table:
        """Columns of text with the types that they would get if they were loaded from a CSV."""

    def run(self, query: str, table: pa.Table) -> Rows:
        """With `table` as the query's input: each row's first cell and its last two."""


@contextmanager
def open_database(dialect: Dialect, scratch: Path) -> Iterator[Database]:
    """Open a database of this dialect, or raise InputError if its engine is not installed."""
    if dialect == "sqlite":
        yield SQLite()
    elif dialect == "duckdb":
        yield DuckDB(scratch)
    else:
        try:
            import psycopg
        except ImportError:
            raise missing_extra("psycopg[binary]", "a check on PostgreSQL", "sql") from None
        with postgres_server() as address:
            try:
                connection = psycopg.connect(**address)
            except psycopg.Error as error:
                raise InputError(f"PostgreSQL cannot be reached: {first_line(error)}") from None
            with closing(connection):
                yield PostgreSQL(connection)


class SQLite:
    name = "SQLite"

    def typed(self, texts: pa.Table) -> pa.Table:
        """Numbers get a type, and the rest stays text, since SQLite has no other types."""
        pairs = zip(_inferred(texts).columns, texts.columns, strict=True)
        return pa.table([new if _is_number(new) else old for new, old in pairs], texts.column_names)

    def run(self, query: str, table: pa.Table) -> Rows:
        columns = [c if _is_number(c) else _nullable_text(c) for c in table.columns]
        with _running(self, sqlite3.Error), closing(sqlite3.connect(":memory:")) as database:
            database.execute(
                f"CREATE TABLE input ({', '.join(map(identifier, table.column_names))})"
            )
            marks = ", ".join("?" * len(columns))
            database.executemany(f"INSERT INTO input VALUES ({marks})", _rows(columns))
            return [(row[0], *row[-2:]) for row in database.execute(query)]


class DuckDB:
    name = "DuckDB"

    def __init__(self, scratch: Path) -> None:
        self._duckdb = optional("duckdb", "a check on DuckDB", "sql")
        self._file = scratch / "rows.csv"

    def typed(self, texts: pa.Table) -> pa.Table:
        self._file.write_bytes(_as_csv(texts))
        options = {"header": True, "sep": ",", "quotechar": '"', "escapechar": '"'}
        with _running(self, self._duckdb.Error), self._duckdb.connect() as database:
            found = pa.table(database.read_csv(self._file, sample_size=-1, **options))
        return pa.table(found.columns[1:], texts.column_names)

    def run(self, query: str, table: pa.Table) -> Rows:
        with _running(self, self._duckdb.Error), self._duckdb.connect() as database:
            database.from_arrow(table).create("input")
            # Through Arrow, since DuckDB needs another package to give Python a time with a zone.
            found = pa.table(database.sql(query))
            return [*_rows([found.column(at) for at in (0, -2, -1)])]


class PostgreSQL:
    name = "PostgreSQL"

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def typed(self, texts: pa.Table) -> pa.Table:
        return _inferred(texts)

    def run(self, query: str, table: pa.Table) -> Rows:
        """The table is temporary and the transaction is rolled back, so nothing stays behind."""
        import psycopg

        types = [
            next((name for name, fits in _POSTGRES_TYPES.items() if fits(kind)), "TEXT")
            for kind in table.schema.types
        ]
        declared = map("{} {}".format, map(identifier, table.column_names), types)
        columns = [c if _is_number(c) else _nullable_text(c) for c in table.columns]
        with _running(self, psycopg.Error), self._connection.transaction(force_rollback=True):
            cursor = self._connection.cursor()
            # Compiling so long a query takes longer than running it.
            cursor.execute("SET LOCAL jit = off; SET LOCAL search_path = pg_temp")
            cursor.execute(f"CREATE TEMPORARY TABLE input ({', '.join(declared)})")
            with cursor.copy("COPY pg_temp.input FROM STDIN") as copy:
                for row in _rows(columns):
                    copy.write_row(row)
            return [(row[0], *row[-2:]) for row in cursor.execute(query)]


@contextmanager
def _running(database: Database, errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise InputError(f"{database.name} cannot run the query: {first_line(error)}") from None


def _inferred(texts: pa.Table) -> pa.Table:
    content = _as_csv(texts)
    reading = pyarrow.csv.ReadOptions(block_size=len(content))
    found = pyarrow.csv.read_csv(io.BytesIO(content), reading, convert_options=_LOADED)
    return pa.table(found.columns[1:], texts.column_names)


def _as_csv(texts: pa.Table) -> bytes:
    """A first column of numbers keeps a row of blanks from being skipped as an empty line."""
    columns = [pa.arange(0, len(texts)), *map(_nullable_text, texts.columns)]
    content = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns, [f"c{at}" for at in range(len(columns))]), content)
    return content.getvalue()


def _is_number(column: pa.ChunkedArray) -> bool:
    kind = column.type
    return pa.types.is_floating(kind) or (pa.types.is_integer(kind) and kind != pa.uint64())


def _nullable_text(column: pa.ChunkedArray) -> pa.Array:
    return pa.array(
        [cell or None for cell in as_text(column.combine_chunks()).to_pylist()], "string"
    )


def _rows(columns: list[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in columns), strict=True)
