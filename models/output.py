"""Files written for the user: whole or not at all, and harmless in a spreadsheet."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from lassoflow.core.errors import InputError
from lassoflow.core.storage import atomic
from lassoflow.models.destinations import Input, check_output

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Spreadsheets may also start a cell after a semicolon, a tab or a line break.
_FORMULA_START = re.compile(r'^(?=[\t\r])|(?:^|[;\t\r\n])(?=[ "]*[=+\-@])')


@contextmanager
def whole_file(out: Path, source: Input = None) -> Iterator[BinaryIO]:
    """A file that replaces `out` once it is complete. `source` is what the command reads."""
    check_output(out, source)
    with ExitStack() as stack:
        try:
            is_stream = out.exists() and not out.is_file()  # a pipe or device cannot be replaced
            draft = out if is_stream else stack.enter_context(atomic(out.resolve()))
            file = stack.enter_context(draft.open("wb"))
        except OSError as error:
            raise InputError(f"cannot write {out}: {error.strerror}") from None
        yield file


def as_text(file: BinaryIO) -> TextIO:
    """A text stream that writes to `file`. Closing it closes `file`."""
    return io.TextIOWrapper(file, encoding="utf-8", newline="")


def as_spreadsheet_text(text: str) -> str:
    """`text`, with an apostrophe wherever a spreadsheet would start a formula."""
    if len(text) < 2 or _NUMBER.fullmatch(text):
        return text
    text = _FORMULA_START.sub(r"\g<0>'", text)
    return text.replace("\r", "\n")  # which `csv` quotes in every version of Python


def distinct(names: list[str]) -> list[str]:
    """The names, made distinct so that a table's columns can have them."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
