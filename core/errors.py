"""How problems and progress reach the user: one error type, one logger, and aids for messages."""

import importlib
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

from lassoflow.core.personal import masked

log = logging.getLogger("lassoflow")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
URL_IN_TEXT = re.compile(
    r"""(?<![\w+]) [\w+]+ ://
    # A password may hold spaces. It runs from "user:" to an @, and does not look like a port.
    (?: [^\s/:]* : (?: \d+ \ \S* | (?! \d+ (?: / | [:,;.)'"]* (?: \s | $ ))) (?: (?!://) . )* ) @ )?
    # The rest ends at a space, or at the next URL of a list.
    (?: (?! [,'"]+ [\w+]+ :// ) \S )+""",
    re.VERBOSE,
)
# Takes any number of warnings for the user.
Warn = Callable[..., None]


class InputError(ValueError):
    """Bad data or settings, which the user can correct. The message is one line with the cause.

    Examples
    --------
    >>> from lassoflow.solvers import InputError, L1LogisticRegression
    >>> try:
    ...     L1LogisticRegression().fit([[0.5], [float("nan")]], [0, 1])
    ... except InputError as error:
    ...     print(error)
    X contains NaN at row 1, column 0
    """


def check_version(what: str, found: int, newest: int) -> None:
    """Refuse stored data whose format is newer than this release knows."""
    if found > newest:
        raise InputError(
            f"{what} has format version {found}, and this lassoflow reads up to {newest}; "
            "upgrade lassoflow"
        )


def first_line(error: BaseException) -> str:
    """A library's error message as one line, without URLs, which may hold credentials."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return printable(URL_IN_TEXT.sub("<url>", lines[0])[:200])


def shown(text: str | bytes, limit: int = 40) -> str:
    """A piece of the user's data, for a one-line message: short, escaped, and not personal."""
    text = text[: 4 * limit + 4]
    text = masked(text.decode(errors="replace") if isinstance(text, bytes) else text)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(names: Sequence[str], limit: int = 8) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shown, names[:limit])) + rest


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Users' text on one line, with control and direction characters spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def optional(module: str, purpose: str, extra: str) -> Any:
    """Import a module that one of lassoflow's extras installs, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(module, purpose, extra) from None


def missing_extra(module: str, purpose: str, extra: str) -> InputError:
    return InputError(f"{purpose} needs {module}: pip install {module}, or lassoflow[{extra}]")
