"""Keep the secrets that a URL may hold out of names and messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from lassoflow.datasets.readers.streams import first_line
from lassoflow.solvers.errors import InputError


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def redact(location: str) -> str:
    """The location without a URL's user, password and query, any of which may be a secret."""
    if "://" not in location:
        return location
    return "::".join(map(_redact_url, re.split(r"::(?=\w+://)", location)))


def _redact_url(url: str) -> str:
    # A password may itself hold a slash or an @. Off the web, a "?" may be part of a glob.
    url = re.sub(r"(?<=://)([^/@?]*:(?!\d+[/?]).*?@)?([^/?]*@)?", "", url, count=1)
    return re.sub(r"[?#].*" if is_web(url) else r"\?[^/]*=.*", "", url)


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Each file system has its own exceptions, and their text may quote credentials."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{redact(location)} does not exist or cannot be reached") from None
    except Exception as error:
        name, cause = redact(location), getattr(error, "strerror", None) or first_line(error)
        words = set(re.findall(r"[^:/@?&=]{3,}", location))
        for secret in sorted((word for word in words if word not in name), key=len, reverse=True):
            cause = cause.replace(secret, "***")
        raise InputError(f"cannot read {name}: {cause}") from None
