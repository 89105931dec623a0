"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from lassoflow.core.errors import printable

if TYPE_CHECKING:
    from rich.status import Status

    from lassoflow.tracking.backtests import Backtest
    from lassoflow.tracking.results import Evaluation, Result, Update

# Where progress cannot be redrawn in place, it is printed at most this often.
SECONDS_BETWEEN_LINES = 5.0


def show_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)


def show_json(values: Any) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], align: str, title: str = ""
) -> None:
    """Print a table unwrapped, so that it can be piped. `align` holds < or > for each column."""
    if title:
        print(title)
    lines = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (c + g if a == "<" else g + c for c, g, a in zip(line, gaps, align, strict=True))
        print("  ".join(cells).rstrip())


class _ProgressHandler(logging.Handler):
    """Records marked `transient` say what is going on now, and replace each other."""

    def __init__(self) -> None:
        super().__init__()
        self._printed_at = time.monotonic()

    @cached_property
    def status(self) -> "Status":
        from rich.console import Console  # a command that says nothing starts sooner without it

        return Console(stderr=True, soft_wrap=True, highlight=False).status("")

    def close(self) -> None:
        if "status" in vars(self):
            self.status.stop()
        super().close()

    def emit(self, record: logging.LogRecord) -> None:
        from rich.text import Text

        console, message = self.status.console, printable(record.getMessage())
        transient = getattr(record, "transient", False)
        if transient and console.is_terminal:
            self.status.update(Text(message))
            self.status.start()
        elif record.levelno >= logging.WARNING:
            console.print(Text.assemble(("warning: ", "yellow"), message))
        elif not transient or time.monotonic() - self._printed_at > SECONDS_BETWEEN_LINES:
            self.status.stop()
            console.print(Text(message))
            self._printed_at = time.monotonic()


@contextmanager
def showing_progress() -> Iterator[None]:
    logger, handler = logging.getLogger("lassoflow"), _ProgressHandler()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        handler.close()
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def show_result(result: "Result | Update | Evaluation | Backtest", as_json: bool) -> None:
    if as_json:
        return show_json(result.summary())
    for part in result.overview():
        print()
        if isinstance(part, list):
            print(*map(printable, part), sep="\n")
        else:
            show_table(*part)
