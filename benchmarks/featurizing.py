"""Files to CSR, as ratios to peers on one thread: `python -m benchmarks.featurizing`.

Each side starts from the same file. Ours is the whole of `ingest` and `build_store`, which also
split the rows, infer kinds, name every feature and write checksummed blocks to disk.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.parsing import race, report
from benchmarks.support.measuring import peak_bytes
from benchmarks.support.stores import ingest
from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.store.build import build_store

BITS = 20
N_COLUMNS = 20
WORDS_A_ROW = 100
REQUIRED = {"table": 3.0, "text": 2.0}
MOST_MEMORY_GROWTH = 1.5


def write_table(path: Path, n_rows: int) -> None:
    """A click log: categories with Zipf frequencies, from ten to 100,000 values a column."""
    rng = np.random.default_rng(0)
    columns = {"label": pa.array(rng.integers(2, size=n_rows))}
    for at in range(N_COLUMNS):
        values = pa.array([f"v{value:x}" for value in rng.integers(2**28, size=10 ** (1 + at % 5))])
        columns[f"c{at}"] = values.take(rng.zipf(1.1, n_rows) % len(values))
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def write_text(path: Path, n_rows: int) -> None:
    """Words of two to nine letters, with Zipf frequencies."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (50_000, 9), np.uint8)
    words = np.array([bytes(row[: rng.integers(2, 10)]).decode() for row in letters], object)
    rows = words[rng.zipf(1.15, (n_rows, WORDS_A_ROW)) % len(words)]
    text = [" ".join(row).capitalize() + "." for row in rows]
    pd.DataFrame({"label": rng.integers(2, size=n_rows), "text": text}).to_csv(path, index=False)


def build(path: Path, features: FeaturesConfig) -> int:
    """The non-zeros of the store."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        data = DataConfig(path=str(path))
        rows = ingest(data, features, SplitConfig(), 0, Path(folder, "rows"), n_jobs=1)
        return build_store(rows, Path(folder, "store"), engine=ThreadEngine(1)).summary["nnz"]


def hash_table(path: Path) -> int:
    from sklearn.feature_extraction import FeatureHasher

    frame = pd.read_csv(path, dtype=str).drop(columns="label")
    columns = [(f"{name}=" + frame[name]).tolist() for name in frame]
    return FeatureHasher(2**BITS, input_type="string").transform(zip(*columns, strict=True)).nnz


def hash_text(path: Path) -> int:
    from sklearn.feature_extraction.text import HashingVectorizer

    vectorizer = HashingVectorizer(
        n_features=2**BITS, ngram_range=(1, 2), binary=True, norm=None, alternate_sign=False
    )
    return vectorizer.transform(pd.read_csv(path)["text"].tolist()).nnz


def speed_ratio(kind: str, path: Path) -> float:
    peer, name = (
        (hash_table, "pandas + FeatureHasher")
        if kind == "table"
        else (hash_text, "pandas + HashingVectorizer")
    )
    features = FeaturesConfig(hashing=BITS, min_count=1)
    ours: list[int] = []
    theirs: list[int] = []
    seconds = race(lambda: ours.append(build(path, features)), lambda: theirs.append(peer(path)))
    # Ours drops the held-out rows' terms whose bucket no training row has filled.
    if not 0.97 < ours[0] / theirs[0] < 1.01:
        raise SystemExit(f"{kind}: {ours[0]:,} non-zeros against the peer's {theirs[0]:,}")
    return report(f"{kind} to CSR", path, name, seconds)


def peak_megabytes(path: Path) -> float:
    build(path, FeaturesConfig(hashing=BITS))
    return peak_bytes() / 1e6


def memory_growth(folder: Path, n_rows: int) -> float:
    peaks = []
    for rows in n_rows, 10 * n_rows:
        write_table(path := folder / "memory.csv", rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peaks.append(fresh.submit(peak_megabytes, path).result())
    growth = peaks[1] / peaks[0]
    print(
        f"peak memory            {peaks[0]:.0f} MB at {n_rows:,} rows, "
        f"{peaks[1]:.0f} MB at ten times that: {growth:.2f}x"
    )
    return growth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the table's rows")
    n_rows = 100_000 if parser.parse_args().quick else 500_000
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as name:
        table, text = Path(name, "table.csv"), Path(name, "text.csv")
        write_table(table, n_rows)
        write_text(text, 50_000)  # of fewer rows, too many held-out terms would be new
        ratios = {"table": speed_ratio("table", table), "text": speed_ratio("text", text)}
        growth = memory_growth(Path(name), n_rows)
    missed = [f"{k} is under {REQUIRED[k]:g}x" for k in ratios if ratios[k] < REQUIRED[k]]
    if growth > MOST_MEMORY_GROWTH:
        missed.append(f"memory grows more than {MOST_MEMORY_GROWTH}x")
    if missed:
        raise SystemExit("; ".join(missed))


if __name__ == "__main__":
    main()
