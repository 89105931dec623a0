"""`train` on a store over twice the heap it is allowed: `python -m benchmarks.out_of_core`.

RLIMIT_DATA caps the heap and thread stacks, but not mapped files. Linux only.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.support.wide_rows import wide_rows

REQUIRED_RATIO = 2
SETTINGS = ["compute.n_jobs=2", "compute.memory_budget=100MB", "xgboost.rounds=20"]
ROW_LENGTH, N_FEATURES = 400, 100_000
# A stored entry is an index and a value; the extra twentieth keeps clear of the ratio.
STORED_ROW_BYTES = 8 * ROW_LENGTH / 1.05


def write_svmlight(path: Path, n_rows: int) -> None:
    """Ids of six digits and values of one, so that a table lookup spells each entry."""
    ids = range(100_000, 100_000 + N_FEATURES)
    entries = np.array([[f" {j}:{value}" for value in (1, 2)] for j in ids], "S9")
    with path.open("wb") as file:
        for columns, labels in wide_rows(n_rows, ROW_LENGTH, N_FEATURES):
            text = entries[columns, columns % 2].view(np.uint8)
            ends = np.full(len(labels), ord("\n"), np.uint8)
            file.write(np.column_stack([labels.astype(np.uint8) + ord("0"), text, ends]).data)


def heap_bytes(pid: int) -> int:
    """What RLIMIT_DATA counts; 0 once the process has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith("VmData:"))


def heap_by_stage(process: subprocess.Popen) -> dict[str, int]:
    """The largest heap seen before each stage said that it was done."""
    peaks, samples = {}, [0]

    def sample() -> None:
        with contextlib.suppress(OSError):
            while size := heap_bytes(process.pid):
                samples.append(size)
                time.sleep(0.02)

    threading.Thread(target=sample, daemon=True).start()
    for line in process.stderr:
        print(line, end="", file=sys.stderr)
        stage, done, _ = line.partition(": done in ")
        if done:
            peaks[stage] = max(samples)
            del samples[:-1]
    return peaks


def train(data: Path, home: Path, heap: int, settings: list[str]) -> tuple[dict, dict[str, int]]:
    return train_within(heap, home, data, *(f"--set={each}" for each in [*SETTINGS, *settings]))


def train_within(heap: int, home: Path, *arguments: object) -> tuple[dict, dict[str, int]]:
    """The run's summary, and each stage's heap."""
    command = [sys.executable, "-m", "lassoflow.cli", "train", *arguments, "--json", "--no-prefect"]
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"LASSOFLOW_HOME": str(home), "MLFLOW_TRACKING_URI": ""},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (heap, heap)),
        )
        peaks = heap_by_stage(process)
        if process.wait():
            sys.exit(f"train failed with status {process.returncode}")
        output.seek(0)
        return json.load(output), peaks


def show_run(result: dict, peaks: dict[str, int]) -> None:
    print("heap in MB:", ", ".join(f"{name} {peak / 1e6:.0f}" for name, peak in peaks.items()))
    print(f"chosen: {result['chosen']}\ntest AUC: {result['test'][result['champion']]['auc']:.4f}")
    show_stages(result)


def show_stages(result: dict) -> None:
    print("seconds:", ", ".join(f"{name} {s:.1f}" for name, s in result["seconds"].items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heap", type=int, default=1200, help="the limit, in MB")
    parser.add_argument("--set", action="append", default=[], help="a setting for train")
    options = parser.parse_args()
    heap = options.heap * 10**6
    n_rows = round(REQUIRED_RATIO * heap / STORED_ROW_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        data, home = Path(folder, "rows.svm"), Path(folder, "home")
        write_svmlight(data, n_rows)
        result, peaks = train(data, home, heap, options.set)
        stored = sum(file.stat().st_size for file in home.glob("cache/build/*/*.csr"))
    print(f"{n_rows:,} rows, {N_FEATURES:,} features, {n_rows * ROW_LENGTH:,} non-zeros")
    print(f"store {stored / 1e6:,.0f} MB, heap limit {options.heap:,} MB: {stored / heap:.2f}×")
    show_run(result, peaks)
    if stored < REQUIRED_RATIO * heap:
        sys.exit(f"the store is under {REQUIRED_RATIO} times the heap limit")


if __name__ == "__main__":
    main()
