"""Dates in data paths: `{date}`, `{date-1:%Y/%m/%d}`, or a window, `{date-7..date-1}`."""

import glob
import os
import re
from datetime import UTC, date, datetime, timedelta

import fsspec

from lassoflow.configs.data import Location, paths_of
from lassoflow.configs.schedule import TIMEZONE_VARIABLE, timezone_named
from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError, listed, log
from lassoflow.core.redaction import reaching, redact
from lassoflow.tasks.stage import prefect_flow_run

LONGEST_WINDOW = 3660
_PLACEHOLDER = re.compile(r"\{date([+-]\d{1,4})?(\.\.date([+-]\d{1,4})?)?(?::([^{}]+))?\}")


def dated(config: Config) -> Config:
    """`config` with the run's day filled into its data paths."""
    paths = {key: getattr(config.data, key) for key in ("path", "validation", "test")}
    filled = {key: _located(location) for key, location in paths.items() if location}
    return config.model_copy(update={"data": config.data.model_copy(update=filled)})


def fill_dates(template: str, day: date) -> list[str]:
    """One path, or one for each day of a window."""
    if "{date" not in template or os.path.exists(template):
        return [template]
    if "{date" in _PLACEHOLDER.sub("", template):
        forms = "{date}, {date-1:%Y%m%d} or {date-7..date-1}"
        raise InputError(f"{redact(template)}: a date in a path has a form such as {forms}")
    windows = {(int(m[1] or 0), int(m[3] or 0)) for m in _PLACEHOLDER.finditer(template) if m[2]}
    if not windows:
        return [_filled(template, day, 0)]
    (first, last), *others = windows
    if others or not 0 <= last - first < LONGEST_WINDOW:
        raise InputError(
            f"{redact(template)}: a path holds one window, from its earlier day to its later, "
            f"of at most {LONGEST_WINDOW:,} days"
        )
    return list(dict.fromkeys(_filled(template, day, shift) for shift in range(first, last + 1)))


def run_day() -> date:
    """The day for which the flow run was scheduled, however late it starts; else today."""
    scheduled = getattr(prefect_flow_run(), "expected_start_time", None) or datetime.now(UTC)
    name = os.environ.get(TIMEZONE_VARIABLE)
    return scheduled.astimezone(timezone_named(name) if name else UTC).date()


def _filled(template: str, day: date, window_shift: int) -> str:
    def text(found: re.Match[str]) -> str:
        shift = window_shift if found[2] else int(found[1] or 0)
        return (day + timedelta(shift)).strftime(found[4] or "%Y-%m-%d")

    return _PLACEHOLDER.sub(text, template)


def _located(location: Location) -> Location:
    day = run_day()
    paths = [path for template in paths_of(location) for path in _days_with_files(template, day)]
    return tuple(paths) if len(paths) > 1 else paths[0]


def _days_with_files(template: str, day: date) -> list[str]:
    paths = fill_dates(template, day)
    if len(paths) == 1:
        return paths
    found = {path: _has_files(path) for path in paths}
    missing = [redact(path) for path in paths if not found[path]]
    if len(missing) == len(paths):
        raise InputError(f"no day of the window has data, from {missing[0]} to {missing[-1]}")
    if missing:
        log.warning(f"{len(missing)} of {len(paths)} days have no data: {listed(missing)}")
    return [path for path in paths if found[path]]


def _has_files(location: str) -> bool:
    """A store that cannot be read is an error, and not a missing day."""
    with reaching(location):
        system, path = fsspec.core.url_to_fs(location)
        if system.isfile(path):
            return True
        return bool(system.glob(path) if glob.has_magic(path) else system.find(path))
