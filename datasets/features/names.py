"""Recovers the definitions of features from their names, which is all that 0.1.0 and 0.2.0 stored.

Nothing else reads a value from a name. A reading counts only if it gives the feature's key.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.definitions import Definitions
from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.hashing import buckets_of, chained, hash_strings
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.datasets.features.items import ItemFeatures
from lassoflow.datasets.features.ngrams import Ngrams
from lassoflow.datasets.features.operands import Operands
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.spellings import category_keys

NAMES_FILE = "names.parquet"
_MISSING_NAMES = {"(missing)": "", '"(missing)"': "(missing)"}


@dataclass(frozen=True)
class Names:
    """What an old pickle of a `FittedFeaturizer` holds: a Parquet file of columns and names."""

    content: pa.Buffer

    @property
    def table(self) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.content)).read()


@dataclass(frozen=True)
class BucketNames:
    """What an old pickle of a `StreamFeaturizer` holds: a table of buckets and names."""

    table: pa.Table


def recovered(
    old: pa.Table, families: Sequence[Family], keys: np.ndarray | None = None, bits: int = 0
) -> Definitions:
    """The definitions for a table of columns and names. Every feature keeps its name.

    A vocabulary gives the columns' `keys`. In a stream, a column is a bucket of so many `bits`.
    """
    columns, names = old["column"].to_numpy(), old["name"].combine_chunks()
    wanted, parts = columns if keys is None else keys[columns], []
    for at, family in enumerate(families):
        start = "" if isinstance(family, SparseIds) else next(iter(family.inputs))
        rows = np.flatnonzero(pc.starts_with(names, start))
        if not (readings := [*_readings(family, rows, names.take(rows).to_pylist())]):
            continue
        found, *texts = zip(*readings, strict=True)
        rows, operands = np.array(found), [pa.array(text, pa.large_binary()) for text in texts]
        right = np.ones(len(rows), bool)
        if not isinstance(family, SparseIds):  # whose name is its operand, and needs no reading
            made = _keys(family, operands)
            made = made if family.bits is None else buckets_of(made, family.bits)
            right = wanted[rows] == (buckets_of(made, bits, family.title) if bits else made)
        parts.append(Definitions.of(columns[rows[right]], [o.filter(right) for o in operands], at))
    definitions = Definitions.joined(parts).at(columns)
    is_same = pc.equal(definitions.names(families), names).fill_null(False)
    return definitions.replaced(name=pc.if_else(is_same, None, names))


def _readings(family: Family, rows: np.ndarray, names: list[str]) -> Iterator[tuple]:
    """A row and its operands, for each way in which its name could be one of this family's."""
    named = zip(rows.tolist(), names, strict=True)
    if isinstance(family, Categories):
        yield from ((row, *texts) for row, name in named for texts in _fields(name, family.fields))
    elif isinstance(family, Quantity):
        keys = {name: str(key) for key, name in family.key_names().items()}
        yield from ((row, keys[name]) for row, name in named if name in keys)
    else:
        before, after = family.affixes
        for row, name in named:
            if name.startswith(before) and name.endswith(after):
                text = name[len(before) : len(name) - len(after)].encode()
                is_escaped = isinstance(family, Ngrams) and family.unit == "bytes"
                yield row, text.decode("unicode_escape").encode("latin-1") if is_escaped else text


def _fields(name: str, fields: Sequence[Field]) -> Iterator[tuple[str, ...]]:
    """Each way to read `a=x & b=y`, since a value may itself hold such marks."""
    field, *others = fields
    if not name.startswith(start := f"{field.title}="):
        return
    rest = name.removeprefix(start)
    ends = [at for at in range(len(rest)) if rest.startswith(" & ", at)] if others else [len(rest)]
    for end in ends:
        texts = {rest[:end], _MISSING_NAMES.get(rest[:end], rest[:end])}
        if field.binned:
            bins = enumerate(field.binned.bin_names())
            texts = {str(at) for at, label in bins if label in texts} | texts & {""}
        for tail in _fields(rest[end + len(" & ") :], others) if others else [()]:
            yield from ((text, *tail) for text in sorted(texts))


def _keys(family: Family, operands: Operands) -> np.ndarray:
    """The keys of the terms that have these operands."""
    match family:
        case Categories():
            texts = map(Field.keyed_text, family.fields, operands)
            return reduce(chained, map(hash_strings, texts))
        case ItemFeatures():
            return category_keys(operands[0], family.ignored)
        case Ngrams():  # a row's last n-gram is its longest
            terms = family.occurrences(Cells(pa.table({family.column: operands[0]})))
            return np.append(np.uint64(0), terms.keys)[terms.indptr[1:]]
    return operands[0].cast(pa.uint64()).to_numpy()
