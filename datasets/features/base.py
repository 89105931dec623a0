"""The base class of featurizers, which turn raw rows into a sparse matrix."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.core.storage import Manifest
from lassoflow.datasets.features.cells import Batch, Cells, even_slices
from lassoflow.datasets.features.definitions import Definitions, whole_names
from lassoflow.datasets.features.family import CsrRows, Family, to_scipy
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.operands import Condition, Operands, are_masked
from lassoflow.datasets.features.planner import AnyFamily, Families
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.rules import with_rules_as_one
from lassoflow.datasets.features.scanning import ByteGram

ColumnIndices = Sequence[int] | np.ndarray


# Working memory is some tens of bytes a term.
TERMS_AT_ONCE = 1_500_000


def expected_terms(families: Sequence[Family], batch: pa.Table) -> int:
    cells = Cells(batch)
    return sum(family.expected_terms(cells) for family in families)


class FeaturizerManifest(Manifest):
    FILE = "featurizer.json"

    families: Families
    n_features: int
    stream_bits: int | None = None


class Featurizer(ABC):
    """Turns raw rows into a sparse matrix, the same way in training and serving.

    A model's `featurizer` computes its selected features, and a store's computes all of them.

    Attributes
    ----------
    n_features : the matrix's width.

    Examples
    --------
    >>> from lassoflow.models import load_model
    >>> featurizer = load_model("model").featurizer
    >>> red = featurizer.select([featurizer.names().index("colour=red")])
    >>> red.transform(pa.table({"colour": ["red", "blue"]})).toarray().tolist()
    [[1.0], [0.0]]
    >>> ((condition,),) = red.conditions()
    >>> condition.column, condition.test, condition.value
    ('colour', 'equals', 'red')
    """

    families: tuple[AnyFamily, ...]
    n_features: int

    @cached_property
    def input_columns(self) -> dict[str, str]:
        """The kind of each column that `transform` reads."""
        kinds: dict[str, str] = {}
        for family in self.families:
            for name, kind in family.inputs.items():
                kinds.setdefault(name, kind)
        return kinds

    @cached_property
    def readers(self) -> list[Family]:
        """The families with all rules as one, for code that asks of each batch what is read."""
        return with_rules_as_one(self.families)

    @property
    def first_id(self) -> int:
        """The id of a matrix's first column: 0 if the sparse training data counted from 0."""
        return next((f.first_id for f in self.families if isinstance(f, SparseIds)), 1)

    def transform(self, batch: Batch) -> sp.csr_matrix:
        """A float32 matrix (rows, features) with no stored zeros, and its columns unsorted."""
        cells = Cells.of(batch)
        pieces = 1 + expected_terms(self.readers, cells.batch) // TERMS_AT_ONCE
        if pieces == 1:
            return to_scipy(self._rows(cells), self.n_features)
        parts = (Cells(cells.batch.slice(*rows)) for rows in even_slices(cells.n_rows, pieces))
        return sp.vstack([to_scipy(self._rows(part), self.n_features) for part in parts], "csr")

    @abstractmethod
    def _rows(self, cells: Cells) -> CsrRows: ...

    @abstractmethod
    def definitions(self, columns: ColumnIndices | None = None) -> Definitions:
        """The stored definitions of all columns, or of the given ones in their order."""

    def conditions(self, columns: ColumnIndices | None = None) -> list[tuple[Condition, ...]]:
        """What each feature tests, by raw column: one condition, or several for a cross or rule.

        A bucket has those of the term that it is named after, and none if it has no name.
        """
        return self.definitions(columns).conditions(self.families)

    def names(self, columns: ColumnIndices | None = None) -> list[str]:
        """Readable names of all columns, or of the given ones in their order."""
        found = self.definitions(columns)
        named = zip(found.names(self.families).to_pylist(), found.columns.tolist(), strict=True)
        return [name or f"bucket {column}" for name, column in named]

    def operands(self) -> Iterator[tuple[AnyFamily, np.ndarray, Operands]]:
        """Each family, with those of its columns whose operands are known, and the operands."""
        for at, columns, operands in self.definitions().by_family():
            yield self.families[at], columns, operands

    def steps(self) -> dict[int, Condition]:
        """By column, what the features test that are 1 where one number is at least an edge."""
        tests = (
            (column, family.conditions([operand])[0])
            for family, columns, operands in self.operands()
            if isinstance(family, Quantity) and family.stepped
            for column, operand in zip(columns.tolist(), operands[0].to_pylist(), strict=True)
        )
        return {column: condition for column, condition in tests if condition.test == "at_least"}

    def signs(self) -> np.ndarray | None:
        """By column, the sign that `monotone` allows its weight: 1, -1, or 0 for any.

        It is None if no weight is bound.
        """
        return None

    def byte_grams(self, names: Collection[str]) -> dict[str, ByteGram]:
        """Those of the named features that are byte n-grams and are not masked."""
        found: dict[str, ByteGram] = {}
        has_bytes = any(isinstance(f, Ngrams) and f.unit == "bytes" for f in self.families)
        for family, _, operands in self.operands() if has_bytes else ():
            if isinstance(family, Ngrams) and family.unit == "bytes":
                grams = operands[0].filter(pc.invert(are_masked(operands[0])))
                spelt = whole_names(family.name_parts([grams]))
                wanted = pc.is_in(spelt, pa.array(names, spelt.type))
                pairs = zip(spelt.filter(wanted), grams.filter(wanted), strict=True)
                found |= {name.as_py(): ByteGram(family, gram.as_py()) for name, gram in pairs}
        return found

    @abstractmethod
    def select(self, columns: ColumnIndices) -> Self:
        """A featurizer that computes only these columns, in this order."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write it into a folder, from which `load_featurizer` reads it."""

    def for_trees(self) -> Self:
        """The features as trees want them: a number's raw value in place of its bins."""
        return self

    def _checked(self, columns: ColumnIndices | None, *, distinct: bool = False) -> np.ndarray:
        chosen = np.arange(self.n_features) if columns is None else np.asarray(columns)
        if chosen.size and not (
            chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < self.n_features
        ):
            raise InputError(f"columns must be integers from 0 to {self.n_features - 1}")
        if distinct and not np.diff(np.sort(chosen)).all():
            raise InputError("a column is selected twice")
        return chosen.astype(np.int64)
