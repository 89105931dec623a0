"""How fast files are parsed, as ratios to peers on one thread: `python -m benchmarks.parsing`."""

import argparse
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.datasets import load_svmlight_file

from benchmarks.support.measuring import best_seconds
from lassoflow.configs import DataConfig
from lassoflow.datasets import read_svmlight
from lassoflow.datasets.source import open_data

REPEATS = 3
ROW_LENGTH = 50
REQUIRED_SVMLIGHT_RATIO = 5
VALUE_STYLES = {"all ones": "1", "6 digits": "{:.6g}", "16 digits": "{:.16g}"}


def race(ours: Callable[[], object], peer: Callable[[], object]) -> np.ndarray:
    return best_seconds(ours, peer, rounds=REPEATS, clock=time.process_time)


def report(case: str, path: Path, peer: str, seconds: np.ndarray) -> float:
    megabytes, ratio = path.stat().st_size / 1e6, seconds[1] / seconds[0]
    print(
        f"{case:22} {megabytes:5.0f} MB {megabytes / seconds[0]:5.0f} MB/s {ratio:5.1f}x {peer}",
        flush=True,
    )
    return ratio


def write_sparse(path: Path, n_rows: int, value: str, after_label: str = "") -> None:
    rng = np.random.default_rng(0)
    template = f"{{}}{after_label}" + f" {{}}:{value}" * ROW_LENGTH + "\n"
    with path.open("w") as stream:
        for _ in range(n_rows):
            fields = ids = rng.integers(1, 40_000, ROW_LENGTH).cumsum().tolist()
            if "{" in value:
                pairs = zip(ids, rng.random(ROW_LENGTH).tolist(), strict=True)
                fields = [field for pair in pairs for field in pair]
            stream.write(template.format(2 * rng.integers(2) - 1, *fields))


def count_rows(path: Path) -> int:
    with open_data(DataConfig(path=path)) as data:
        return sum(map(len, data.source().batches()))


def svmlight_ratio(folder: Path, n_rows: int, style: str) -> float:
    path = folder / "rows.svm"
    write_sparse(path, n_rows, VALUE_STYLES[style])
    (X, y), (peer_X, peer_y) = read_svmlight(path), load_svmlight_file(str(path))
    if X.shape != peer_X.shape or (peer_X != X).nnz or not np.array_equal(y, peer_y):
        raise SystemExit(f"svmlight, {style}: the results differ from scikit-learn's")
    seconds = race(lambda: read_svmlight(path), lambda: load_svmlight_file(str(path)))
    return report(f"svmlight, {style}", path, "load_svmlight_file (equal results)", seconds)


def compare_vw(folder: Path, n_rows: int) -> None:
    if find_spec("vowpalwabbit") is None:
        print("Vowpal Wabbit text: skipped; install the `bench` extra")
        return
    from vowpalwabbit import Workspace

    path = folder / "rows.vw"
    write_sparse(path, n_rows, VALUE_STYLES["6 digits"], after_label=" |f")

    def parse_only() -> None:
        Workspace(arg_list=["--quiet", "--noop", "--data", str(path)]).finish()

    report("Vowpal Wabbit text", path, "vw --noop", race(lambda: count_rows(path), parse_only))


def compare_tables(folder: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    columns = {f"c{at}": rng.integers(10 ** (1 + at % 5), size=n_rows) for at in range(20)}
    frame = ("v" + pd.DataFrame(columns).astype(str)).assign(label=rng.integers(2, size=n_rows))
    csv, jsonl = folder / "rows.csv", folder / "rows.jsonl"
    frame.to_csv(csv, index=False)
    frame.to_json(jsonl, orient="records", lines=True)
    seconds = race(lambda: count_rows(csv), lambda: pd.read_csv(csv, dtype=str))
    report("CSV", csv, "pandas.read_csv", seconds)
    seconds = race(lambda: count_rows(jsonl), lambda: pd.read_json(jsonl, lines=True))
    report("JSON Lines", jsonl, "pandas.read_json", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    n_rows = 20_000 if parser.parse_args().quick else 200_000
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as name:
        ratios = [svmlight_ratio(Path(name), n_rows, style) for style in VALUE_STYLES]
        compare_vw(Path(name), n_rows)
        compare_tables(Path(name), 2 * n_rows)
    if min(ratios) < REQUIRED_SVMLIGHT_RATIO:
        raise SystemExit(f"svmlight parsing is under {REQUIRED_SVMLIGHT_RATIO}x scikit-learn's")


if __name__ == "__main__":
    main()
