"""A race on a synthetic click log: `python -m benchmarks.clicks [CASE]...`

The default cases are `vowpal`, `liblinear` and `csv`. `release` needs `--other PYTHON`. `tenfold`
trains on ten times the rows under a heap limit, on Linux. The logs are kept in benchmarks/.work.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pandas.util import hash_array
from scipy.special import expit
from sklearn.metrics import log_loss

from benchmarks.out_of_core import show_run, show_stages, train_within
from benchmarks.release import PLAIN, lassoflow, timed
from benchmarks.support.places import CLICK_WRITER, WORK
from benchmarks.support.tables import header, row

FLAGS = "--label=click", "--set=split.time=hour"
# The shares of the rows, in order of time, that we train on and that come before our test days.
TRAINED, UNTESTED = 0.7, 0.8
HEAP_LIMIT, HASH_BITS = 12 * 10**9, 18
VOWPAL = "import sys, vowpalwabbit; vowpalwabbit.Workspace(arg_list=sys.argv[1:]).finish()"
FTRL = ["--ftrl", "--ftrl_alpha", "0.1", "--ftrl_beta", "1", "--l1", "3", "-b", "24"]
PREDICT = """
import sys, numpy, lassoflow.models
numpy.save(sys.argv[3], lassoflow.models.load_model(sys.argv[1]).predict_proba(sys.argv[2]))
"""


def log_of(n_rows: int, suffix: str = "parquet") -> Path:
    if not (file := WORK / f"clicks-{n_rows}.{suffix}").exists():
        WORK.mkdir(exist_ok=True)
        unfinished = file.with_stem("unfinished")
        subprocess.run([sys.executable, CLICK_WRITER, unfinished, str(n_rows)], check=True)
        unfinished.rename(file)
    return file


def batches(log: Path, start: float, stop: float) -> Iterator[pa.RecordBatch]:
    """The rows between these shares of the log."""
    file, done = pq.ParquetFile(log), 0
    first, last = (round(share * file.metadata.num_rows) for share in (start, stop))
    for batch in file.iter_batches():
        if (low := max(first - done, 0)) < (high := min(last - done, len(batch))):
            yield batch[low:high]
        done += len(batch)


def write_lines(
    rows: Iterator[pa.RecordBatch], path: Path, spell: Callable[[int, pa.Array], pa.Array]
) -> None:
    """A label of 1 or -1, and then each column as `spell` gives it. The time is its hour of day."""
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as out:
        for batch in rows:
            labels, times, *codes = batch.columns
            words = [spell(k, column) for k, column in enumerate([pc.hour(times), *codes])]
            signs = pc.if_else(pc.equal(labels, 1), "1", "-1")
            lines = pc.binary_join_element_wise(signs, *words, " ")
            pyarrow.csv.write_csv(pa.table([lines], ["line"]), out, options)


def in_namespace(k: int, column: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(f"|{chr(ord('a') + k)} ", column.cast(pa.string()), "")


def hashed(k: int, column: pa.Array) -> pa.Array:
    buckets = hash_array(column.to_numpy(zero_copy_only=False)) % (1 << HASH_BITS)
    ids = pa.array(buckets + (k << HASH_BITS) + 1).cast(pa.string())
    return pc.binary_join_element_wise(ids, "1", ":")


def ours(log: Path, *more: str) -> tuple[float, dict, int]:
    """Its seconds, its summary, and the bytes that it leaves in the home."""
    with tempfile.TemporaryDirectory() as home:
        seconds, result = lassoflow(
            sys.executable, "train", str(log), *FLAGS, *more, "--no-prefect", LASSOFLOW_HOME=home
        )
        sizes = {file.stat().st_ino: file.stat().st_size for file in Path(home).rglob("*")}
    return seconds, result, sum(sizes.values())


def loss_of(result: dict) -> str:
    return f"{result['test'][result['champion']]['log_loss']:.5f}"


def loss_on_test_days(log: Path, probabilities: np.ndarray) -> str:
    labels = np.concatenate([batch["click"] for batch in batches(log, UNTESTED, 1)])
    return f"{log_loss(labels, probabilities):.5f}"


def vowpal(log: Path, scratch: Path) -> tuple[float, str]:
    train, test, model, scores = (scratch / name for name in ("train", "test", "model", "scores"))
    write_lines(batches(log, 0, TRAINED), train, in_namespace)
    write_lines(batches(log, UNTESTED, 1), test, in_namespace)
    command = sys.executable, "-c", VOWPAL, "--quiet", "--loss_function=logistic"
    seconds, _ = timed(*command, "-d", train, *FTRL, "-f", model)
    timed(*command, "-d", test, "-t", "-i", model, "-p", scores)
    return seconds, loss_on_test_days(log, expit(np.loadtxt(scores)))


def liblinear(log: Path, scratch: Path) -> float:
    write_lines(batches(log, 0, TRAINED), train := scratch / "train", hashed)
    return timed("liblinear-train", "-s", 6, "-B", 1, "-c", 0.25, "-q", train, "model")[0]


def other_install(python: str, log: Path, scratch: Path) -> tuple[float, str]:
    """Its saved model is scored on our test days, since it may divide the rows elsewhere."""
    model, test, scores = scratch / "model", scratch / "test.parquet", scratch / "scores.npy"
    seconds, _ = lassoflow(python, "train", str(log), *FLAGS, "--no-prefect", f"--out={model}")
    pq.write_table(pa.Table.from_batches(batches(log, UNTESTED, 1)), test)
    timed(python, "-c", PREDICT, model, test, scores)
    return seconds, loss_on_test_days(log, np.load(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["vowpal", "liblinear", "csv"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--other", type=os.path.abspath, help="the other install's Python")
    chosen = parser.parse_args()
    log, cases = log_of(chosen.rows), chosen.cases
    ours(log_of(1_000_000))  # compiles the kernels
    usual, result, size = ours(log)
    show_stages(result)
    header("Work", "Seconds", "Ratio", "Test log loss")

    def show(work: str, seconds: float, loss: str = "", over: float = usual) -> None:
        row(work, f"{seconds:.0f}", f"{seconds / over:.2f}", loss)

    show(
        f"`train`: {result['chosen']['nnz']:,} features, {size / 1e9:.2f} GB",
        usual,
        loss_of(result),
    )
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            if case == "vowpal":
                show("Vowpal Wabbit's one pass", *vowpal(log, scratch))
            elif case == "release":
                show("The other install's `train`", *other_install(chosen.other, log, scratch))
            elif case == "csv":
                seconds, result, _ = ours(log_of(chosen.rows, "csv"))
                show("`train` on CSV", seconds, loss_of(result))
            elif case == "liblinear":
                select = "select", str(log), *FLAGS, PLAIN, "--no-prefect"
                seconds, result = lassoflow(sys.executable, *select)
                show_stages(result)
                show("A plain `select`", seconds, over=seconds)
                show("LIBLINEAR at one C", liblinear(log, scratch), over=seconds)
            elif case == "tenfold":
                large, started = log_of(10 * chosen.rows), time.perf_counter()
                result, peaks = train_within(HEAP_LIMIT, scratch, large, *FLAGS)
                show(
                    "`train` on ten times the rows", time.perf_counter() - started, loss_of(result)
                )
                show_run(result, peaks)
            else:
                parser.error(f"there is no case {case!r}")


if __name__ == "__main__":
    main()
