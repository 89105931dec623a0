"""The rows of an SQL query, through SQLAlchemy."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from lassoflow.core.errors import first_line, missing_extra
from lassoflow.core.redaction import reaching, redact
from lassoflow.datasets.readers import limits

DATABASE_URL = re.compile(r"(postgres(ql)?|sqlite|mysql|mariadb|mssql|oracle|\w+\+\w+)://")
# What `open_data` makes of {date}. Quotes that the user put around it are no part of the query.
_DATE = re.compile(r"('?)\{date=([^{}]*)\}\1")
_CELLS_AT_ONCE = 250_000


def query_rows(url: str, query: str) -> Iterator[pa.Table]:
    """Streamed from the server. Nothing that the query may change is committed."""
    import sqlalchemy

    dates: dict[str, str] = {}

    def bound(found: re.Match[str]) -> str:
        dates[name := f"date{len(dates)}"] = found[2].replace("\\:", ":")
        return f"(:{name})"

    # Any other colon, as in ::int or '12:30', is the database's to read.
    statement = sqlalchemy.text(_DATE.sub(bound, query.replace(":", "\\:")))
    with reaching(url):
        try:
            engine = sqlalchemy.create_engine(_address(url), poolclass=sqlalchemy.NullPool)
            with engine.connect() as connection:
                result = connection.execution_options(stream_results=True).execute(statement, dates)
                names = list(result.keys())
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


def _address(url: str) -> str:
    """A plain path is an SQLite file, which SQLite would create if it were not there."""
    if "://" not in url:
        url = f"sqlite:///{os.path.expanduser(url)}"
    if url.startswith("sqlite:///") and "?" not in url:
        os.stat(url.removeprefix("sqlite:///"))
    return re.sub(r"^postgres://", "postgresql://", url)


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
