"""One row's latency and a scan's speed, in Python and in C: `python -m benchmarks.scoring`.

The binaries are this machine's own programs and libraries. Everything is timed on one core.
"""

import json
import os
import runpy
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.measuring import best_seconds
from benchmarks.support.pipeline_cases import case, empty_home
from benchmarks.support.tables import header, row
from lassoflow.configs import load_config
from lassoflow.datasets.demo import demo_file
from lassoflow.flows.pipeline import train
from lassoflow.models import Model, export_model, load_model

ROWS, GRAMS, SCANNED_BYTES, ROUNDS = 2000, 5000, 200e6, 5
FOLDERS = {"program": Path("/usr/bin"), "library": Path("/usr/lib")}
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


def least_seconds(work: Callable[[], object]) -> float:
    return best_seconds(work, rounds=ROUNDS)[0]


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


def one_row(model: Model) -> None:
    with demo_file() as file:
        frame = pd.read_parquet(file).sample(ROWS, random_state=0)
    rows = json.loads(frame.to_json(orient="records"))
    export_model(model, "python", "model.py", check=rows)
    exported = runpy.run_path("model.py")["predict_proba"]
    for name, seconds in {
        "predict_proba": least_seconds(lambda: [*map(model.predict_proba, rows)]) / ROWS,
        "Python export": least_seconds(lambda: [*map(exported, rows)]) / ROWS,
        "C export": c_seconds(model, rows),
    }.items():
        work = f"A row of flights, {model.kind}, {model.nnz:,} features, {name}"
        row(work, f"{seconds * 1e6:.3g} µs")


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


def scan(model: Model, files: list[Path]) -> None:
    size = sum(file.stat().st_size for file in files) / 1e6
    export_model(model, "c", "scanner.c")
    command = ["cc", "-O2", "-DLASSOFLOW_MAIN", "scanner.c", "-o", "scanner", "-lm"]
    subprocess.run(command, check=True)
    lines = subprocess.check_output(["./scanner", *files], text=True).splitlines()
    printed = [float(line.rpartition(",")[2]) for line in lines]
    np.testing.assert_allclose(printed, model.predict_proba("scanned")[:, 1], atol=1e-6)
    for name, seconds in {
        "predict_proba": least_seconds(lambda: model.predict_proba("scanned")),
        "C export": least_seconds(lambda: subprocess.check_output(["./scanner", *files])),
    }.items():
        work = f"{size:.0f} MB of binaries, {model.nnz:,} 6-grams, {name}"
        row(work, f"{size / seconds:.0f} MB/s")


def main() -> None:
    with empty_home(), tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, folder in FOLDERS.items():
            linked(binaries(folder, range(100_000))[:200], Path("classes", name))
        files = [file for own in FOLDERS.values() for file in binaries(own, range(10**5, 8 << 20))]
        sizes = np.cumsum([file.stat().st_size for file in files])
        files = linked(files[: np.searchsorted(sizes, SCANNED_BYTES)], Path("scanned"))
        flights = load_model(train(case("flights")).model)
        # The commonest n-grams are the hardest to skip.
        grams = f"features.columns.content={{bytes: 6, max_features: {GRAMS}}}"
        settings = [grams, "search.penalty=l2", "search.Cs=[1]", "xgboost.enabled=false"]
        scanner = load_model(train(load_config(None, "classes", None, settings)).model)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        header("Work", "At best")
        one_row(flights)
        scan(scanner, files)


if __name__ == "__main__":
    main()
