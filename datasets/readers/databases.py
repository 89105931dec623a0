"""The rows of an SQL query, through SQLAlchemy."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lassoflow.core.errors import first_line, missing_extra
from lassoflow.core.redaction import reaching, redact
from lassoflow.datasets.readers import limits
from lassoflow.datasets.readers.columns import check_names
from lassoflow.datasets.readers.queries import as_statement

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

DATABASE_URL = re.compile(r"(postgres(ql)?|sqlite|mysql|mariadb|mssql|oracle|\w+\+\w+)://")
_CELLS_AT_ONCE = 250_000
_MYSQL = ("mysql", "mariadb")
# MySQL commits a change of schema at once, so there the whole session is made read-only.
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    **dict.fromkeys(_MYSQL, "SET SESSION TRANSACTION READ ONLY"),
}


def query_rows(url: str, query: str) -> Iterator[pa.Table]:
    """The rows, streamed from a read-only connection whose transaction is never committed."""
    import sqlalchemy

    with reaching(url):
        try:
            engine = _engine(url)
            statement = as_statement(query, backslash_escapes=engine.name in _MYSQL)
            with engine.connect() as connection:
                if engine.name in _READ_ONLY:
                    connection.exec_driver_sql(_READ_ONLY[engine.name])
                # Without parameters, a colon or a percent sign is the database's to read.
                options = {"stream_results": True, "no_parameters": True}
                result = connection.exec_driver_sql(statement, execution_options=options)
                names = list(result.keys())
                check_names(f"the result of data.query on {redact(url)}", names)
                for rows in result.partitions(
                    min(limits.BATCH_ROWS, _CELLS_AT_ONCE // len(names) + 1)
                ):
                    yield pa.table([*map(_column, zip(*rows, strict=True))], names)
        except ModuleNotFoundError as error:
            if error.name == "psycopg":
                raise missing_extra("psycopg[binary]", f"reading {redact(url)}", "sql") from None
            raise
        except sqlalchemy.exc.DBAPIError as error:
            raise OSError(first_line(error.orig or error)) from None


def _engine(url: str) -> "Engine":
    """A plain path is an SQLite file. The engines that are files are opened read-only."""
    import sqlalchemy

    if "://" in url:
        address = sqlalchemy.make_url(re.sub(r"^postgres://", "postgresql://", url))
    else:
        address = sqlalchemy.URL.create("sqlite", database=os.path.expanduser(url))
    backend, is_file = address.get_backend_name(), address.database not in (None, "", ":memory:")
    return sqlalchemy.create_engine(
        _read_only_sqlite(address) if is_file and backend == "sqlite" else address,
        connect_args={"read_only": True} if is_file and backend == "duckdb" else {},
        poolclass=sqlalchemy.NullPool,
    )


def _read_only_sqlite(address: "URL") -> "URL":
    """SQLite takes a mode only in a `file:` URI. In this mode it never creates the file."""
    file = str(address.database)
    if not file.startswith("file:"):
        file = Path(file).resolve(strict=True).as_uri()
    return address.set(database=file).update_query_dict({"mode": "ro", "uri": "true"})


def _column(values: Sequence[Any]) -> pa.Array:
    """Values keep their type where Arrow has one for them all, and otherwise become text."""
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(values)
        if not (pa.types.is_struct(column.type) or pa.types.is_decimal(column.type)):
            return column
    texts = (json.dumps(v, default=str) if isinstance(v, dict | list) else str(v) for v in values)
    return pa.array(
        [None if v is None else text for v, text in zip(values, texts, strict=True)], pa.string()
    )
