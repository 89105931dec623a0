"""Reads YAML files, and values typed on the command line, into plain values."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml.reader import ReaderError

from lassoflow.core.errors import InputError, first_line

LARGEST_FILE = 1_000_000
_NULL = re.compile(r"(?:~|null|Null|NULL|)\Z")
_INTEGER = re.compile(r"(?:0|-?[1-9][0-9]{0,30})\Z")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, apart from nulls and plain integers.

    YAML's own rules would turn the label `no` into false and `010` into 8, and would let the
    second of two equal keys silently replace the first.
    """

    yaml_implicit_resolvers: ClassVar[dict] = {  # type: ignore[misc]
        None: [
            ("tag:yaml.org,2002:null", _NULL),
            ("tag:yaml.org,2002:int", _INTEGER),
            ("tag:yaml.org,2002:merge", re.compile(r"<<\Z")),
        ]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    """The settings in a file. An empty file holds none."""
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path}: a config file is at most {LARGEST_FILE:,} bytes")
    values = _parse(content, str(path))
    if values is not None and not isinstance(values, dict):
        raise InputError(f"{path}: expected settings of the form 'key: value'")
    return values or {}


def parse_value(text: str, origin: str) -> Any:
    """A value typed on the command line. Only lists, mappings and quoted text are YAML."""
    if len(text) > 1 and text[0] in "[{\"'":
        return _parse(text.encode(errors="surrogateescape"), origin)
    if _NULL.match(text):
        return None
    return int(text) if _INTEGER.match(text) else text


def _parse(content: bytes, origin: str) -> Any:
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{origin}{line}: {cause}") from None
    except ReaderError as error:
        number = content.count(b"\n", 0, error.position) + 1
        raise InputError(f"{origin}, line {number}: expected plain text in UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: not valid YAML: {first_line(error)}") from None
