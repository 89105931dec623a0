"""YAML as people save it, read into plain values."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from lassoflow.core.errors import InputError

LARGEST_FILE = 1_000_000
_NULL = re.compile(r"(?:~|null|Null|NULL|)\Z")
_INTEGER = re.compile(r"(?:0|-?[1-9][0-9]{0,30})\Z")
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_TAB_WIDTHS = (2, 4, 8)
_CURLY_QUOTED = re.compile(r"[“„‘].*[”“’]\Z")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, apart from nulls and plain integers.

    YAML's own rules would turn the label `no` into false, `010` into 8 and `1e-3` into text.
    """

    yaml_implicit_resolvers: ClassVar[dict] = {  # type: ignore[misc]
        None: [
            ("tag:yaml.org,2002:null", _NULL),
            ("tag:yaml.org,2002:int", _INTEGER),
            ("tag:yaml.org,2002:merge", re.compile(r"<<\Z")),
        ]
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise _problem(f"the key {key.value!r} appears twice", key)
            seen.add(key.value)
        return node

    def construct_scalar(self, node: Any) -> Any:
        if not getattr(node, "style", True) and _CURLY_QUOTED.match(node.value):
            raise _problem(f"{node.value} has curly quotes; type straight ones", node)
        return super().construct_scalar(node)


def _problem(message: str, node: yaml.Node) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=node.start_mark)


def read_yaml(path: Path) -> dict[str, Any]:
    """The settings in a file. An empty file holds none."""
    from bs4.dammit import UnicodeDammit  # loads slowly

    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path}: a config file is at most {LARGEST_FILE:,} bytes")
    if content in (b"", codecs.BOM_UTF8):
        return {}
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    values = _parse_lines(_tidied_lines(text or ""), path)
    if values is not None and not isinstance(values, dict):
        raise InputError(f"{path}: expected settings of the form 'key: value'")
    return values or {}


def parse_value(text: str, origin: str) -> Any:
    """A value typed on the command line. Only lists, mappings and quoted text are YAML."""
    if len(text) > 1 and text[0] in "[{\"'":
        return _parse(text, origin)
    if _NULL.match(text):
        return None
    return int(text) if _INTEGER.match(text) else text


def _tidied_lines(text: str) -> list[str]:
    """Without the traces of editors and web pages that YAML would trip on."""
    lines = [line.rstrip(" \t") for line in re.split(r"\r\n?|\n", text.replace("\u00a0", " "))]
    return ["" if line.startswith("```") else line for line in lines]


def _parse_lines(lines: list[str], path: Path) -> Any:
    """Beside spaces, a tab's width decides the nesting, so the usual widths must not disagree."""

    def parse(width: int) -> Any:
        text = _INDENT.sub(lambda indent: indent[0].expandtabs(width), "\n".join(lines))
        return _parse(text, str(path))

    indents = [(at, found[0]) for at, line in enumerate(lines) if (found := _INDENT.match(line))]
    mixed = [at for at, indent in indents if set(indent) != set(indents[0][1][0])]
    if not mixed:
        return parse(_TAB_WIDTHS[0])
    readings = []
    for width in _TAB_WIDTHS:
        with suppress(InputError):
            readings.append(parse(width))
    if not readings or any(reading != readings[0] for reading in readings):
        raise InputError(f"{path}, line {mixed[0] + 1}: tabs and spaces both indent; use spaces")
    return readings[0]


def _parse(text: str, origin: str) -> Any:
    try:
        documents = [d for d in yaml.load_all(text, _Loader) if d is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        raise InputError(f"{origin}: holds {len(documents)} YAML documents; keep one")
    return documents[0] if documents else None
