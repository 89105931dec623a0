"""What every featurizer offers, and the file that describes a saved one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import Field

from lassoflow.core.errors import InputError
from lassoflow.core.storage import Manifest
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.cells import Cells, even_slices
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.terms import Placed, to_scipy

AnyFamily = Annotated[Categories | Ngrams | Quantity | SparseIds, Field(discriminator="type")]
Columns = Sequence[int] | np.ndarray


# Working memory is some tens of bytes a term.
TERMS_AT_ONCE = 1_500_000


def expected_terms(families: Sequence[AnyFamily], batch: pa.Table) -> int:
    cells = Cells(batch)
    return sum(family.expected_terms(cells) for family in families)


class FeaturizerManifest(Manifest):
    FILE = "featurizer.json"

    families: tuple[AnyFamily, ...]
    n_features: int
    stream_bits: int | None = None


class Featurizer(ABC):
    """Turns batches of raw rows into a sparse matrix, the same way in training and serving."""

    families: tuple[AnyFamily, ...]
    n_features: int

    @property
    def input_columns(self) -> dict[str, str]:
        """The kind of each column that `transform` reads."""
        kinds: dict[str, str] = {}
        for family in self.families:
            for name, kind in family.inputs.items():
                kinds.setdefault(name, kind)
        return kinds

    @property
    def first_id(self) -> int:
        """The id of a matrix's first column: 0 if the sparse training data counted from 0."""
        return next((f.first_id for f in self.families if isinstance(f, SparseIds)), 1)

    def transform(self, batch: pa.Table) -> sp.csr_matrix:
        """A float32 matrix with no stored zeros. A row's columns come in no set order."""
        slices = even_slices(
            batch.num_rows, 1 + expected_terms(self.families, batch) // TERMS_AT_ONCE
        )
        pieces = [to_scipy(self._rows(batch.slice(*rows)), self.n_features) for rows in slices]
        return pieces[0] if len(pieces) == 1 else sp.vstack(pieces, format="csr")

    @abstractmethod
    def _rows(self, batch: pa.Table) -> Placed: ...

    @abstractmethod
    def names(self, columns: Columns | None = None) -> list[str]:
        """Readable names of all columns, or of the given ones in their order."""

    @abstractmethod
    def select(self, columns: Columns) -> Self:
        """A featurizer that computes only these columns, in this order."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def for_trees(self) -> Self:
        """The features as trees want them: a number's raw value in place of its bins."""
        return self

    @staticmethod
    def load(folder: Path) -> "Featurizer":
        from lassoflow.datasets.features.fitted import FittedFeaturizer
        from lassoflow.datasets.features.stream import StreamFeaturizer

        fitted = FeaturizerManifest.read(folder).stream_bits is None
        return (FittedFeaturizer if fitted else StreamFeaturizer).open(Path(folder))

    def _checked(self, columns: Columns, *, distinct: bool = False) -> np.ndarray:
        chosen = np.asarray(columns)
        if chosen.size and not (
            chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < self.n_features
        ):
            raise InputError(f"columns must be integers from 0 to {self.n_features - 1}")
        if distinct and len(np.unique(chosen)) < len(chosen):
            raise InputError("a column is selected twice")
        return chosen.astype(np.int64)
