"""The text of `data.query`: checks that it is one query, and writes its dates into it."""

import re

from lassoflow.core.errors import InputError, shown

# What `open_data` makes of {date}. Its format may have put a quote into it.
_DATE = r"\{date=[^{}]*\}"
_PLAIN_STRING = rf"'(?:{_DATE}|[^'])*+'"
_ESCAPED_STRING = rf"'(?:{_DATE}|\\.|[^'])*+'"
_FIRST_WORDS = ("select", "with", "values", "table", "from")


def as_statement(query: str, backslash_escapes: bool) -> str:
    """The SQL to send. `backslash_escapes` is whether the engine's strings have them.

    Some engines cannot be opened read-only, and others let a second statement undo that, so
    anything but a single query is refused before it is sent.
    """
    strings = _ESCAPED_STRING if backslash_escapes else _PLAIN_STRING
    pieces = re.compile(
        r"(?P<comment>--[^\n]*|/\*.*?\*/)"
        rf"|(?P<string>(?<!\w)[eE]{_ESCAPED_STRING}|{strings})"
        r'|(?P<name>"[^"]*"|`[^`]*`|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$'
        rf"|\w{_DATE}|{_DATE}(?=\w))"
        rf"|(?P<date>{_DATE})",
        re.DOTALL,
    )
    code = pieces.sub(lambda piece: " " if piece["comment"] else "x", query)
    statements = [part.lstrip("( \t\r\n") for part in code.split(";") if part.strip()]
    if len(statements) != 1 or not statements[0].lower().startswith(_FIRST_WORDS):
        raise InputError(
            f"data.query is {shown(query)}, but lassoflow only reads databases: "
            "give one statement, which starts with SELECT or WITH"
        )
    return pieces.sub(_with_dates, query)


def _with_dates(piece: re.Match[str]) -> str:
    """The piece with its dates written in. A date gets quotes unless it is in a string or name."""

    def text(date: re.Match[str]) -> str:
        return date[0].removeprefix("{date=").removesuffix("}").replace("'", "''")

    filled = re.sub(_DATE, text, piece[0])
    return f"'{filled}'" if piece["date"] else filled
