"""Writes a model of a table as one SQL query."""

import math
from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np

from lassoflow.core.errors import InputError
from lassoflow.models.standalone.runtime import (
    FIRST_SPECIAL_KEY,
    LARGEST_VALUE,
    Description,
    as_text,
    single,
)
from lassoflow.models.standalone.sql_categories import read_category
from lassoflow.models.standalone.sql_cells import MISSING_CODE, beyond, read_exposure, read_number
from lassoflow.models.standalone.sql_dates import date_code, date_part
from lassoflow.models.standalone.sql_syntax import (
    FENCE,
    Dialect,
    Steps,
    case,
    double,
    either,
    in_dialect,
    number,
    rounded_to_single,
    single_sum,
    text,
)

_TERMS_A_SUM = 40  # databases limit the depth of an expression
_LARGEST_MARGIN = 700  # PostgreSQL raises an error where EXP overflows
_SMALLEST_VALUE = 2.0**-150  # single precision rounds a smaller one to zero
_MISSING_LEVEL = "0.5e0"  # the levels of a number are whole
# Every name is qualified by its table, so no column of the user's can stand in for a result.
_QUERY = """\
-- A lassoflow model. It scores each row of the table or view named input.
{remark}SELECT {columns}, {outputs}
FROM input,
  {results};
"""
_ALL_ENGINES = """\
-- It runs on SQLite, DuckDB and PostgreSQL. Keep its comments: each engine skips the others' part.
"""

_NEXT_TERM = "\n        + "

Texts = tuple[str, ...]
# The expression of each table beside the input, by its name, and that of each output.
_Results = tuple[dict[str, str], list[str]]


def outputs_of(description: Description) -> tuple[str, ...]:
    """The columns that the query adds."""
    return ("probability", "prediction") if description["classes"] else ("prediction",)


def sql_query(description: Description, dialect: Dialect | None = None) -> str:
    """A SELECT of `input`'s columns, the `probability` if there are classes, and the `prediction`.

    Without a dialect, the query runs on all three engines.
    """
    _check(description)
    steps, names = Steps(), outputs_of(description)
    margins = [steps.named("score", double(m)) for m in _Margins(description, steps).expressions()]
    results, outputs = (_classes if description["classes"] else _value)(description, margins, steps)
    refused = [(_joined([*steps.refusals], " OR "), "NULL")] if steps.refusals else []
    tables = (
        _beside(steps.subquery(case(*refused, otherwise=result)), name)
        for name, result in results.items()
    )
    # Only DuckDB can leave out a column that the table may not have.
    others = f" NOT SIMILAR TO '(?i)^({'|'.join(names)})$'" if dialect == "duckdb" else ""
    query = _QUERY.format(
        remark=_how_to_read(description) + ("" if dialect else _ALL_ENGINES),
        columns=f"input.*{others}",
        outputs=", ".join(map("{} AS {}".format, outputs, names)),
        results=",\n  ".join(tables),
    )
    return in_dialect(query, dialect)


def _classes(model: Description, margins: list[str], steps: Steps) -> _Results:
    classes = [_label(label) for label in model["classes"]]
    if len(margins) == 1:
        probability = f"1 / (1 + EXP(-{_clipped(margins[0], _LARGEST_MARGIN)}))"
        threshold = number(model["threshold"])
        above, below = f"chance.value > {threshold}", f"chance.value <= {threshold}"
        label = case((above, classes[1]), (below, classes[0]))
        return {"chance": probability}, ["chance.value", label]
    top = _largest(margins, steps)
    powers = [f"EXP({_clipped(f'{m} - {top}', _LARGEST_MARGIN)})" for m in margins]
    is_top = [(f"{m} = {top}", c) for m, c in zip(margins, classes, strict=True)]
    results = {"chance": f"1 / {_joined(powers, ' + ')}", "likeliest": case(*is_top)}
    return results, ["chance.value", "likeliest.value"]


def _value(model: Description, margins: list[str], steps: Steps) -> _Results:
    (value,) = margins
    if model["link"] == "log":
        value = f"EXP({_clipped(value, model['largest_exponent'])})"
    if model["exposure"]:
        value = f"{read_exposure(steps, model['exposure'])} * {value}"
    return {"expected": value}, ["expected.value"]


def _how_to_read(model: Description) -> str:
    """The comment that opens the query of a number."""
    if model["classes"]:
        return ""
    is_log, exposure = model["link"] == "log", model["exposure"]
    lines = [f"prediction = {'exposure * ' * bool(exposure)}{'EXP(score)' if is_log else 'score'}"]
    if exposure:  # quoted as in Python, so that no name can end the comment
        lines.append(
            f"The exposure is column {exposure['column']!a}. NULL there counts as one unit."
        )
    lines.append("The first steps read the cells. A row with a cell that is unusable gets NULL.")
    if model["trees"]:
        lines.append("The score, near the end, adds up boosted trees.")
    else:
        lines.append("The score, near the end, is a base plus a term for each factor that applies.")
        lines += ["The comment beside a term says what it multiplies the prediction by."] * is_log
    return "".join(f"-- {line}\n" for line in lines)


def _beside(subquery: str, name: str) -> str:
    """A table beside each row of the input, whose column `value` is computed once for that row."""
    start = either(sqlite="JSON_EACH(JSON_ARRAY(", others="LATERAL (SELECT")
    end = either(sqlite="))", others=f"AS value {FENCE})")
    return f"{start} {subquery} {end} AS {name}"


def _check(model: Description) -> None:
    def refuse(reason: str) -> InputError:
        return InputError(f"SQL cannot score this model, since {reason}; export it as Python")

    if model["rows"] != "table":
        raise refuse("it reads numbered features and not a table")
    for family in model["families"]:
        if family["hashing"] or family["buckets"]:
            raise refuse("its features are hashed")
        if family["type"] not in ("categories", "quantity"):
            kind = "n-grams" if "unit" in family else "lists or maps"
            raise refuse(f"it reads column {family['column']!r} as {kind}")
    seen = {name: f"the query's own {name}" for name in outputs_of(model)}
    for name in model["columns"]:
        if (other := seen.setdefault(name.lower(), repr(name))) != repr(name):
            raise refuse(f"a database cannot tell column {name!r} from {other}")


class _Margins:
    """The SQL of each feature, and of the sums and trees over them."""

    def __init__(self, model: Description, steps: Steps) -> None:
        self._model, self._steps = model, steps
        self._conditions: dict[int, str] = {}  # of the features that are 0 or 1
        self._values: dict[int, str] = {}  # of the others
        self._scalings: dict[int, tuple[float, str]] = {}  # their scales, and their unit in words
        self._lookups: list[tuple[list[str], dict[Texts, int]]] = []
        self._sums: list[list[int]] = []
        crosses, known = [], defaultdict(set)
        for family in model["families"]:
            table = model["tables"][family["table"]]
            features = dict(zip(table["keys"], table["features"], strict=True))
            if family["type"] == "quantity":
                self._add_quantity(family, features)
                continue
            found = {
                self._texts(values, family): feature
                for values, feature in zip(table["values"], table["features"], strict=True)
            }
            crosses.append((family["fields"], found))
            for texts, (place, at) in product(found, enumerate(family["fields"])):
                known[at].add(texts[place])
        for check in model["checks"]:
            if "field" in check:
                known[check["field"]].add(check["value"])
        read = {
            at: steps.named(self._title(field := model["fields"][at]), self._field(field, texts))
            for at, texts in known.items()
        }
        for places, found in crosses:
            self._add_cross(places, [read[at] for at in places], found)
        self._add_rules(read)

    def expressions(self) -> list[str]:
        """The SQL of the margins: one for each class if there are over two, else just one."""
        model = self._model
        margins = [*map(self._linear, model["weights"], model["intercepts"])]
        if not (trees := model["trees"]):
            return margins
        center, scale = number(trees["center"]), number(trees["scale"])
        starts = [number(single(base)) for base in trees["base"] or []] or [
            f"{number(trees['linear_share'])} * (({linear} - {center}) / {scale})"
            for linear in (self._steps.named("linear", double(margin)) for margin in margins)
        ]
        forests: list[list[str]] = [[] for _ in margins]
        for output, root in zip(trees["outputs"], trees["roots"], strict=True):
            forests[output].append(self._tree(root))
        return [f"{center} + {scale} * {total}" for total in map(self._boosted, starts, forests)]

    def _boosted(self, start: str, trees: list[str]) -> str:
        start = self._steps.let(double(start))
        total = case((f"ABS({start}) > {number(_SMALLEST_VALUE)}", start), otherwise="0")
        for at in range(0, len(trees), _TERMS_A_SUM):
            total = self._steps.let(single_sum(total, trees[at : at + _TERMS_A_SUM]))
        return total

    def _column(self, field: Description) -> str:
        return (self._model["numbers"][field["number"]] if "number" in field else field)["column"]

    def _title(self, field: Description) -> str:
        kind = "" if field["type"] == "text" else field.get("part", field["type"])
        return f"{self._column(field)} {kind}"

    def _texts(self, values: list[Any] | None, family: Description) -> Texts:
        """The values of a feature's fields, all of which SQL needs in clear."""
        if values is not None and None not in values:
            return tuple(values)
        field = self._model["fields"][family["fields"][values.index(None) if values else 0]]
        column = self._column(field)
        cause, remedy = "did not save", "again"
        if values:
            cause, remedy = "masks as personal", "with features.mask_personal=false"
        raise InputError(
            f"SQL needs the values of column {column!r}, which this model {cause}. "
            f"Export it as Python or C, or train it {remedy}"
        )

    def _field(self, field: Description, known: set[str]) -> str:
        if field["type"] == "text":
            return read_category(self._steps, field, known)
        if field["type"] == "date":
            return date_part(self._steps, field)
        reading = self._model["numbers"][field["number"]]
        value = self._number(reading, field.get("edges", []))
        if field["type"] == "level":
            level = f"FLOOR({value} * {number(10.0 ** field['decimals'])} + 0.5e0)"
            return self._steps.let(f"COALESCE({level}, {_MISSING_LEVEL})")
        bins = [(f"{value} < {number(edge)}", str(at)) for at, edge in enumerate(field["edges"])]
        missing = (f"{value} IS NULL", str(MISSING_CODE))
        return self._steps.let(case(missing, *bins, otherwise=str(len(bins))))

    def _number(self, reading: Description, edges: list[float]) -> str:
        return self._steps.named(reading["column"], read_number(self._steps, reading, edges))

    def _add_cross(self, places: list[int], values: list[str], found: dict[Texts, int]) -> None:
        fields = [self._model["fields"][at] for at in places]
        literals = {tuple(map(_literal, fields, texts)): at for texts, at in found.items()}
        remarked = {tuple(map(_remarked, fields, texts)): at for texts, at in found.items()}
        self._lookups.append((values, remarked))
        for wanted, feature in literals.items():
            self._conditions[feature] = " AND ".join(map("{} = {}".format, values, wanted))

    def _add_rules(self, fields: dict[int, str]) -> None:
        model, edges = self._model, defaultdict[int, set[float]](set)
        for check in model["checks"]:
            if "number" in check:
                edges[check["number"]] |= {check["edge"]} - {None}
        numbers = {at: self._number(model["numbers"][at], sorted(edges[at])) for at in edges}

        def condition(check: Description) -> str:
            if "field" in check:
                wanted = _remarked(model["fields"][check["field"]], check["value"])
                return f"{fields[check['field']]} {'<>' if check['negated'] else '='} {wanted}"
            value = numbers[check["number"]]
            if check["edge"] is None:
                return f"{value} IS {'NOT ' * check['negated']}NULL"
            return f"{value} {'<' if check['negated'] else '>='} {number(check['edge'])}"

        conditions = [*map(condition, model["checks"])]
        for rule in model["rules"]:
            self._conditions[rule["feature"]] = " AND ".join(conditions[c] for c in rule["checks"])
        self._sums.append([rule["feature"] for rule in model["rules"]])

    def _add_quantity(self, family: Description, features: dict[int, int]) -> None:
        reading = self._model["numbers"][family["number"]]
        value = read = self._number(reading, family["edges"])
        edges, codes = [*map(number, family["edges"])], [*map(number, family["special"])]
        if codes:  # they get no value, bin or step
            ordinary = case((f"{read} NOT IN ({', '.join(codes)})", read))
            value = self._steps.named(f"{reading['column']} ordinary", ordinary)
        self._sums.append([*features.values()])
        for key, feature in features.items():
            if key == 0:
                ends = beyond(value, *family["clip"]) if family["clip"] else []
                clipped = self._steps.let(case(*ends, otherwise=value))
                scaled = self._steps.let(
                    double(_scaled(clipped, family["center"], family["scale"]))
                )
                title = f"{reading['column']} scaled"
                self._values[feature] = self._steps.named(title, rounded_to_single(scaled))
                self._scalings[feature] = family["scale"], _per_unit(family, reading)
            elif key == 1:
                self._conditions[feature] = f"{read} IS NULL"
            elif key >= FIRST_SPECIAL_KEY:
                self._conditions[feature] = f"{read} = {codes[key - FIRST_SPECIAL_KEY]}"
            elif key - 2 < family["steps_of_missing"]:
                self._conditions[feature] = f"({value} >= {edges[key - 2]} OR {read} IS NULL)"
            elif family["stepped"]:
                self._conditions[feature] = f"{value} >= {edges[key - 2]}"
            else:
                bounds = [f"{value} >= {edges[key - 3]}"] if key > 2 else []
                bounds += [f"{value} < {edge}" for edge in edges[key - 2 : key - 1]]
                bounds += [f"{value} <> 0"] * family["skip_zeros"]
                self._conditions[feature] = " AND ".join(bounds)

    def _linear(self, weights: list[float], intercept: float) -> str:
        """The sum, with a line for each weight."""
        terms = [f"\n          {number(intercept)}{self._remark(intercept, ' is the base')}"]
        for feature in (at for features in self._sums for at in features if at < len(weights)):
            if not (weight := weights[feature]):
                continue
            if feature in self._values:
                scale, words = self._scalings[feature]
                per_unit = self._remark(weight / scale, words)
                terms.append(f"{number(weight)} * {self._values[feature]}{per_unit}")
            else:
                term = case((self._conditions[feature], number(weight)), otherwise="0")
                terms.append(term + self._remark(weight))
        for values, features in self._lookups:
            if found := {
                literals: number(weights[at]) + self._remark(weights[at])
                for literals, at in sorted(features.items())
                if at < len(weights) and weights[at]
            }:
                terms.append(_lookup(values, found))
        return _joined(terms, _NEXT_TERM)

    def _remark(self, weight: float, end: str = "") -> str:
        """A comment on what a weight does to a number, if no trees come after it."""
        model = self._model
        if model["classes"] or model["trees"]:
            return ""
        if model["link"] == "log":
            return f" /* x {math.exp(min(weight, _LARGEST_MARGIN)):.6g}{end} */"
        return f" /* {weight:+.6g}{end} */" if end else ""

    def _tree(self, node: Any) -> str:
        """A tree as a CASE. Only a node's shallower child nests, so that deep trees parse."""
        branches = []
        while isinstance(node, list):
            condition, chosen, node = self._split(*node)
            if _depth(chosen) > _depth(node):
                condition, chosen, node = f"({condition}) IS NOT TRUE", node, chosen
            branches.append((condition, self._tree(chosen)))
        return case(*branches, otherwise=number(single(node)))

    def _split(
        self, feature: int, threshold: float, below: Any, others: Any, absent_is_below: bool
    ) -> tuple[str, Any, Any]:
        """A condition, the child where it holds, and the other. Zero counts as absent."""
        if feature in self._conditions:
            absent = below if absent_is_below else others
            return self._conditions[feature], below if threshold > 1 else others, absent
        # The bound lies between two singles, so an engine may misread its last digit.
        value, edge = self._values[feature], np.float32(threshold)
        bound = (float(edge) + float(np.nextafter(edge, np.float32("-inf")))) / 2
        condition = f"{value} < {number(bound)}"
        if absent_is_below != (edge > 0):
            condition += f" OR {value} = 0" if absent_is_below else f" AND {value} <> 0"
        return condition, below, others


def _literal(field: Description, value: str) -> str:
    if field["type"] == "level":
        return value or _MISSING_LEVEL
    if field["type"] == "bin":
        return value or str(MISSING_CODE)
    return text(value) if field["type"] == "text" else str(date_code(field["part"], value))


def _remarked(field: Description, value: str) -> str:
    """The literal, and a comment on what it stands for if it is a code."""
    literal = _literal(field, value)
    if field["type"] == "text":
        return literal
    meaning = value or "missing"
    if value and field["type"] == "bin":
        edges = [-math.inf, *field["edges"], math.inf]
        meaning = f"from {edges[int(value)]:.15g} to under {edges[int(value) + 1]:.15g}"
    elif value and field["type"] == "level":
        meaning = f"{int(value) / 10.0 ** field['decimals']:.15g}"
    return literal if meaning == literal else f"{literal} /* {meaning} */"


def _per_unit(family: Description, reading: Description) -> str:
    low, high = family["clip"] or (reading["low"], reading["high"])
    held = "" if low is None else f", with the value held between {low:.6g} and {high:.6g}"
    return f" for each unit above {family['center']:.6g}{held}"


def _label(label: Any) -> str:
    return text(label) if isinstance(label, str) else as_text(label).upper()


def _lookup(values: list[str], weights: dict[Texts, str], indent: str = "\n" + " " * 12) -> str:
    """The weight of the values' combination, or 0."""
    if not values:
        return weights[()]
    by_first: dict[str, dict[Texts, str]] = defaultdict(dict)
    for (first, *others), weight in weights.items():
        by_first[first][tuple(others)] = weight
    branches = (
        f"{indent}WHEN {first} THEN {_lookup(values[1:], rest, indent + '  ')}"
        for first, rest in by_first.items()
    )
    return f"CASE {values[0]}{''.join(branches)}{indent}ELSE 0 END"


def _depth(node: Any) -> int:
    return 1 + max(_depth(node[2]), _depth(node[3])) if isinstance(node, list) else 0


def _scaled(value: str, center: float, scale: float) -> str:
    """The scaled value, or 0 if missing. Bounds come first: PostgreSQL stops at an underflow."""
    distance = f"({value} - {number(center)})" if center else value
    limit = LARGEST_VALUE * scale
    return case(
        (f"{distance} < {number(-limit)}", number(-LARGEST_VALUE)),
        (f"{distance} > {number(limit)}", number(LARGEST_VALUE)),
        (f"ABS({distance}) > {number(_SMALLEST_VALUE * scale)}", f"{distance} / {number(scale)}"),
        otherwise="0",
    )


def _clipped(value: str, limit: float) -> str:
    return case(*beyond(value, -limit, limit), otherwise=value)


def _largest(values: list[str], steps: Steps) -> str:
    """The largest of the values, written with CASE since SQLite has no GREATEST."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    first, second = _largest(values[:half], steps), _largest(values[half:], steps)
    return steps.let(case((f"{first} > {second}", first), otherwise=second))


def _joined(terms: list[str], operator: str) -> str:
    if len(terms) <= _TERMS_A_SUM:
        return f"({operator.join(terms)})"
    starts = range(0, len(terms), _TERMS_A_SUM)
    return _joined([_joined(terms[at : at + _TERMS_A_SUM], operator) for at in starts], operator)
