"""What hashing would forget: the names of the features in use, and the traces of chosen ones."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lassoflow.datasets import Featurizer, StreamFeaturizer
from lassoflow.datasets.features.cells import Cells
from lassoflow.solvers.csr import CsrBlock
from lassoflow.solvers.online import FTRLTrace
from lassoflow.tasks.online.lanes import Lanes

MOST_EVENTS = 2000  # of one feature's trace


class Naming:
    """Names a bucket when it first gets a weight, which only a row that holds it can cause."""

    def __init__(self, featurizer: Featurizer, names: Mapping[int, str]) -> None:
        self.featurizer = featurizer
        self.names = dict(names)
        self._unnamed = np.ones(featurizer.n_features, bool)
        self._unnamed[list(names)] = False

    def note(self, table: pa.Table, block: CsrBlock, lanes: Lanes) -> None:
        """Call it after `lanes` have learned `block`, the features of `table`."""
        if not isinstance(self.featurizer, StreamFeaturizer):
            return
        entries = np.flatnonzero(self._unnamed[block.indices])
        entries = entries[lanes.in_use(block.indices[entries])]
        if not len(entries):
            return
        columns, firsts = np.unique(block.indices[entries], return_index=True)
        rows = np.unique(np.searchsorted(block.indptr, entries[firsts], side="right") - 1)
        names = self.featurizer.with_names(table.take(rows), columns).names(columns)
        self.names.update(zip(columns.tolist(), names, strict=True))
        self._unnamed[columns] = False

    def select(self, columns: np.ndarray) -> Featurizer:
        whole = self.featurizer
        if isinstance(whole, StreamFeaturizer):
            whole = StreamFeaturizer(whole.families, whole.bits, None, self.names)
        return whole.select(columns)


def find_columns(featurizer: Featurizer, table: pa.Table, names: Sequence[str]) -> dict[str, int]:
    """The columns of those `names` that can be told: for hashed features, those in `table`."""
    pairs: Iterable[tuple[str, int]]
    if not isinstance(featurizer, StreamFeaturizer):
        pairs = ((name, column) for column, name in enumerate(featurizer.names()))
        return {name: column for name, column in pairs if name in names}
    found, cells = {}, Cells(table)
    for family in featurizer.families:
        terms = family.terms(cells)
        firsts = np.unique(terms.keys, return_index=True)[1]
        spelled = terms.name(firsts).cast(pa.large_string())
        wanted = pc.is_in(spelled, pa.array(names, pa.large_string()))
        buckets = terms.buckets(featurizer.bits, family.title)[firsts[np.array(wanted)]]
        found.update(zip(spelled.filter(wanted).to_pylist(), buckets.tolist(), strict=True))
    return found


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
