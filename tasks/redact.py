"""Removes credentials from values before they are logged."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lassoflow.datasets import readers

_URL = re.compile(r"://\S+")


def redact(value: Any) -> Any:
    """`value` without the user, password and query of any URL in it, at any depth."""
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    if isinstance(value, str):
        return _URL.sub(lambda url: readers.redact(url[0]), value)
    return value


@contextmanager
def redacting_errors() -> Iterator[None]:
    """Prefect records an exception with all its causes, and MLflow's quote the server's URL."""
    try:
        yield
    except Exception as error:
        link: BaseException | None = error
        while link is not None:
            link.args = tuple(redact(part) if isinstance(part, str) else part for part in link.args)
            link = link.__cause__ or link.__context__
        raise
