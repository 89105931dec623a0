"""Writes a model as one C file: its description as constants, amid the files of `c_runtime`."""

import re
import textwrap
from collections import deque
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.datasets.features.hashing import GOLDEN
from lassoflow.datasets.features.scanning import filter_bits
from lassoflow.models.standalone.letters import letters_for
from lassoflow.models.standalone.runtime import TICKS_A_SECOND, Description, as_text, text_key

TREES_AT_ONCE = 8
_WIDTH = 100


def c_source(description: Description) -> str:
    """A C file that scores rows. A model whose one column is bytes also gets a `main`."""
    families = description["families"]
    for family in families:
        if family["type"] == "ngrams" and family["unit"] != "bytes":
            raise InputError(
                f"the C export cannot split column {family['column']!r} into {family['unit']}, "
                "as this model does; export it as Python"
            )
    constants = _Constants(description)
    constants.add_letters(_category_texts(description))
    parts = [_runtime("interface.h"), "#ifndef LASSOFLOW_DECLARATIONS_ONLY"]
    parts += [_runtime("description.h"), "/* The model */", *constants.lines]
    parts += [_runtime("cells.c"), _runtime("scoring.c")]
    if len(description["columns"]) == 1 and {"max_bytes" in family for family in families} == {
        True
    }:
        most = max(family["max_bytes"] or np.inf for family in families)
        parts += [f"#define MOST_BYTES ((size_t){0 if most == np.inf else most})"]
        parts += [_runtime("scanner.c")]
    return "\n\n".join([*parts, "#endif\n"])


def _category_texts(model: Description) -> list[str] | None:
    """The categories and tags that the model knows, or None if it has only the keys of some."""
    texts: list[str] = [check["value"] for check in model["checks"] if "value" in check]
    for family in model["families"]:
        if "fields" in family or "ignored" in family:
            for values in model["tables"][family["table"]].get("values", [None]):
                if values is None or None in values:
                    return None
                texts += values
    return texts


def _runtime(name: str) -> str:
    return files(__package__).joinpath("c_runtime", name).read_text(encoding="utf-8").rstrip()


class _Constants:
    """The lines of C that define a description."""

    def __init__(self, model: Description) -> None:
        self.lines: list[str] = []
        self._columns = {name: at for at, name in enumerate(model["columns"])}
        self._tables = [self._table(table) for table in model["tables"]]
        self._sizes = [len(table["keys"]) for table in model["tables"]]
        for kind in "columns", "classes":
            texts = ",\n    ".join([*(_string(as_text(text)) for text in model[kind]), "NULL"])
            self.lines.append(
                f"const int lassoflow_n_{kind} = {len(model[kind])};\n"
                f"const char *const lassoflow_{kind}[] = {{\n    {texts}}};"
            )
        self._counted("number_reading", "NUMBERS", [*map(self._number, model["numbers"])])
        self._counted("field", "FIELDS", [*map(self._field, model["fields"])])
        self._counted("family", "FAMILIES", [*map(self._family, model["families"])])
        self._add_rules(model["rules"], model["checks"])
        weights = np.array(model["weights"])
        self._array("double", weights.T.ravel().tolist(), "WEIGHTS")
        self._array("double", model["intercepts"], "INTERCEPTS")
        features = [feature for table in model["tables"] for feature in table["features"]]
        n_features = 1 + max([0, *features, *(rule["feature"] for rule in model["rules"])])
        if model["trees"]:
            self._add_trees(model["trees"], n_features, len(weights))
        self.lines += [
            f"enum {{ N_MARGINS = {len(weights)}, N_WEIGHTED = {weights.shape[1]}, "
            f"N_FEATURES = {n_features}, IS_SPARSE = {model['rows'] != 'table':d} }};\n"
            + self._outcome(model)
        ]

    def _outcome(self, model: Description) -> str:
        """The constants that turn margins into a prediction."""
        if model["classes"]:
            return f"#define HAS_CLASSES 1\nstatic const double THRESHOLD = {model['threshold']!r};"
        exposure = model["exposure"] or {"column": None, "low": 1.0, "high": 1.0}
        return (
            f"#define HAS_CLASSES 0\nenum {{ IS_LOG = {model['link'] == 'log':d}, "
            f"EXPOSURE_COLUMN = {self._columns.get(exposure['column'], -1)} }};\n"
            f"static const double LARGEST_EXPONENT = {model['largest_exponent']!r}, "
            f"LEAST_EXPOSURE = {exposure['low']!r}, LARGEST_EXPOSURE = {exposure['high']!r};"
        )

    def add_letters(self, texts: Iterable[str] | None) -> None:
        composed, lowered = letters_for(texts)
        pairs = {ord(pair[0]) << 32 | ord(pair[1]): to for pair, to in composed.items()}
        pairs |= {ord(capital): small for capital, small in lowered.items()}
        items = [f"{{{key:#x},{ord(pairs[key]):#x}}}" for key in sorted(pairs)]
        self._counted("letter", "LETTERS", items)

    def _array(self, kind: str, items: Sequence[Any], name: str = "") -> str:
        """Define an array and return its name. C has no empty arrays, so it gets a zero."""
        name = name or f"PART_{len(self.lines)}"
        nothing = "0" if kind in ("double", "float", "int", "int32_t") else "{0}"
        text = ", ".join(map(str, items)) or nothing
        wrapped = textwrap.wrap(text, _WIDTH - 4, break_long_words=False, break_on_hyphens=False)
        self.lines.append("\n    ".join([f"static const {kind} {name}[] = {{", *wrapped]) + "};")
        return name

    def _counted(self, kind: str, name: str, items: Sequence[str]) -> None:
        self._array(kind, items, name)
        self.lines[-1] += f"\nenum {{ N_{name} = {len(items)} }};"

    def _table(self, table: Description) -> str:
        keys = table["keys"]
        bits = len(keys).bit_length() + 1
        slots = [0] * (1 << bits)
        starts = np.array(keys, np.uint64) * GOLDEN >> np.uint64(64 - bits)
        for position, at in enumerate(starts.tolist(), 1):
            while slots[at]:
                at = (at + 1) % len(slots)
            slots[at] = position
        columns = zip(keys, table["features"], table["idf"] or [1.0] * len(keys), strict=True)
        entries = self._array("entry", [f"{{{key:#x},{f},{idf!r}f}}" for key, f, idf in columns])
        return f"{{{entries}, {self._array('int32_t', slots)}, {len(keys)}, {bits}}}"

    def _reading(self, part: Description) -> dict[str, Any]:
        """The members that numbers, fields and families share."""
        members = {
            "column": self._columns.get(part.get("column")),
            "ignored": " | ".join(part.get("ignored", ())).upper(),
            "number": part.get("number"),
        }
        for name in "edges", "special", "tolerances", "codes", "placeholders":
            if values := part.get(name):
                members |= {name: self._array("double", values), f"n_{name}": len(values)}
        if words := part.get("words"):
            members["words"] = self._array("char *const", [*map(_string, words), "NULL"])
        return members

    def _number(self, number: Description) -> str:
        members = {name: number[name] for name in ("lenient", "boolean", "low", "high", "typical")}
        members |= {"has_typical": number["typical"] is not None}
        members |= {"has_range": number["low"] is not None, **self._reading(number)}
        return _struct(members | {"unit": number["unit"] and _string(number["unit"])})

    def _field(self, field: Description) -> str:
        kind = field["part"] if field["type"] == "date" else field["type"]
        members = {"type": kind.upper(), **self._reading(field)}
        if field["type"] == "bin":
            keys = [hex(text_key(label)) for label in [*field["labels"], ""]]
            members["keys"] = self._array("uint64_t", keys)
        elif field["type"] == "level":
            members["factor"] = 10.0 ** field["decimals"]
        elif form := field.get("form"):
            members["factor"] = TICKS_A_SECOND.get(form)
            members["form"] = "TICKS" if form in TICKS_A_SECOND else form.upper()
        return _struct(members | {"has_zone": (z := field.get("zone")) is not None, "zone": z})

    def _family(self, family: Description) -> str:
        members = {name: family[name].upper() for name in ("type", "weighting")}
        members |= {"table": self._tables[family["table"]], **self._reading(family)}
        for name in "hashing", "buckets":
            members[name] = family[name] and "{{{salt:#x}, {bits}}}".format(**family[name])
        plain = "normalize scaled logarithmic skip_zeros stepped steps_of_missing center scale"
        members |= {n: family.get(n) for n in [*plain.split(), "shortest", "longest", "max_bytes"]}
        if clip := family.get("clip"):
            members |= {"has_clip": True, "low": clip[0], "high": clip[1]}
        if fields := family.get("fields"):
            members |= {"fields": self._array("int", fields), "n_fields": len(fields)}
        if shifts := family.get("shifts"):
            items = [
                f"{{{int(key):#x},{presence or 0:#x},{offset!r},{presence is not None:d}}}"
                for key, (offset, presence) in shifts.items()
            ]
            members |= {"shifts": self._array("shift", items), "n_shifts": len(items)}
        if length := family.get("length"):
            bits = filter_bits(self._sizes[family["table"]])
            members |= {"shortest": length, "longest": length, "filter_bits": bits}
        return _struct(members)

    def _add_rules(self, rules: list[Description], checks: list[Description]) -> None:
        self._counted("rule_check", "CHECKS", [*map(_check, checks)])
        self._array("int", [at for rule in rules for at in rule["checks"]], "RULE_CHECKS")
        self._counted("rule", "RULES", [f"{{{r['feature']},{len(r['checks'])}}}" for r in rules])

    def _add_trees(self, trees: Description, n_features: int, n_margins: int) -> None:
        """Define the trees breadth first, so that siblings adjoin. Empty trees fill a group."""
        spare = -len(trees["roots"]) % TREES_AT_ONCE
        nodes: list[str] = []
        roots, depths = [], []
        for tree in trees["roots"] + [0.0] * spare:
            roots.append(len(nodes))
            waiting = deque([(tree, 0)])
            while waiting:
                node, depth = waiting.popleft()
                if not isinstance(node, list):
                    nodes.append(f"{{{n_features},{node!r}f,0,{len(nodes)}}}")
                    continue
                feature, threshold, below, others, absent_is_below = node
                first = len(nodes) + 1 + len(waiting)
                nodes.append(f"{{{feature},{threshold!r}f,{first},{first + 1 - absent_is_below}}}")
                waiting += [(below, depth + 1), (others, depth + 1)]
            depths.append(depth)
        self._array("node", nodes, "NODES")
        self._array("int32_t", roots, "ROOTS")
        self._array("int", np.reshape(depths, (-1, TREES_AT_ONCE)).max(axis=1).tolist(), "DEPTHS")
        self._array("int", trees["outputs"] + [0] * spare, "OUTPUTS")
        self._array("float", [f"{v!r}f" for v in trees["base"] or [0.0] * n_margins], "BASE")
        self.lines.append(
            f"#define N_TREES {len(roots)}\n#define TREES_AT_ONCE {TREES_AT_ONCE}\n"
            f"static const double LINEAR_SHARE = {trees['linear_share']!r}, "
            f"CENTER = {trees['center']!r}, SCALE = {trees['scale']!r};"
        )


def _check(check: Description) -> str:
    if "field" in check:
        members = {"test": "EQUALS", "of": check["field"], "key": hex(check["key"])}
    else:
        test = "IS_MISSING" if check["edge"] is None else "AT_LEAST"
        members = {"test": test, "of": check["number"], "edge": check["edge"]}
    return _struct(members | {"negated": check["negated"]})


def _struct(members: dict[str, Any]) -> str:
    """A struct's initializer. It leaves out the members that are zero."""
    given = (f".{name}={1 if value is True else value}" for name, value in members.items() if value)
    return f"{{{', '.join(given) or 0}}}"


def _string(text: str) -> str:
    """A literal in which nothing can end the string or line, or start a comment or trigraph."""
    escaped = re.sub(rb"[^\w.-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'
