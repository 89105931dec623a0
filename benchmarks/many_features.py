"""`train` on svmlight text with 10⁸ distinct features: `python -m benchmarks.many_features`.

It needs about 6 GB of disk. Linux only.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.out_of_core import show_run, train
from benchmarks.support.wide_rows import wide_rows
from lassoflow.datasets.store.blocks import BlockStore

COMMON_A_ROW, COMMON_FEATURES, OWN_A_ROW = 10, 10_000, 100
FIRST_ID, DIGITS = 100_000_000, 9
ENTRY = np.frombuffer(b" " + b"0" * DIGITS + b":1", np.uint8)
HELD_OUT = 0.02
SETTINGS = [
    "compute.memory_budget=2GB",
    "search.Cs=[0.01, 0.1, 1.5]",
    f"split.validation={HELD_OUT}",
    f"split.test={HELD_OUT}",
]


def write_svmlight(path: Path, n_rows: int) -> None:
    """Each row has some common features, which tell its label, and many that no other row has."""
    next_id = FIRST_ID + COMMON_FEATURES
    with path.open("wb") as file:
        for common, labels in wide_rows(n_rows, COMMON_A_ROW, COMMON_FEATURES):
            own = np.arange(next_id, next_id := next_id + len(labels) * OWN_A_ROW, dtype=np.int32)
            ids = np.hstack([FIRST_ID + common, own.reshape(len(labels), -1)])
            entries = np.tile(ENTRY, (*ids.shape, 1))
            for place in range(DIGITS, 0, -1):
                ids, digits = np.divmod(ids, 10)
                entries[..., place] += digits.astype(np.uint8)
            ends = np.full(len(labels), ord("\n"), np.uint8)
            starts = labels.astype(np.uint8) + ord("0")
            file.write(np.column_stack([starts, entries.reshape(len(labels), -1), ends]).data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=10**8)
    parser.add_argument("--heap", type=int, default=20_000, help="the limit, in MB")
    options = parser.parse_args()
    n_rows = round(options.features / OWN_A_ROW / (1 - 2.2 * HELD_OUT))
    with tempfile.TemporaryDirectory() as folder:
        data, home = Path(folder, "rows.svm"), Path(folder, "home")
        write_svmlight(data, n_rows)
        result, peaks = train(data, home, options.heap * 10**6, SETTINGS)
        n_features = BlockStore.open(next(home.glob("cache/build/*/store.json")).parent).n_features
    print(f"{n_rows:,} rows, {n_features:,} features")
    show_run(result, peaks)
    if n_features < options.features:
        sys.exit(f"the store has under {options.features:,} features")


if __name__ == "__main__":
    main()
