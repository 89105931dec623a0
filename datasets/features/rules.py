"""Rules: features that are 1 where a few tests all hold, as `minutes ≥ 264 & voicemail=no` does."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache, reduce
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from lassoflow.datasets.features.categories import Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.hashing import hash_strings
from lassoflow.datasets.features.operands import Condition, Operands
from lassoflow.datasets.features.quantities import NumberColumn

RULE_KEY = 0
_REMEMBERED = 4096  # values, since many rules share each

Reader = NumberColumn | Field


class Check(Spec):
    """One test of a rule.

    Attributes
    ----------
    field : what is read. If there is an `edge`, that is the number of `field.binned`.
    edge : the number must be at least this or, if `negated`, below it. A missing one is neither.
    value : without an edge, the field's operand must be this or, if `negated`, any other. That of
        a missing cell is empty.
    is_free : whether it tests a number that may be cut anywhere, and so by trees too.
    """

    field: Field
    edge: float | None = None
    value: str = ""
    negated: bool = False
    is_free: bool = False

    @property
    def reader(self) -> Reader:
        """A number, if its size is tested or whether it is missing. Otherwise the field."""
        return self.field.binned if self.field.binned and not self.value else self.field

    @property
    def key(self) -> int:
        """The hash of `value`, as `field.hashes` gives it."""
        return _key(self.field, self.value)

    @property
    def sign(self) -> int:
        """The sign that a monotone number needs of the weight of a rule with this test, or 0."""
        if self.edge is None or not self.field.binned:
            return 0
        return self.field.binned.sign * (-1 if self.negated else 1)

    @property
    def name(self) -> str:
        title = self.field.title
        if self.edge is not None:
            return f"{title} {'<' if self.negated else '≥'} {self.edge:.15g}"
        return f"{title}{'≠' if self.negated else '='}{_spelt(self.field, self.value)}"

    @property
    def condition(self) -> Condition:
        if self.edge is not None:
            return Condition(self.field.column, "below" if self.negated else "at_least", self.edge)
        return self.field.condition(self.value.encode())._replace(negated=self.negated)

    def holds(self, cells: Cells) -> np.ndarray:
        return cells.once(("holds", self), lambda: self.passes(_read(self.reader, cells)))

    def passes(self, read: np.ndarray) -> np.ndarray:
        """Whether it holds for each of these numbers or keys, as its `reader` gives them."""
        if self.edge is not None:
            return read < self.edge if self.negated else read >= self.edge
        is_equal = read == np.uint64(self.key) if isinstance(self.reader, Field) else np.isnan(read)
        return is_equal != self.negated


def _read(reader: Reader, cells: Cells) -> np.ndarray:
    if isinstance(reader, Field):
        return reader.hashes(cells)
    return cells.once(("read", reader), lambda: reader.read(cells))


def as_operand(value: str) -> pa.Array:
    return pa.array([value.encode()], pa.large_binary())


@lru_cache(_REMEMBERED)
def _key(field: Field, value: str) -> int:
    return int(hash_strings(field.keyed_text(as_operand(value)))[0])


@lru_cache(_REMEMBERED)
def _spelt(field: Field, value: str) -> str:
    return field.names(as_operand(value))[0].as_py().removeprefix(f"{field.title}=")


def _no_operands(at: np.ndarray) -> Operands:
    return [pa.repeat(pa.scalar(b"", pa.large_binary()), len(at))]


class Rule(Family):
    """A family of one feature, so that a model keeps, and reads the columns of, only its own."""

    open_ended: ClassVar[bool] = False

    type: Literal["rule"] = "rule"
    checks: tuple[Check, ...]

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(check.field for check in self.checks)

    @cached_property
    def title(self) -> str:
        return " & ".join(check.name for check in self.checks)

    @property
    def inputs(self) -> dict[str, str]:
        return {field.column: field.kind for field in self.fields}

    @property
    def sign(self) -> int:
        """The sign that its weight may have, or 0 for any. No rule's tests need both."""
        return next((check.sign for check in self.checks if check.sign), 0)

    @property
    def is_free(self) -> bool:
        """Whether trees can make it for themselves, from the raw numbers."""
        return all(check.is_free for check in self.checks)

    def expected_terms(self, cells: Cells) -> int:
        return cells.n_rows // 4

    def occurrences(self, cells: Cells) -> Terms:
        holds = reduce(np.logical_and, (check.holds(cells) for check in self.checks))
        indptr = np.append(0, np.cumsum(holds))
        return Terms(indptr, np.full(indptr[-1], RULE_KEY, np.uint64), None, _no_operands)

    def name_parts(self, operands: Operands) -> list[pa.Array]:
        """The whole name as one part, since a rule has no operand that could be masked."""
        return [pa.array([self.title] * len(operands[0]), pa.large_string())]

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        return tuple(check.condition for check in self.checks)


class _Sieve(NamedTuple):
    """The rules that each reading of one column leaves standing.

    Attributes
    ----------
    marks : the keys that are tested; or -inf, the edges and NaN. Both are sorted.
    standing : a row of bits, one a rule, for each mark. Any other key gets a further row.
    """

    reader: Reader
    marks: np.ndarray
    standing: np.ndarray

    @classmethod
    def of(cls, reader: Reader, checks: Sequence[tuple[int, Check]], n_rules: int) -> "_Sieve":
        """Each check comes with the position of its rule."""
        if isinstance(reader, Field):
            keys = {check.key for _, check in checks}
            other = min({*range(len(keys) + 1)} - keys)
            tried = np.array([*sorted(keys), other], np.uint64)
            marks = tried[:-1]
        else:
            edges = sorted({check.edge for _, check in checks if check.edge is not None})
            tried = marks = np.array([-np.inf, *edges, np.nan])
        standing = np.ones((len(tried), n_rules), bool)
        for at, check in checks:
            standing[:, at] &= check.passes(tried)
        return cls(reader, marks, np.packbits(standing, axis=1))

    def sift(self, cells: Cells) -> np.ndarray:
        read = _read(self.reader, cells)
        places = self.marks.searchsorted(read, side="right") - 1
        if isinstance(self.reader, Field):
            places[self.marks[places] != read] = -1
        return self.standing.take(places, axis=0)


class Rules(Family):
    """Rules that are computed as one, with one look-up a column. Member m's key is m."""

    open_ended: ClassVar[bool] = False

    members: tuple[Rule, ...]

    @property
    def title(self) -> str:
        return "rules"

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(dict.fromkeys(field for member in self.members for field in member.fields))

    @cached_property
    def inputs(self) -> dict[str, str]:
        return {field.column: field.kind for field in self.fields}

    @cached_property
    def _sieves(self) -> list[_Sieve]:
        by_reader = defaultdict(list)
        for at, member in enumerate(self.members):
            for check in member.checks:
                by_reader[check.reader].append((at, check))
        return [_Sieve.of(*pair, len(self.members)) for pair in by_reader.items()]

    def expected_terms(self, cells: Cells) -> int:
        return len(self.members) * self.members[0].expected_terms(cells)

    def occurrences(self, cells: Cells) -> Terms:
        count = len(self.members)
        standing = reduce(np.bitwise_and, (sieve.sift(cells) for sieve in self._sieves))
        found = np.flatnonzero(np.unpackbits(standing, axis=1, count=count).view(bool))
        starts = np.arange(cells.n_rows + 1) * count
        indptr = found.searchsorted(starts)
        found -= np.repeat(starts[:-1], np.diff(indptr))
        return Terms(indptr, found.view(np.uint64), None, _no_operands)


def with_rules_as_one(families: Sequence[Family]) -> list[Family]:
    """Families that read the same columns in the same ways, and are far fewer to look through."""
    others = [family for family in families if not isinstance(family, Rule)]
    rules = tuple(family for family in families if isinstance(family, Rule))
    return [*others, Rules(members=rules)] if rules else others
