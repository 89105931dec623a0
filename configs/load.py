"""A run's configuration, in layers: defaults, a file, the dev settings, arguments, overrides."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lassoflow.configs.features import ColumnConfig
from lassoflow.configs.schema import Config, settings
from lassoflow.configs.yaml_text import parse_value, read_yaml
from lassoflow.core.errors import InputError
from lassoflow.core.redaction import redact, redact_settings, redacting_errors

DEV_SUFFIX = "-dev"
SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


@redacting_errors()
def load_config(
    config: str | Path | None = None,
    data: str | None = None,
    label: str | None = None,
    overrides: Iterable[str] | None = None,
    *,
    dev: bool = False,
) -> Config:
    """Read and check the settings of a run.

    Parameters
    ----------
    config : a YAML file, or the name of a shipped one: demo, dev, plain, prod or scorecard.
    data, label : replace `data.path` and `data.label`.
    overrides : settings of the form `KEY=VALUE`, which win over all else.
    dev : lay the shipped `dev` settings over the file's, and end the experiment's and the
        registered model's names in `-dev`, so that the real model is never touched.

    Examples
    --------
    >>> config = load_config("prod", "clicks.csv", overrides=["search.Cs=[0.1, 1]"])
    >>> config.data.path, config.search.Cs, config.xgboost.rounds
    ('clicks.csv', (0.1, 1.0), 1000)
    """
    in_file = read_yaml(_find(config)) if config else {}
    given = [(["data", k], v) for k, v in [("path", data), ("label", label)] if v is not None]
    for override in overrides or []:
        key, equals, text = override.partition("=")
        if not equals or not key.strip() or "://" in key:
            raise InputError(f"an override has the form KEY=VALUE, unlike {redact(override)!r}")
        given.append((key.strip().split("."), parse_value(text, f"the value of {key}")))

    def layered(*layer: tuple[list[str], Any]) -> Config:
        values = dict(in_file)
        for key, value in layer:
            _assign(values, key, value)
        # A heading with nothing under it leaves its section at the defaults.
        values = {k: v for k, v in values.items() if v is not None or k not in Config.model_fields}
        return _validated(values, f"config {config}" if config else "config")

    real = layered(*given)
    if not dev:
        return real
    quick = read_yaml(SHIPPED["dev"])
    quick["search"]["max_C"] = max(float(quick["search"]["max_C"]), real.search.min_C)
    quick["tracking"]["experiment"] = real.tracking.experiment + DEV_SUFFIX
    layer = [([name, k], v) for name, section in quick.items() for k, v in section.items()]
    return layered(*layer, *given, (["registry", "name"], real.registered_name + DEV_SUFFIX))


def ignored_settings(
    config: Config, reason: str, *patterns: str, apart_from: Collection[str] = ()
) -> list[str]:
    """A warning about the changed settings that match a pattern such as `online.*`, if any do.

    A section that is just as a shipped configuration has it does not count as changed.
    """

    def is_changed(key: str) -> bool:
        section = key.partition(".")[0]
        return all(getattr(config, section) != getattr(load_config(n), section) for n in SHIPPED)

    keys = [
        key
        for key in _dotted(config.model_dump(exclude_defaults=True))
        # What is switched off stays off, as asked.
        if any(fnmatchcase(key, p) for p in patterns)
        and not key.endswith((".enabled", ".prune"))
        and key not in apart_from
        and is_changed(key)
    ]
    verb = "was" if len(keys) == 1 else "were"
    return [f"{', '.join(keys)} {verb} ignored: {reason}"] if keys else []


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"


def _validated(values: dict[str, Any], origin: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    given, place = first["input"], first["loc"]
    is_choice = first["type"] in ("enum", "literal_error") and isinstance(given, str)
    if is_choice and all(isinstance(part, str) for part in place):
        plain = unicodedata.normalize("NFKC", given).lower().rstrip(".")  # as in `metric: AUC.`
        if plain and plain != given:
            _assign(values, [str(part) for part in place], plain)
            return _validated(values, origin)
    raise InputError(f"{origin}: {_explain(first)}")


def _find(config: str | Path) -> Path:
    path = Path(config).expanduser()
    if path.exists() and not path.is_dir():
        return path
    if str(config) in SHIPPED:
        return SHIPPED[str(config)]
    raise InputError(
        f"{redact(str(config))}: no such config file; the shipped ones are {', '.join(SHIPPED)}"
    )


def _assign(values: dict[str, Any], key: list[str], value: Any) -> None:
    *parents, last = key
    for name in parents:
        below = values.get(name)
        if isinstance(below, str) and parents[:-1] == ["features", "columns"]:
            below = {"kind": below}
        # A copy, since YAML anchors may share one mapping among several keys.
        values[name] = dict(below) if isinstance(below, dict) else {}
        values = values[name]
    values[last] = value


def _explain(error: Mapping[str, Any]) -> str:
    parts = [str(part) for part in error["loc"]]
    key, given = ".".join(parts), redact_settings(error["input"])
    if error["type"] == "extra_forbidden":
        if isinstance(given, dict) and given and not _nearest(parts):
            parts.append(str(next(iter(given))))
        near = _nearest(parts)
        if near == key:
            return f"write {key!r} as nested keys, without the dot"
        return f"unknown key {key!r}" + (f"; did you mean {near!r}?" if near else "")
    if error["type"] == "model_type":
        return f"{key} holds settings of the form 'key: value', not a single value"
    message = error["msg"].removeprefix("Value error, ")
    if not key:  # it is about several sections, and names their settings
        return message
    shown = f", not {given!r}" if isinstance(given, str | int | float) else ""
    return f"{key}: {message[0].lower()}{message[1:]}{shown}"


def _nearest(parts: list[str]) -> str | None:
    """The known key that was probably meant: one beside it, else one in another section."""
    *parents, name = parts
    if parents[:2] == ["features", "columns"]:
        known = [".".join([*parents, option]) for option in ColumnConfig.model_fields]
    else:
        known = [*Config.model_fields, *(key for key, _ in settings())]
    if ".".join(parts) in known:
        return ".".join(parts)
    beside = [key for key in known if key.split(".")[:-1] == parents]
    for keys, cutoff in [(beside, 0.8), (known, 0.9), (beside, 0.55), (known, 0.7)]:
        by_name = {key.rpartition(".")[2].lower(): key for key in reversed(keys)}
        if close := difflib.get_close_matches(name.lower(), by_name, n=1, cutoff=cutoff):
            return by_name[close[0]]
    return None
