"""Word, character and byte n-grams."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets.features.buffers import joined, string_buffers, strings_from
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.family import Family
from lassoflow.datasets.features.terms import Terms
from lassoflow.datasets.features.text import as_bytes, as_typed_text
from lassoflow.datasets.features.tokens import cut, ngram_keys, spell

Unit = Literal["words", "chars", "bytes"]


class Ngrams(Family):
    type: Literal["ngrams"] = "ngrams"
    column: str
    unit: Unit
    shortest: int
    longest: int
    lowercase: bool = True
    max_bytes: int | None = None

    @property
    def title(self) -> str:
        return f"{self.column}.{self.unit}"

    @property
    def inputs(self) -> dict[str, str]:
        return {self.column: "bytes" if self.unit == "bytes" else "text"}

    @property
    def repeats(self) -> bool:
        return True

    def expected_terms(self, cells: Cells) -> int:
        tokens = cells.column(self.column).nbytes // (5 if self.unit == "words" else 1)
        return tokens * (self.longest - self.shortest + 1)

    def occurrences(self, cells: Cells) -> Terms:
        offsets, data = string_buffers(self._strings(cells.column(self.column)))
        tokens = cut(offsets, data, self.unit)
        lengths = np.arange(self.shortest, self.longest + 1)
        # One run of keys for each row and length of n-gram.
        run_sizes = np.maximum(np.diff(tokens.indptr)[:, None] - lengths + 1, 0)
        run_starts = np.concatenate([[0], np.cumsum(run_sizes)])
        indptr = run_starts[:: len(lengths)].copy()

        def name(positions: np.ndarray) -> pa.Array:
            runs = np.searchsorted(run_starts, positions, side="right") - 1
            rows, which = np.divmod(runs, len(lengths))
            firsts = tokens.indptr[rows] + positions - run_starts[runs]
            spaced, escaped = self.unit == "words", self.unit == "bytes"
            text = strings_from(*spell(data, tokens, firsts, lengths[which], spaced, escaped))
            if self.unit == "words":
                return joined(f"{self.column}:", text)
            return joined(f"{self.title}[", text, "]")

        return Terms(indptr, ngram_keys(tokens, self.shortest, self.longest, indptr), None, name)

    def _strings(self, column: pa.Array) -> pa.Array:
        if self.unit == "bytes":
            return pc.binary_slice(as_bytes(column), 0, self.max_bytes)
        text = as_typed_text(column)
        return pc.utf8_lower(text) if self.lowercase else text
