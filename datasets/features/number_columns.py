"""Plans the features of a column that is read as numbers."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.configs.features import ColumnConfig
from lassoflow.core.errors import InputError
from lassoflow.core.personal import blurred_range, masked
from lassoflow.datasets.features.categories import Field
from lassoflow.datasets.features.cells import A_NUMBER, CellError, Cells
from lassoflow.datasets.features.edges import decimals_of, quantile_edges
from lassoflow.datasets.features.quantities import NO_CLIP, NumberColumn, Quantity
from lassoflow.datasets.features.spellings import as_categories
from lassoflow.datasets.features.stats import CellStats
from lassoflow.datasets.features.summaries import NumberSummary, number_summaries
from lassoflow.datasets.numbers import UNREADABLE, read_numbers, read_with_unit
from lassoflow.datasets.strings import as_words

DEFAULT_BINS = 16
ROWS_FOR_BINS = 1000
MOST_VALUES_TO_CROSS = 100  # integers with more distinct values are crossed by their bins
MOST_WORDS = 200  # among a column's numbers, before any word counts as missing
_LONGEST_WORD = 60
_FEW_VALUES = 20
_FINEST_POWER = -300  # of ten, which a float can still hold
# The scaled value reaches at most this. A larger one would escape the penalty on a few rows.
_LARGEST_SCALED = 6.0
_DOUBLING = [2.0**power for power in range(-4, 41)]
DOUBLING_EDGES = (*(-edge for edge in reversed(_DOUBLING)), 0.0, *_DOUBLING)


def stray_words(cells: pa.Array, unit: str) -> pa.Array:
    """The cells that are neither numbers nor missing, as `NumberColumn.words` spells them."""
    words = cells.filter(read_numbers(cells).forms == UNREADABLE)
    return as_words(words.filter(np.isnan(read_with_unit(words, unit))) if unit else words)


def may_be_kept(word: str) -> bool:
    """Whether a model may hold this stray word, which is short and is nothing personal."""
    return len(word) <= _LONGEST_WORD and word.isprintable() and masked(word) == word


@dataclass
class NumberPlanner:
    """Plans from a sample of a column. In a stream, nothing may depend on the sample's numbers.

    Attributes
    ----------
    plain : the summary of the cells that are numbers without a unit.
    words : the stray words of all rows, or None if any word is to count as missing.
    is_usually_scaled : the setting `features.scaled`.
    has_gaps : whether enough of the rows that a model may learn from lack the number to tell
        what that means.
    """

    name: str
    sample: Cells
    stats: CellStats
    plain: NumberSummary
    unit: str
    words: list[str] | None
    options: ColumnConfig
    n_rows: int
    streaming: bool
    is_usually_scaled: bool
    has_gaps: bool

    @cached_property
    def holds_truths(self) -> bool:
        """Whether its words are the likes of true and false, which count as 1 and 0."""
        if not (self.stats.words and self.words and self.options.monotone):
            return False
        return {*as_categories(pa.array(self.words), ["boolean"]).to_pylist()} <= {"0", "1"}

    @cached_property
    def values(self) -> np.ndarray:
        values = self.sample.numbers(self.name, True, self.holds_truths, unit=self.unit)
        for code in self.options.special or ():  # float32 may have moved it
            values = np.where(values == np.float32(code), code, values)
        return values

    @cached_property
    def summary(self) -> NumberSummary:
        if self.options.special is None and not self.options.monotone:
            return number_summaries(self.values[None])[0] if self.unit else self.plain
        # A code that was merely found would stand outside the order that the user asked for.
        special = tuple(sorted({*(self.options.special or ())}))
        others = np.where(np.isin(self.values, special), np.nan, self.values)
        return number_summaries(others[None], seeks_codes=False)[0]._replace(special=special)

    @cached_property
    def column(self) -> NumberColumn:
        stats, numbers, words = self.stats, self.summary, self.words
        n_words, words = (0, []) if (truths := self.holds_truths) else (stats.words, words)
        is_zero_or_one = numbers.whole and 0 <= numbers.low <= numbers.high <= 1
        are_words = n_words > stats.filled / 2 and numbers.distinct <= _FEW_VALUES
        if refused := stats.first_huge or (are_words and not self.unit and stats.first_word):
            because = ", though it is monotone," * bool(self.options.monotone)
            raise CellError(self.name, refused.cell, A_NUMBER, because)
        known = [word for word in words or [] if may_be_kept(word)][:MOST_WORDS]
        low, high = self._range
        return NumberColumn(
            name=self.name,
            words=tuple(known),
            lenient=known != words,
            boolean=truths or (is_zero_or_one and not n_words),
            unit=self.unit,
            special=() if self.streaming and not self.options.special else numbers.special,
            low=low,
            high=high,
            monotone=self.options.monotone,
            typical=None if self.has_gaps else self._typical(),
        )

    def _typical(self) -> float | None:
        """A code that most rows hold, or else the median."""
        codes = (code for code in self.summary.special if np.mean(self.values == code) > 0.5)
        return next(codes, self._median())

    def _median(self) -> float | None:
        """That of the ordinary numbers, rounded so that it is no row's own."""
        numbers, (low, high) = self.summary, self._range
        if low is None or high is None:
            return None
        if not numbers.leeway:
            return max(low, blurred_range(numbers.median, numbers.median)[0])
        places = -max(math.floor(math.log10(numbers.leeway)), _FINEST_POWER)
        typical = round(numbers.median, places)
        if not numbers.whole or typical in numbers.special:
            # Among fractions, edges are round numbers too.
            typical = round(typical + 10.0**-places / 3, places + 3)
        return min(max(low, typical), high)

    @cached_property
    def _range(self) -> tuple[float, float] | tuple[None, None]:
        """The range of all rows. An end that holds special codes is the sample's, without them."""
        if self.streaming or not self.summary.size:
            return None, None
        special, low, high = self.summary.special, self.summary.low, self.summary.high
        if special:
            low, high = self._ordinary.min(), self._ordinary.max()
        low = low if min(special, default=low) < low else min(low, self.stats.low)
        high = high if max(special, default=high) > high else max(high, self.stats.high)
        return blurred_range(float(low), float(high))

    def _usual_range(self) -> tuple[float, float]:
        """The range of the usual numbers, rounded outwards where that changes next to nothing."""
        numbers = self.summary
        low, high, near = numbers.usual_low, numbers.usual_high, numbers.deviation / 20
        lower, higher = blurred_range(low, high)
        return (
            lower if lower >= max(numbers.low, low - near) else low,
            higher if higher <= min(numbers.high, high + near) else high,
        )

    @property
    def _ordinary(self) -> np.ndarray:
        return self.values[self._known & ~np.isin(self.values, self.summary.special)]

    @property
    def _is_scaled(self) -> bool:
        if self.options.scaled is not None:
            return self.options.scaled
        return self.is_usually_scaled and not self.options.edges

    @property
    def _is_stepped(self) -> bool:
        """Bins cannot keep an order. And without a slope, a rare bin would fall back to nothing."""
        options = self.options
        lacks_slope = not self._is_scaled and options.bins is None and not self.streaming
        return bool(options.monotone or options.edges or lacks_slope)

    @property
    def bins(self) -> int:
        if self.options.edges:
            return len(self.options.edges) + 1
        if self.options.bins is not None:
            return self.options.bins
        varied = self.n_rows >= ROWS_FOR_BINS and self.summary.distinct > 2
        return DEFAULT_BINS if varied or self.streaming or not self._is_scaled else 0

    def _binned(self, bins: int) -> NumberColumn:
        if not bins:
            return self.column
        column, edges = self.column, DOUBLING_EDGES
        if self.options.edges:
            edges = tuple(sorted({*self.options.edges}))
        elif not self.streaming:
            edges = quantile_edges(self._ordinary, bins)
        return column.model_copy(update={"edges": edges})

    @property
    def _known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def quantity(self) -> Quantity:
        scaled, numbers = self._is_scaled, self.summary
        if not (scaled or self.bins > 1):
            raise InputError(f"features.columns.{self.name}: scaled=false needs bins of 2 or more")
        plain = Quantity(
            column=self._binned(self.bins),
            scaled=scaled,
            stepped=self._is_stepped,
            has_given_edges=bool(self.options.edges),
            usual=self._median() if self.has_gaps else None,
        )
        if self.streaming:
            clip = NO_CLIP if plain.column.special else None
            return plain.model_copy(update={"logarithmic": True, "skip_zeros": True, "clip": clip})
        low, high = self._usual_range() if numbers.size else (0.0, 0.0)
        # Centring a column of mostly zeros would make it dense.
        center = 0.0 if numbers.mostly_zero else numbers.mean if low < high else low
        scale = max(numbers.deviation, max(high - center, center - low) / _LARGEST_SCALED)
        fitted = {"center": center, "scale": scale if low < high else 1.0, "clip": (low, high)}
        return plain.model_copy(update=fitted | {"skip_zeros": numbers.mostly_zero})

    def levels(self) -> Field | None:
        """The column with a level for each value, if a few decimals spell them all."""
        decimals, column = decimals_of(self.values[self._known]), self.column
        if decimals is None or column.low is None or column.high is None:
            return None
        if np.abs([column.low, column.high, *column.special]).max() * 10**decimals >= 2**52:
            return None
        return Field(column=self.name, binned=column, decimals=decimals)

    def crossed(self) -> Field | None:
        """The column as a cross reads it. None stands for its cells as they are written."""
        if self.options.monotone:
            return Field(column=self.name, binned=self._binned(self.options.bins or DEFAULT_BINS))
        few = self.summary.distinct <= MOST_VALUES_TO_CROSS and self.summary.whole
        if few and not (self.options.bins or self.options.edges):
            return self.levels()
        column, special = self._binned(self.options.bins or DEFAULT_BINS), self.column.special
        if special and column.low is not None:  # the codes get bins of their own
            values = np.array([column.low, column.high, *special])
            apart = [
                e for e in quantile_edges(values, len(values), 1) if not values[0] < e < values[1]
            ]
            column = column.model_copy(update={"edges": tuple(sorted([*column.edges, *apart]))})
        return Field(column=self.name, binned=column)

    def fewest_rows_of_a_word(self, least: int) -> int:
        """The rows of the rarest word in `least` rows or more, or 0 if 'missing' merges none."""
        if not self.stats.words:
            return 0
        words = stray_words(self.sample.column(self.name), self.unit)
        counts = pc.value_counts(words).field("counts").to_numpy()
        has_blanks = np.count_nonzero(~self._known) > len(words)
        common = counts[counts >= least]
        return int(common.min()) if len(common) and len(counts) + has_blanks > 1 else 0
