"""Keeps the secrets that a URL may hold out of names, messages and logs."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lassoflow.core.errors import InputError, first_line


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def redact(location: str) -> str:
    """The location without a URL's user, password and query, any of which may be a secret.

    Examples
    --------
    >>> redact("https://ann:secret@example.com/rows.csv?token=abc")
    'https://example.com/rows.csv'
    """
    if "://" not in location:
        return location
    return "::".join(map(_redact_url, re.split(r"::(?=\w+://)", location)))


def _redact_url(url: str) -> str:
    # A password may itself hold a slash or an @. Off the web, a "?" may be part of a glob.
    url = re.sub(r"(?<=://)([^/@?]*:(?!\d+[/?]).*?@)?([^/?]*@)?", "", url, count=1)
    return re.sub(r"[?#].*" if is_web(url) else r"\?[^/]*=.*", "", url)


class NotFound(InputError):
    """A path or URL that does not exist, as opposed to one that cannot be read just now."""


def is_absence(error: BaseException) -> bool:
    """Whether a file system's exception says that the path does not exist."""
    error = _underlying(error)
    return (
        isinstance(error, FileNotFoundError | NotADirectoryError)
        or getattr(error, "errno", None) == errno.ELOOP
        or getattr(error, "status", None) in (404, 410)
    )


def _underlying(error: BaseException) -> BaseException:
    """Inside a chained URL, fsspec turns any failure of a web server into FileNotFoundError."""
    cause = error.__cause__
    return cause if cause and type(cause).__module__.startswith("aiohttp") else error


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Turns any file system's exception into an InputError that quotes no credentials."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        name = redact(location)
        if is_absence(error):
            raise NotFound(f"{name} does not exist") from None
        cause = getattr(error, "strerror", None) or first_line(_underlying(error))
        words = set(re.findall(r"[^:/@?&=]{3,}", location))
        for secret in sorted((word for word in words if word not in name), key=len, reverse=True):
            cause = cause.replace(secret, "***")
        raise InputError(f"cannot read {name}: {cause}") from None


def redact_all(value: Any) -> Any:
    """`value` without the user, password and query of any URL in it, at any depth."""
    if isinstance(value, dict):
        return {key: redact_all(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"://\S+", lambda url: redact(url[0]), value)
    return value


@contextmanager
def redacting_errors() -> Iterator[None]:
    """Prefect records an exception with all its causes, and MLflow's quote the server's URL."""
    try:
        yield
    except Exception as error:
        link: BaseException | None = error
        while link is not None:
            link.args = tuple(
                redact_all(part) if isinstance(part, str) else part for part in link.args
            )
            link = link.__cause__ or link.__context__
        raise
