"""How the deployments are registered."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lassoflow.core.errors import InputError

TIMEZONE_VARIABLE = "LASSOFLOW_TIMEZONE"
DEFAULT_CRON, DEFAULT_POOL = "0 2 * * *", "lassoflow"


@dataclass(frozen=True)
class Plan:
    """`config` and `working_dir` are as the worker sees them.

    `cron` is for train-l1/prod, and `update_cron` for update-online/prod.
    """

    config: str | None
    working_dir: str
    cron: str = DEFAULT_CRON
    timezone: str = "UTC"
    pool: str = DEFAULT_POOL
    update_cron: str | None = None
    webhook: str | None = None


def timezone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone such as UTC or Europe/Paris") from None
