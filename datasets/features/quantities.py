"""Numeric columns: a scaled value, a bin or steps, and an indicator for missing."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from lassoflow.configs.features import Direction
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.edges import FLOAT32_ERROR
from lassoflow.datasets.features.family import Family, Spec, Terms
from lassoflow.datasets.features.operands import Condition, Operands
from lassoflow.datasets.numbers import LARGEST_NUMBER, UNREADABLE
from lassoflow.datasets.strings import as_bytes
from lassoflow.solvers.rows.csr import LARGEST_VALUE

VALUE_KEY, MISSING_KEY, FIRST_BIN_KEY = range(3)
FIRST_SPECIAL_KEY = 2000  # past the most bins that a column can have
KEYS_A_COLUMN = 2048
NO_CLIP = -LARGEST_NUMBER, LARGEST_NUMBER
_LARGEST_CENTER = 1e4  # in scales; beyond it, float32 would lose the differences between rows


class NumberColumn(Spec):
    """How to read a column's numbers, and the edges of its bins.

    Attributes
    ----------
    words : those that stood among the numbers in training. They count as missing.
    lenient : whether every other word counts as missing too. If not, it is refused.
    boolean : whether the likes of true and false are 1 and 0.
    unit : text that may stand before or after a number, in lower case.
    special : codes such as -999, which are no quantities.
    low, high : the range of training's other numbers. One beyond it is read as the nearer end.
    monotone : the only way in which the prediction may follow the number.
    typical : what a missing cell is read as, if training had too few to learn from.
    """

    name: str
    words: tuple[str, ...] = ()
    lenient: bool = False
    boolean: bool = False
    unit: str = ""
    special: tuple[float, ...] = ()
    low: float | None = None
    high: float | None = None
    edges: tuple[float, ...] = ()
    monotone: Direction | None = None
    typical: float | None = None

    @property
    def sign(self) -> int:
        """The sign that a weight may have if its feature rises with the number, or 0 for any."""
        return {"increasing": 1, "decreasing": -1, None: 0}[self.monotone]

    def as_written(self, cells: Cells) -> np.ndarray:
        """The numbers, whatever their range. NaN stands for missing."""
        return cells.numbers(self.name, self.lenient, self.boolean, self.words, self.unit)

    def read(self, cells: Cells) -> np.ndarray:
        numbers = self.as_written(cells)
        read = numbers if self.low is None else np.clip(numbers, self.low, self.high)
        for code, tolerance in zip(self.special, self.tolerances, strict=True):
            read = np.where(np.abs(numbers - code) <= tolerance, code, read)
        return read if self.typical is None else np.where(np.isnan(read), self.typical, read)

    @property
    def tolerances(self) -> list[float]:
        """How far float32 may have moved each special code, short of any other value."""
        values = {*self.special, self.low or 0, self.high or 0}
        gaps = (min((abs(v - code) for v in values - {code}), default=0) for code in self.special)
        pairs = zip(self.special, gaps, strict=True)
        return [min(FLOAT32_ERROR * abs(code), gap / 3) for code, gap in pairs]

    def bins(self, numbers: np.ndarray | float) -> np.ndarray:
        return np.searchsorted(self.edges, numbers, side="right")

    def bin_range(self, position: int) -> tuple[float, float]:
        edges = -np.inf, *self.edges, np.inf
        return edges[position], edges[position + 1]

    def bin_names(self) -> list[str]:
        edges = ["-inf", *(f"{edge:.15g}" for edge in self.edges), "inf"]
        return [f"[{low}, {high})" for low, high in pairwise(edges)]


class Quantity(Family):
    """The features of a numeric column. A special code has one of its own, and no other.

    A feature's operand is its key: the value, missing, or the position of a bin, step or code.

    Attributes
    ----------
    clip : the scaled value follows the number within this range, and is level outside it.
    logarithmic : the value is sign(x) log(1 + |x|), which needs no fitted scale.
    stepped : each edge t gives a feature x ≥ t, and there are no bins.
    has_given_edges : the user gave the edges, so nothing may cut the number anywhere else.
    usual : a missing number has the steps of this one, so its own weight says how it differs.
    """

    open_ended: ClassVar[bool] = False

    type: Literal["quantity"] = "quantity"
    column: NumberColumn
    scaled: bool = True
    center: float = 0.0
    scale: float = 1.0
    logarithmic: bool = False
    skip_zeros: bool = False
    stepped: bool = False
    clip: tuple[float, float] | None = None
    has_given_edges: bool = False
    usual: float | None = None

    @property
    def title(self) -> str:
        return self.column.name

    @property
    def inputs(self) -> dict[str, str]:
        return {self.column.name: "numeric"}

    @classmethod
    def over_range(cls, column: NumberColumn) -> "Quantity":
        """For a column of which only the range is known."""
        low, high = column.low or 0.0, column.high or 0.0
        return cls(column=column, center=low, scale=(high - low) / 10 or 1.0, clip=NO_CLIP)

    def raw(self) -> "Quantity":
        """The number for trees: unscaled, and shifted only if float32 could not hold it."""
        is_shifted = self.clip and abs(self.center) > _LARGEST_CENTER * self.scale
        column = self.column.model_copy(update={"edges": ()})
        # Trees that keep an order cannot set a code apart by its value, so it keeps its feature.
        clip = NO_CLIP if column.monotone and self.special else None
        return Quantity(column=column, center=self.center if is_shifted else 0.0, clip=clip)

    @property
    def unbinned_keys(self) -> list[int]:
        codes = range(FIRST_SPECIAL_KEY, FIRST_SPECIAL_KEY + len(self.special))
        return [VALUE_KEY, MISSING_KEY, *codes]

    @property
    def special(self) -> tuple[float, ...]:
        """The codes that have features. Trees can set a code apart by its value."""
        return self.column.special if self.clip else ()

    @property
    def steps_of_missing(self) -> int:
        """How many of the steps, from the first, a missing number has."""
        return int(self.column.bins(self.usual)) if self.stepped and self.usual is not None else 0

    def with_edges(self, edges: tuple[float, ...], *, stepped: bool) -> "Quantity":
        column = self.column.model_copy(update={"edges": edges})
        return self.model_copy(update={"column": column, "stepped": stepped})

    def signs(self, keys: np.ndarray) -> np.ndarray:
        """The sign that each key's weight may have. Missing and the codes are outside the order."""
        return self.column.sign * ((keys != MISSING_KEY) & (keys < FIRST_SPECIAL_KEY))

    def key_names(self) -> dict[int, str]:
        name, edges = self.column.name, self.column.edges
        if self.stepped:
            ranges = [f"{name} ≥ {edge:.15g}" for edge in edges]
        else:
            ranges = [f"{name}={interval}" for interval in self.column.bin_names() if edges]
        codes = (f"{name}={code:.15g} (special)" for code in self.special)
        names = dict(enumerate([name, f"{name}=(missing)", *ranges]))
        return names | dict(enumerate(codes, FIRST_SPECIAL_KEY))

    def name_parts(self, operands: Operands) -> list[pa.Array]:
        names = self.key_names()
        return [pa.array([names[int(key)] for key in operands[0].to_pylist()], pa.large_string())]

    def conditions(self, operands: Sequence[bytes]) -> tuple[Condition, ...]:
        name, key = self.column.name, int(operands[0])
        if key < FIRST_BIN_KEY:
            return (Condition(name, "number" if key == VALUE_KEY else "missing"),)
        if key >= FIRST_SPECIAL_KEY:
            return (Condition(name, "equals", self.special[key - FIRST_SPECIAL_KEY]),)
        if self.stepped:
            return (Condition(name, "at_least", self.column.edges[key - FIRST_BIN_KEY]),)
        return (Condition(name, "within", self.column.bin_range(key - FIRST_BIN_KEY)),)

    def expected_terms(self, cells: Cells) -> int:
        return cells.n_rows * (1 + self.stepped * len(self.column.edges) // 2)

    def occurrences(self, cells: Cells) -> Terms:
        return Quantities(members=(self,)).occurrences(cells)


class Quantities(Family):
    """Numeric columns, computed as one matrix. Member m's key k is m * KEYS_A_COLUMN + k."""

    open_ended: ClassVar[bool] = False

    members: tuple[Quantity, ...]

    @property
    def title(self) -> str:
        return "numbers"

    @cached_property
    def inputs(self) -> dict[str, str]:
        return {member.column.name: "numeric" for member in self.members}

    @cached_property
    def _settings(self) -> np.ndarray:
        settings = [
            (m.center, m.scale, m.scaled, m.logarithmic, m.skip_zeros, len(m.column.edges))
            for m in self.members
        ]
        return np.array(settings, np.float64).T[:, :, None]

    @cached_property
    def _bounds(self) -> np.ndarray:
        """For each column, the ends of training's range and then those of `clip`."""
        ends = [(m.column.low, m.column.high, *(m.clip or (None, None))) for m in self.members]
        bounds = np.array(ends, np.float64)
        return np.where(np.isnan(bounds), [-np.inf, np.inf] * 2, bounds).T[:, :, None]

    @cached_property
    def _typical(self) -> np.ndarray:
        """NaN for a column whose missing cells stay missing."""
        return np.array([member.column.typical for member in self.members], np.float64)[:, None]

    @cached_property
    def _with_special(self) -> list[int]:
        return [at for at, member in enumerate(self.members) if member.column.special]

    def occurrences(self, cells: Cells) -> Terms:
        center, scale, scaled, logarithmic, skip_zeros, n_edges = self._settings
        _, numbers = self._read(cells)
        missing, binned = np.isnan(numbers), np.flatnonzero(n_edges)
        standardized = (np.clip(numbers, *self._bounds[2:]) - center) / scale
        standardized = np.clip(standardized, -LARGEST_VALUE, LARGEST_VALUE)
        if logarithmic.any():
            standardized = np.where(
                logarithmic, np.sign(numbers) * np.log1p(np.abs(numbers)), standardized
            )
        # By row, column, and then the value and the bin.
        values = np.zeros((cells.n_rows, len(numbers), 1 + bool(len(binned))), np.float32)
        keys = np.empty(values.shape, np.uint64)
        firsts = np.arange(len(numbers)) * KEYS_A_COLUMN
        values[:, :, 0] = np.where(missing, 1, standardized * scaled).T
        keys[:, :, 0] = firsts + np.where(missing.T, MISSING_KEY, VALUE_KEY)
        for member in self._with_special:
            for key, code in enumerate(
                self.members[member].special, firsts[member] + FIRST_SPECIAL_KEY
            ):
                rows = numbers[member] == code
                keys[rows, member, 0], values[rows, member, 0] = key, 1
                missing[member, rows] = True  # so that it gets no bin
        counts = np.ones(values.shape, np.int16)
        for at in binned:
            bins, stepped = self.members[at].column.bins(numbers[at]), self.members[at].stepped
            keys[:, at, 1] = firsts[at] + FIRST_BIN_KEY + (0 if stepped else bins)
            is_kept = (numbers[at] != 0) | (stepped or not skip_zeros[at, 0])
            values[:, at, 1], counts[:, at, 1] = ~missing[at] & is_kept, bins if stepped else 1
            if steps := self.members[at].steps_of_missing:
                gaps = np.isnan(numbers[at])
                values[gaps, at, 1], counts[gaps, at, 1] = 1, steps
        counts *= values != 0
        indptr, counts = np.append(0, counts.sum(axis=(1, 2)).cumsum()), counts.ravel()
        found = np.repeat(keys, counts)
        if counts.max(initial=0) > 1:  # a number's steps take the keys from its first one on
            starts = np.repeat(counts.cumsum() - counts, counts)
            found += (np.arange(len(found)) - starts).astype(np.uint64)
        return Terms(indptr, found, np.repeat(values, counts), lambda at: key_operands(found[at]))

    def beyond_range(self, cells: Cells) -> np.ndarray:
        """Marks the cells, of shape (columns, rows), that lie outside training's range."""
        written, read = self._read(cells)
        # A float32 copy of the highest value is not beyond it.
        return np.abs(written - read) > FLOAT32_ERROR * np.abs(written)

    def _read(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The numbers as written and as read. A column with words or codes reads its own."""
        written, forms = cells.parsed_together(list(self.inputs))
        odd = ((forms == UNREADABLE) | (np.abs(written) > LARGEST_NUMBER)).any(axis=1)
        for at in np.flatnonzero(odd).tolist():
            written[at] = self.members[at].column.as_written(cells)
        read = np.clip(written, *self._bounds[:2])
        np.copyto(read, self._typical, where=np.isnan(read))
        for at in self._with_special:
            read[at] = self.members[at].column.read(cells)
        return written, read


def key_operands(keys: np.ndarray) -> Operands:
    """The operands of numeric columns' features, from their keys."""
    return [as_bytes(pa.array(keys % KEYS_A_COLUMN))]
