"""One row's latency and a scan's speed, against another install such as the last release.

python -m benchmarks.scoring OTHER/.venv/bin/python

The other install trains the models, so that both score the same ones. The binaries are this
machine's own programs and libraries. Everything is timed on one core.
"""

import argparse
import json
import os
import pickle
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.measuring import best_seconds
from benchmarks.support.places import FLIGHTS
from benchmarks.support.tables import header, row
from lassoflow.datasets.demo import demo_file
from lassoflow.models import Model, export_model, load_model

ROWS, GRAMS, SCANNED_BYTES, ROUNDS = 2000, 5000, 200e6, 5
FOLDERS = {"program": Path("/usr/bin"), "library": Path("/usr/lib")}
TIME_OTHER = """
import pickle, sys, time
from lassoflow.models import load_model
model, inputs = load_model(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))
for _ in range(2):  # the first loads the kernels
    started = time.perf_counter()
    for rows in inputs:
        model.predict_proba(rows)
print((time.perf_counter() - started) / len(inputs))
"""
TIME_C = """
#define LASSOFLOW_DECLARATIONS_ONLY
#include "model.c"
#include <stdio.h>
#include <time.h>
static const lassoflow_cell rows[][%d] = {%s};
int main(void) {
    double p[2], best = 1e9, count = sizeof rows / sizeof *rows;
    for (int round = 0; round < 20; round++) {
        clock_t started = clock();
        for (int i = 0; i < count; i++) if (lassoflow_predict_proba(rows[i], p)) return 1;
        if (clock() - started < best) best = clock() - started;
    }
    return printf("%%g", best / CLOCKS_PER_SEC / count) < 0;
}
"""


def ours(work: Callable[[], object]) -> float:
    return best_seconds(work, rounds=ROUNDS)[0]


def other_seconds(python: str, model: Path, inputs: list) -> float:
    Path("inputs").write_bytes(pickle.dumps(inputs))
    return float(subprocess.check_output([python, "-c", TIME_OTHER, model, "inputs"]))


def c_seconds(model: Model, rows: list[dict]) -> float:
    def cell(value: object) -> str:
        if isinstance(value, str):
            return f"{{LASSOFLOW_TEXT, .text = {json.dumps(value)}, .size = {len(value)}}}"
        return f"{{LASSOFLOW_INTEGER, .integer = {value}}}"

    names = list(model.featurizer.input_columns)
    cells = ",\n".join(f"{{{', '.join(cell(own[name]) for name in names)}}}" for own in rows)
    export_model(model, "c", "model.c", check=rows)
    Path("main.c").write_text(TIME_C % (len(names), cells))
    subprocess.run(["cc", "-O2", "main.c", "model.c", "-o", "timed", "-lm"], check=True)
    return float(subprocess.check_output(["./timed"]))


def one_row(python: str, folder: Path) -> None:
    model = load_model(folder)
    with demo_file() as file:
        frame = pd.read_parquet(file).sample(ROWS, random_state=0)
    rows = json.loads(frame.to_json(orient="records"))
    export_model(model, "python", "model.py", check=rows)
    export_model(model, "sql", "model.sql", check=rows)
    exported = runpy.run_path("model.py")["predict_proba"]
    other = other_seconds(python, folder, [{k: [v] for k, v in r.items()} for r in rows[:300]])
    for name, seconds in {
        "predict_proba": ours(lambda: [*map(model.predict_proba, rows)]) / ROWS,
        "Python export": ours(lambda: [*map(exported, rows)]) / ROWS,
        "C export": c_seconds(model, rows),
    }.items():
        figures = f"{seconds * 1e6:.3g} µs", f"{other * 1e6:,.0f} µs", f"{other / seconds:,.0f}"
        row(f"A row of flights, {model.kind}, {name}", *figures)


def binaries(folder: Path, sizes: range) -> list[Path]:
    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = (p for p in sorted(folder.rglob("*")) if p.is_file() and not p.is_symlink())
    return [path for path in files if path.stat().st_size in sizes and is_binary(path)]


def linked(files: list[Path], folder: Path) -> list[Path]:
    folder.mkdir(parents=True)
    for at, file in enumerate(files):
        (folder / str(at)).symlink_to(file)
    return sorted(folder.iterdir(), key=str)


def scan(python: str, folder: Path, files: list[Path]) -> None:
    model, size = load_model(folder), sum(file.stat().st_size for file in files) / 1e6
    export_model(model, "c", "scanner.c")
    command = ["cc", "-O2", "-DLASSOFLOW_MAIN", "scanner.c", "-o", "scanner", "-lm"]
    subprocess.run(command, check=True)
    lines = subprocess.check_output(["./scanner", *files], text=True).splitlines()
    printed = [float(line.rpartition(",")[2]) for line in lines]
    np.testing.assert_allclose(printed, model.predict_proba("scanned")[:, 1], atol=1e-6)
    other = other_seconds(python, folder, ["scanned"])
    for name, seconds in {
        "predict": ours(lambda: model.predict_proba("scanned")),
        "C export": ours(lambda: subprocess.check_output(["./scanner", *files])),
    }.items():
        figures = f"{size / seconds:.0f} MB/s", f"{size / other:.3g} MB/s", f"{other / seconds:.0f}"
        row(f"{size:.0f} MB of binaries, {model.nnz:,} 6-grams, {name}", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=os.path.abspath, help="the other install's Python")
    python = parser.parse_args().other

    def run(*arguments: str) -> None:
        command = [python, "-m", "lassoflow.cli", *arguments, "--no-prefect"]
        subprocess.run(command, check=True, stdout=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        os.environ["LASSOFLOW_HOME"] = str(Path(scratch, "home"))
        for name, folder in FOLDERS.items():
            linked(binaries(folder, range(100_000))[:200], Path("classes", name))
        files = [file for own in FOLDERS.values() for file in binaries(own, range(10**5, 8 << 20))]
        sizes = np.cumsum([file.stat().st_size for file in files])
        files = linked(files[: np.searchsorted(sizes, SCANNED_BYTES)], Path("scanned"))
        run("train", "--config", str(FLIGHTS), "--out", "flights")
        # The commonest n-grams are the hardest to skip.
        grams = f"features.columns.content={{bytes: 6, max_features: {GRAMS}}}"
        settings = [grams, "search.penalty=l2", "search.Cs=[1]", "xgboost.enabled=false"]
        run("train", "classes", "--out", "bytes", *(f"--set={own}" for own in settings))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        header("Work", "Ours", "Other", "Times faster")
        one_row(python, Path("flights"))
        scan(python, Path("bytes"), files)


if __name__ == "__main__":
    main()
