"""Keeps the secrets of URLs and connection strings out of names, messages and logs."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from lassoflow.core.errors import URL_IN_TEXT, InputError, first_line

HIDDEN = "***"
_SCHEME = re.compile(r"[\w+]+://")
_DATABASE = re.compile(r"(?i)(postgres(ql)?|sqlite|mysql|mariadb|mssql|oracle|\w+\+\w+)://")
_QUERY = re.compile(r"\?[^/]*=")
# As in ODBC's `UID=ann;PWD=secret` or libpq's `user=ann password=secret`. Each has its own rules
# of quoting, so the rest of the line goes too.
_PASSWORD_KEYWORD = re.compile(
    r"(?i)((?:^(?:[\w.]+=)?(?=.*(?:;|[^&] )\w+=)|;\s*|\S&|\w=\S+ +)(?:pwd|password)\s*=).*"
)


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def redact(location: str) -> str:
    """The location without a URL's user, password and query, any of which may be a secret.

    Examples
    --------
    >>> redact("https://ann:secret@example.com/rows.csv?token=abc")
    'https://example.com/rows.csv'
    """
    if not (first := _SCHEME.search(location)):
        return _without_keywords(location)
    before, urls = location[: first.start()], location[first.start() :]
    links = [urls] if _DATABASE.match(urls) else re.split(r"::(?=\w+://)", urls)
    return _without_keywords(before + "::".join(map(_redact_url, links)))


def _redact_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    try:
        place = _database_place(url) if _DATABASE.match(url) else _file_place(url)
    except ValueError:  # what its own library cannot take apart may be a secret in any part
        place = HIDDEN
    return f"{scheme}://{place if rest else ''}"


def _database_place(url: str) -> str:
    """The host, port and database, as SQLAlchemy reads them."""
    from sqlalchemy import make_url

    parts = make_url("database://" + url.partition("://")[2])
    if parts.username is None and parts.host is None:
        return f"/{parts.database or ''}"
    # SQLAlchemy ends the password at the first @. If that was not its end, the rest is taken for
    # the host. And if that @ stands in the query, so is the rest of the query.
    if (parts.password is not None and url.count("@") - (parts.username or "").count("@") > 1) or (
        _QUERY.search(url.rpartition("@")[0]) and parts.username is not None
    ):
        raise ValueError("the password has no clear end")
    host = f"[{parts.host}]" if ":" in (parts.host or "") else parts.host or ""
    return host + f":{parts.port}" * bool(parts.port) + f"/{parts.database}" * bool(parts.database)


def _file_place(url: str) -> str:
    """The host, port and path, as `urlsplit` reads them for fsspec and the web clients."""
    rest = url.partition("://")[2]
    # Brackets belong to an IPv6 address, but `urlsplit` refuses them in a password or a glob.
    authority = urlsplit("//" + re.sub(r"[\[\]]", "_", rest)).netloc
    user_end = authority.rfind("@") + 1
    if ":" in (authority[:user_end] or authority) and "@" in rest[len(authority) :]:
        # A password with / ? or # has ended the authority early, so it runs to a later @.
        has_host = re.search(r"(@[^:]*|:\d+)$", authority)
        user_end = (_QUERY.split(rest)[0] if has_host else rest).rfind("@") + 1
    # Off the web, a "?" may be part of a glob.
    return re.split(r"[?#]" if is_web(url) else _QUERY, rest[user_end:])[0]


def _without_keywords(text: str) -> str:
    return _PASSWORD_KEYWORD.sub(rf"\1{HIDDEN}", text)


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
        cause = _without_keywords(cause)
        words = set(re.findall(r"[^:/@?&=;#]{3,}", f"{location}/{unquote(location)}"))
        for secret in sorted((word for word in words if word not in name), key=len, reverse=True):
            cause = cause.replace(secret, HIDDEN)
        if name.endswith(f"://{HIDDEN}") and "@" in location:
            cause += "; if the password holds an @, write it as %40"
        raise InputError(f"cannot read {name}: {cause}") from None


def redact_all(value: Any) -> Any:
    """`value` without the secrets of any URL that its texts mention, at any depth."""
    return _each_text(value, _redact_text)


def redact_settings(value: Any) -> Any:
    """`value` with each text redacted as a whole, since a URL in a setting may hold spaces."""
    return _each_text(value, _redact_setting)


def _redact_text(text: str) -> str:
    return _without_keywords(URL_IN_TEXT.sub(lambda url: redact(url[0]), text))


def _redact_setting(text: str) -> str:
    """One that is no URL, such as a query or a list in YAML, may still mention some."""
    return redact(text) if re.match(r"([\w.]+=)?(\w+::)*[\w+]+://", text) else _redact_text(text)


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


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
