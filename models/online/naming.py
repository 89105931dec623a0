"""Records what hashing would forget: the names of features in use, and chosen ones' traces."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numba import njit

from lassoflow.datasets import Featurizer, StreamFeaturizer
from lassoflow.datasets.features.family import to_scipy
from lassoflow.datasets.features.featurizer import Hashed, names_at
from lassoflow.datasets.features.names import BucketNames
from lassoflow.solvers.online import FTRLTrace

MOST_EVENTS = 2000  # of one feature's trace


class FeatureNamer:
    """Names a bucket when it first gets a weight, which only a row that holds it can cause.

    A featurizer with a fixed vocabulary has its names already.
    """

    def __init__(self, featurizer: Featurizer, names: BucketNames | None = None) -> None:
        self.featurizer = featurizer
        self._names = [names or BucketNames.joined()]
        # A bit for each bucket, so that the test of every term stays in the cache.
        self._named = np.zeros(featurizer.n_features // 8 + 1, np.uint8)
        self._mark(self.names.buckets)

    @property
    def names(self) -> BucketNames:
        return BucketNames.joined(self._names)

    def transform(self, table: pa.Table) -> tuple[sp.csr_matrix, list[Hashed]]:
        """The rows' features, and the terms that were hashed into them."""
        featurizer = self.featurizer
        if not isinstance(featurizer, StreamFeaturizer):
            return featurizer.transform(table), []
        hashed = list(featurizer.hashed(table))
        return to_scipy(featurizer.place(hashed, table.num_rows), featurizer.n_features), hashed

    def note(self, hashed: Sequence[Hashed], in_use: Callable[[np.ndarray], np.ndarray]) -> None:
        """Name the buckets that are `in_use`, once these terms have been learned."""
        for _, terms, buckets in hashed:
            places = _unnamed(buckets, self._named)
            places = places[in_use(buckets[places].view(np.int64))]
            if len(places):
                self._names.append(names_at(terms, buckets, places))
                self._mark(self._names[-1].buckets)

    def find(self, hashed: Sequence[Hashed], names: Sequence[str]) -> dict[str, int]:
        """The columns of those `names` that are among these terms, or in a fixed vocabulary."""
        if not isinstance(self.featurizer, StreamFeaturizer):
            return {name: at for at, name in enumerate(self.featurizer.names()) if name in names}
        found: dict[str, int] = {}
        for _, terms, buckets in hashed:
            firsts = np.unique(terms.keys, return_index=True)[1]
            spelled = terms.name(firsts).cast(pa.large_string())
            wanted = np.array(pc.is_in(spelled, pa.array(names, pa.large_string())), bool)
            columns = buckets[firsts[wanted]].tolist()
            found.update(zip(spelled.filter(wanted).to_pylist(), columns, strict=True))
        return found

    def select(self, columns: np.ndarray) -> Featurizer:
        whole = self.featurizer
        if isinstance(whole, StreamFeaturizer):
            whole = StreamFeaturizer(whole.families, whole.bits, None, self.names)
        return whole.select(columns)

    def _mark(self, columns: np.ndarray) -> None:
        np.bitwise_or.at(self._named, columns >> 3, (1 << (columns & 7)).astype(np.uint8))


@njit(nogil=True, cache=True)
def _unnamed(buckets: np.ndarray, named: np.ndarray) -> np.ndarray:
    places, count = np.empty(len(buckets), np.int64), np.uint64(0)
    for place, bucket in enumerate(buckets):
        places[count] = place
        count += np.uint64(~named[bucket >> np.uint64(3)] >> (bucket & np.uint64(7))) & np.uint64(1)
    return places[:count]


def extended(trace: FTRLTrace | None, further: FTRLTrace) -> FTRLTrace:
    """Both traces. A feature with too many events keeps its first, and the last of each period."""
    whole = FTRLTrace.join([trace, further]) if trace else further
    kept = np.ones(len(whole.steps), bool)
    for feature in np.unique(whole.features):
        events = np.flatnonzero(whole.features == feature)
        if len(events) > MOST_EVENTS:
            steps = whole.steps[events]
            periods = steps >> int(steps[-1] // MOST_EVENTS).bit_length()
            kept[events[1:-1]] = periods[1:-1] != periods[2:]
    return whole.take(kept)
