"""The base of every family of features."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from lassoflow.configs.features import Weighting
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.terms import Terms


class Spec(BaseModel):
    """A value that is saved as JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Family(Spec):
    """The features that come from one column or cross in one way."""

    open_ended: ClassVar[bool] = True
    """Whether new rows can bring new keys. Only such families are hashed."""

    min_count: int = 1
    max_features: int | None = None
    weighting: Weighting = "binary"
    normalize: bool = False
    bits: int | None = None

    @property
    @abstractmethod
    def title(self) -> str:
        """Unique among a featurizer's families."""

    @property
    @abstractmethod
    def inputs(self) -> dict[str, str]:
        """The columns that are read, and as what kind."""

    @abstractmethod
    def occurrences(self, cells: Cells) -> Terms:
        """The terms before hashing."""

    @property
    def repeats(self) -> bool:
        """Whether a row can hold a key twice."""
        return False

    def expected_terms(self, cells: Cells) -> int:
        """Roughly how many occurrences a batch has, found at no cost."""
        return cells.n_rows

    def terms(self, cells: Cells) -> Terms:
        """Each row's distinct keys, with their values."""
        terms = self.occurrences(cells)
        if self.bits is not None:
            terms = replace(terms, keys=terms.buckets(self.bits, ""), unhashed=terms.keys)
        if not self.repeats:
            return terms
        return terms.merged(add=terms.values is not None or self.weighting != "binary")
