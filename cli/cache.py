"""The command cache."""

from datetime import timedelta
from typing import Annotated

from typer import Option

from lassoflow.cli.options import AsJson
from lassoflow.cli.terminal import show_json, show_table
from lassoflow.core.errors import InputError, printable
from lassoflow.core.home import cache_root

OlderThan = Annotated[
    float | None, Option(metavar="DAYS", help="Remove entries unused for this many days.")
]
MaxSize = Annotated[
    str | None, Option(metavar="SIZE", help="Shrink the cache to this size, such as 10GB.")
]
Clear = Annotated[bool, Option("--clear", help="Remove everything.")]


def cache(
    older_than: OlderThan = None,
    max_size: MaxSize = None,
    clear: Clear = False,
    as_json: AsJson = False,
) -> None:
    """List or prune the cache of intermediate results. Models and runs are never removed."""
    from rich.filesize import decimal

    from lassoflow.core.cache import list_cache, prune_cache

    pruning = clear or older_than is not None or max_size is not None
    if pruning:
        age = _age(0 if clear else older_than)
        entries = prune_cache(cache_root(), older_than=age, max_bytes=_bytes(max_size))
    else:
        entries = list_cache(cache_root())
    if as_json:
        show_json(
            [
                {"stage": e.stage, "key": e.key, "bytes": e.bytes, "used": e.last_used.isoformat()}
                for e in entries
            ]
        )
        return
    rows = [
        [e.stage, e.key, decimal(e.bytes), f"{e.last_used.astimezone():%Y-%m-%d %H:%M}"]
        for e in entries
    ]
    if rows:
        show_table(["stage", "key", "size", "last used"], rows, "<<><")
    total, root = decimal(sum(entry.bytes for entry in entries)), printable(str(cache_root()))
    print(f"Removed {total} from {root}" if pruning else f"The cache in {root} holds {total}")


def _age(days: float | None) -> timedelta | None:
    if days is not None and not 0 <= days <= timedelta.max.days:
        raise InputError(f"--older-than takes a number of days from 0 up, not {days:g}")
    return None if days is None else timedelta(days)


def _bytes(size: str | None) -> int | None:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return None if size is None else TypeAdapter(ByteSize).validate_python(size)
    except ValidationError:
        raise InputError(f"--max-size takes a size such as 10GB, not {size!r}") from None
