"""Whole commands in this checkout against another install, such as the last release.

python -m benchmarks.release OTHER/.venv/bin/python [CASE]...

A case is a data set, `small`, `path`, `rows` or `liblinear`. Each ends within ten minutes.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

from sklearn.datasets import dump_svmlight_file

from benchmarks.support import datasets
from benchmarks.support.genes import ROWS
from benchmarks.support.pipeline_cases import flags
from benchmarks.support.places import FLIGHTS, GENES
from benchmarks.support.tables import header, row
from lassoflow.configs.data import SplitConfig

SETS = ["flights", "imdb", "urls", "20news", "genes"]
PLAIN = "--set=search.plain=true"
TIME_PATH = """
import sys, time, numpy as np, scipy.sparse as sp
from lassoflow.solvers import logistic_path
X, y, seconds = sp.load_npz(sys.argv[1]), np.load(sys.argv[1])["y"], []
for _ in range(3):  # the first loads the kernels
    started = time.perf_counter()
    logistic_path(X, y, np.geomspace(0.01, 100, 16))
    seconds.append(time.perf_counter() - started)
print(min(seconds))
"""


def timed(*command: object, **env: str) -> tuple[float, Any]:
    """Its seconds and its output. It gets a new home, so that no stage is reused."""
    with tempfile.TemporaryDirectory() as home:
        env, started = os.environ | {"LASSOFLOW_HOME": home} | env, time.perf_counter()
        done = subprocess.run([*map(str, command)], env=env, cwd=home, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        return time.perf_counter() - started, done.stdout.decode()


def lassoflow(python: str, *arguments: str, **env: str) -> tuple[float, dict[str, Any]]:
    seconds, output = timed(python, "-m", "lassoflow.cli", *arguments, "--json", **env)
    return seconds, json.loads(output)


def show(work: str, ours: float, other: float, note: str = "") -> None:
    row(work, f"{ours:.3g}", f"{other:.3g}", f"{other / ours:.2f}", note)


def their_training(python: str, train: list[str]) -> tuple[float, dict[str, Any]]:
    """Releases before 0.3 divide rows at random, and refuse the setting that says so."""
    if not re.search(r" 0\.[12]\.", timed(python, "-m", "lassoflow.cli", "--version")[1]):
        return lassoflow(python, *train)
    with tempfile.TemporaryDirectory() as folder:
        older = Path(folder, FLIGHTS.name)
        older.write_text(FLIGHTS.read_text().replace("  random: true\n", ""))
        return lassoflow(python, *(word.replace(str(FLIGHTS), str(older)) for word in train))


def trainings(python: str, name: str) -> None:
    train = ["train", *flags(name), "--no-prefect"]
    other, theirs = their_training(python, train)
    for kind, more in ("plain", [PLAIN]), ("default", []):
        seconds, ours = lassoflow(sys.executable, *train, *more)
        losses = (f"{r['test'][r['champion']]['log_loss']:.4f}" for r in (ours, theirs))
        show(f"{name}, {kind}", seconds, other, f"test log loss {' against '.join(losses)}")
        for stage in ("search", "xgboost") if more else ():
            show(f"its {stage} stage", ours["seconds"][stage], theirs["seconds"][stage])


def small_file(python: str) -> None:
    train, pythons = ["train", *flags("sms")], (sys.executable, python)
    show("small file", *(lassoflow(own, *train)[0] for own in pythons))
    show("without Prefect", *(lassoflow(own, *train, "--no-prefect")[0] for own in pythons))

    def predicting(own: str) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            model, file = Path(scratch, "model"), Path(scratch, "row.tsv")
            lassoflow(own, *train, "--no-prefect", f"--out={model}")
            file.write_text("ham\tSee you at eight\n")
            predict = own, "-m", "lassoflow.cli", "predict", model, file
            return min(timed(*predict)[0] for _ in range(5))

    show("predict of one row", *map(predicting, pythons))

    def compiling(own: str) -> float:
        with tempfile.TemporaryDirectory() as cache:
            first, second = (
                lassoflow(own, *train, "--no-prefect", NUMBA_CACHE_DIR=cache)[0] for _ in range(2)
            )
        return first - second

    show("compiling on a first run", *map(compiling, pythons))


def paths(python: str) -> None:
    for name in datasets.WIDE:
        file = datasets.load(name).file
        seconds = (float(timed(own, "-c", TIME_PATH, file)[1]) for own in (sys.executable, python))
        show(f"logistic_path, {name}", *seconds)


def growth() -> None:
    """Ours alone: the other is the same command on ten times the rows."""
    X, y = datasets.counts(1_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        files = {n_rows: f"{scratch}/{n_rows}.svm" for n_rows in (len(y) // 10, len(y))}
        for n_rows, file in files.items():
            dump_svmlight_file(X[:n_rows], y[:n_rows], file, zero_based=False)
        for kind, more in ("plain", [PLAIN]), ("default", []):
            (few_seconds, few), (many_seconds, many) = (
                lassoflow(sys.executable, "train", file, *more, "--no-prefect")
                for file in files.values()
            )
            sizes = f"{few['chosen']['nnz']:,} and {many['chosen']['nnz']:,} features"
            show(f"100,000 rows against a million, {kind}", few_seconds, many_seconds, sizes)
            show("its xgboost stage", few["seconds"]["xgboost"], many["seconds"]["xgboost"])


def liblinear() -> None:
    """LIBLINEAR's command gets the chosen C, and as many of the shuffled rows as we train on."""
    seconds, result = lassoflow(sys.executable, "select", str(GENES), PLAIN, "--no-prefect")
    split = SplitConfig()
    C, count = result["chosen"]["C"], round(ROWS * (1 - split.validation - split.test))
    with tempfile.TemporaryDirectory() as scratch, GENES.open("rb") as lines:
        with (file := Path(scratch, "train.svm")).open("wb") as training:
            training.writelines(islice(lines, count))
        other, _ = timed("liblinear-train", "-s", 6, "-B", 1, "-c", C, "-q", file, "model")
    show("genes: select, against LIBLINEAR at one C", seconds, other)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=os.path.abspath, help="the other install's Python")
    parser.add_argument("cases", nargs="*", default=["flights"], help=", ".join(SETS))
    chosen = parser.parse_args()
    if "liblinear" in chosen.cases and not shutil.which("liblinear-train"):
        parser.error("liblinear needs the command liblinear-train, of Debian's liblinear-tools")
    header("Work", "Ours, s", "Other, s", "Other ÷ ours", "")
    for case in chosen.cases:
        if case == "liblinear":
            liblinear()
        elif case == "rows":
            growth()
        elif case in ("small", "path"):
            (small_file if case == "small" else paths)(chosen.other)
        else:
            trainings(chosen.other, case)


if __name__ == "__main__":
    main()
