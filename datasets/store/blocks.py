"""The block store: CSR row blocks on disk, one memory-mapped file each."""

from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash
from pydantic import Field

from lassoflow.core.storage import Manifest, damaged, mapped, read_checked, write_checked
from lassoflow.datasets.targets.choice import AnyTarget
from lassoflow.solvers.evaluation.regression import AMOUNT
from lassoflow.solvers.rows.csr import CsrBlock, frozen

if TYPE_CHECKING:
    from lassoflow.datasets.features.fitted import FittedFeaturizer

FEATURIZER_FOLDER = "featurizer"


class BlockFile(NamedTuple):
    """Holds indptr, weights, labels, indices and values, little-endian, unless they are implied."""

    file: str
    rows: int
    nnz: int
    binary: bool
    checksum: str
    rows_checksum: str
    """Of the weights and labels, which are read without the rest."""
    has_amounts: bool
    """Whether the labels are those of a regression, and not class codes."""
    weighted: bool = True
    """Whether any row's weight is not 1."""
    ragged: bool = True
    """Whether some rows have more entries than others."""

    @classmethod
    def write(cls, folder: Path, file: str, block: CsrBlock) -> "BlockFile":
        sizes, has_amounts = (block.n_rows, block.nnz), block.labels.dtype == AMOUNT
        forms = has_amounts, bool((block.weights != 1).any()), bool(np.diff(block.indptr, 2).any())
        described = cls(file, *sizes, block.values is None, "", "", *forms)
        arrays = {n: np.ascontiguousarray(getattr(block, n), t) for n, t, _ in described.arrays()}
        checksum = write_checked(folder / file, *(array.data for array in arrays.values()))
        rows_checksum = described._row_sum(arrays["labels"], arrays.get("weights"))
        return described._replace(checksum=checksum, rows_checksum=rows_checksum)

    def _row_sum(self, labels: np.ndarray, weights: np.ndarray | None) -> str:
        digest = xxhash.xxh3_64(labels.view(np.uint8).data)
        if self.weighted and weights is not None:
            digest.update(weights.data)
        return digest.hexdigest()

    def arrays(self) -> list[tuple[str, Any, int]]:
        """Names, types and lengths: the widest type first, which keeps each aligned."""
        arrays = [
            ("indptr", "<i8", self.rows + 1),
            ("weights", "<f8", self.rows),
            ("labels", AMOUNT if self.has_amounts else "<i4", self.rows),
            ("indices", "<i4", self.nnz),
            ("values", "<f4", self.nnz),
        ]
        return list(compress(arrays, [self.ragged, self.weighted, True, True, not self.binary]))

    def read(self, folder: Path, *, check: bool) -> CsrBlock:
        path = folder / self.file
        content = read_checked(path, self.checksum) if check else mapped(path)
        arrays: dict[str, Any] = {"values": None}
        offset = 0
        for name, dtype, length in self.arrays():
            if offset + length * np.dtype(dtype).itemsize > content.size:
                raise damaged(path)
            arrays[name] = np.frombuffer(content, dtype, length, offset)
            offset += arrays[name].nbytes
        room = 1 << self.rows.bit_length()
        if not self.ragged:
            arrays["indptr"] = _multiples(self.nnz // max(self.rows, 1), room)[: self.rows + 1]
        if not self.weighted:
            arrays["weights"] = _ones(room)[: self.rows]
        return CsrBlock(**arrays)

    def read_rows(self, folder: Path) -> tuple[np.ndarray, np.ndarray]:
        """The labels and weights."""
        block = self.read(folder, check=False)
        if self._row_sum(block.labels, block.weights) != self.rows_checksum:
            raise damaged(folder / self.file)
        return block.labels, block.weights


# Blocks share their implied arrays, which would otherwise take memory for every row.
@lru_cache(16)
def _multiples(step: int, count: int) -> np.ndarray:
    return frozen(np.arange(count, dtype=np.int64) * step)


@lru_cache(16)
def _ones(count: int) -> np.ndarray:
    return frozen(np.ones(count))


class BlockStore(Manifest):
    """The rows of each split as sparse features on disk. `build_store` makes one; `open` opens it.

    A split is "train", "validation" or "test".

    Attributes
    ----------
    n_features, featurizer : the matrix's width, and what computes and names its columns.
    target : what the labels mean.
    learned : the splits whose rows gave the features.
    blocks : where each split's row blocks lie.
    summary, warnings : the sizes of each split and family of features, and doubts about them.
    """

    FILE = "store.json"
    VERSION = 4

    folder: Path = Field(default=Path(), exclude=True)
    n_features: int
    target: AnyTarget
    learned: tuple[str, ...] = ("train",)
    blocks: dict[str, list[BlockFile]]
    summary: dict[str, Any]
    warnings: list[str]

    @classmethod
    def open(cls, folder: Path) -> "BlockStore":
        """The store that `build_store` wrote in `folder`."""
        return cls.read(folder).model_copy(update={"folder": Path(folder).absolute()})

    @cached_property
    def featurizer(self) -> "FittedFeaturizer":
        """What computes and names the columns."""
        from lassoflow.datasets.features.fitted import FittedFeaturizer

        return FittedFeaturizer.open(self.folder / FEATURIZER_FOLDER)

    def load(self, split: str) -> list[CsrBlock]:
        """The split's row blocks, mapped and checked, since kernels trust their indices."""
        return [file.read(self.folder, check=True) for file in self.blocks[split]]

    def labels(self, *splits: str) -> np.ndarray:
        """The labels of these splits as the target encodes them, of shape (rows,)."""
        pieces = (file.read_rows(self.folder)[0] for name in splits for file in self.blocks[name])
        return np.concatenate([np.empty(0, self.target.label_dtype), *pieces])

    def weights(self, *splits: str) -> np.ndarray:
        """The row weights of these splits, of shape (rows,)."""
        pieces = (file.read_rows(self.folder)[1] for name in splits for file in self.blocks[name])
        return np.concatenate([np.empty(0), *pieces])
