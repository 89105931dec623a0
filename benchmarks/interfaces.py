"""The time of each interface that users call, beside another install's, such as the last release.

python -m benchmarks.interfaces OTHER/.venv/bin/python

The rows are made-up orders in a CSV file: a time, codes, amounts and a note. A command is timed as
a whole process, in a new home and without Prefect. A call is timed without its imports. Work
that compiled a kernel is timed again. Each install scores with linear models of its own, made from
the largest input. An empty cell is for what it cannot do.
"""

import argparse
import math
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.tables import header, row
from lassoflow.cli.main import BAD_INPUT

SIZES = 2_000, 100_000
ENOUGH_SECONDS = 0.5  # quicker work is repeated, and its best time counts
RUN = "ROWS --label returned --no-prefect"
# C, SQL and scorecards hold no words. Plain models are the quickest to make.
WORDLESS = f"select {RUN} --set features.columns.note=ignore --set search.plain=true"
MODELS = {
    "model": f"select {RUN} --out model",
    "wordless": f"{WORDLESS} --out wordless",
    "card": f"{WORDLESS} --config scorecard --out card",
}
COMMANDS = {
    "`inspect`": "inspect ROWS --label returned",
    "`train`": f"train {RUN}",
    "`select`": MODELS["model"],
    "`update`": f"update {RUN} --model made",
    "`backtest`, one period": f"backtest {RUN} --periods 1",
    "`show`": "show model",
    "`predict`, one row": "predict model ../one.csv",
    "`predict`": "predict model ROWS",
    "`predict --explain 3`": "predict model ROWS --explain 3",
    "`transform`": "transform model ROWS --out made.npz",
    "`evaluate`": "evaluate model ROWS",
    "`export`, python": "export model --out made --format python",
    "`export`, c": "export wordless --out made --format c",
    "`export`, sql": "export wordless --out made --format sql",
    "`export`, scorecard": "export card --out made --format scorecard",
    "`export`, onnx": "export model --out made --format onnx",
    "`export`, liblinear": "export model --out made --format liblinear --reduced",
    "`export`, csv": "export model --out made --format csv",
    "`export --check`, c": "export wordless --out made --format c --check ROWS",
}
CALLS = {
    "`TableClassifier.fit`": "TableClassifier().fit(frame, y)",
    "`L1LogisticRegression.fit`": "L1LogisticRegression().fit(X, y)",
    "`L1LogisticRegressionCV.fit`": "L1LogisticRegressionCV().fit(X, y)",
    "`L1FeatureSelector.fit`": "L1FeatureSelector().fit(X, y)",
    "`FTRLClassifier.fit`": "FTRLClassifier().fit(X, y)",
    "`load_model`": "load_model('model')",
    "`predict_proba` of a frame": "model.predict_proba(frame)",
    "`predict_proba` of a list of dicts": "model.predict_proba(records)",
    "`predict_proba` of one dict": "model.predict_proba(records[0])",
    "`transform` of a frame": "model.transform(frame)",
    "`explain` of a frame": "explain(model, frame, 3)",
}
TIME_CALLS = """
import sys, time, pandas, sklearn.preprocessing
from lassoflow.models import *
from lassoflow.solvers import *
rows, clock, enough, *calls = sys.argv[1:]
frame, model = pandas.read_csv(rows), load_model("model")
y, records = frame.pop("returned"), frame.to_dict("records")
X = sklearn.preprocessing.OneHotEncoder().fit_transform(frame.filter(regex="_id$"))
results = open("made", "w", buffering=1)
for call in calls:
    seconds, call = [], compile(call, "", "eval")
    # A first call also loads kernels, which only a long one can disregard.
    while len(seconds) < 20 and sum(seconds[1:]) < float(enough) and sum(seconds[:1]) < 4:
        started = getattr(time, clock)()
        eval(call)
        seconds.append(getattr(time, clock)() - started)
    print(min(seconds), file=results)
"""


def orders(n_rows: int) -> pd.DataFrame:
    random = np.random.default_rng(n_rows)
    counts = {"channel_id": 4, "country_id": 40, "brand_id": 300, "product_id": 20_000}
    codes = {name: (n ** random.random(n_rows)).astype(int) for name, n in counts.items()}
    words = (5000 ** random.random((n_rows, 8))).astype(int)
    price, age = random.lognormal(3, 1, n_rows).round(2), random.integers(18, 80, n_rows)
    margins = sum(random.normal(0, 0.5, n)[codes[name]] for name, n in counts.items())
    margins += random.normal(0, 0.2, 5000)[words].sum(axis=1) + np.log(price) / 2 + (age < 25)
    seconds = np.sort(random.integers(60 * 86_400, size=n_rows))
    return pd.DataFrame(
        {
            "returned": (margins - margins.mean() - 1 > random.logistic(size=n_rows)).astype(int),
            "ordered_at": np.datetime64("2026-01-01T00:00:00") + seconds,
            **{name: np.char.add(name[0], values.astype(str)) for name, values in codes.items()},
            "price": price,
            "age": np.where(random.random(n_rows) < 0.1, np.nan, age),
            "note": [" ".join(f"w{word:x}" for word in note) for note in words],
        }
    )


def cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def arguments_of(line: str, n_rows: int) -> tuple[str, ...]:
    return "-m", "lassoflow.cli", *line.replace("ROWS", f"../{n_rows}.csv").split()


class Install:
    """One Python, at work in a folder of its own beside the rows."""

    def __init__(self, python: str, folder: Path, cpu: bool, most_rows: int) -> None:
        self._python, self._folder, self._cpu, self._most_rows = python, folder, cpu, most_rows
        self._seconds: dict[tuple[str, ...], list[float]] = {}
        folder.mkdir(exist_ok=True)

    def command(self, line: str, n_rows: int) -> float:
        """One that reads no rows is timed for the first size alone."""
        self._make(line.split()[1])
        seconds = self._seconds.setdefault(words := arguments_of(line, n_rows), [])
        while sum(seconds) < ENOUGH_SECONDS:
            seconds.append(self._timed(*words))
        return min(seconds)

    def calls(self, calls: list[str], n_rows: int) -> list[float]:
        self._make("model")
        clock = "process_time" if self._cpu else "perf_counter"
        self._timed("-c", TIME_CALLS, f"../{n_rows}.csv", clock, str(ENOUGH_SECONDS), *calls)
        return [*map(float, (self._folder / "made").read_text().split())]

    def _make(self, model: str) -> None:
        if model in MODELS and not (self._folder / model).exists():
            self._timed(*arguments_of(MODELS[model], self._most_rows), repeats=False)

    def _timed(self, *arguments: str, repeats: bool = True) -> float:
        for old in [home := self._folder / "home", *self._folder.glob("made*")]:
            shutil.rmtree(old) if old.is_dir() else old.unlink(missing_ok=True)
        env = os.environ | {"LASSOFLOW_HOME": str(home), "NUMBA_DEBUG_CACHE": "1"}
        env.pop("MLFLOW_TRACKING_URI", None)
        clock = cpu_of_children if self._cpu else time.perf_counter
        started, command = clock(), [self._python, *arguments]
        done = subprocess.run(command, env=env, cwd=self._folder, capture_output=True, text=True)
        seconds = clock() - started
        if done.returncode == BAD_INPUT and self._python != sys.executable:
            return math.nan
        if done.returncode:
            sys.exit(f"{' '.join(command)}: {done.stderr}")
        has_compiled = "[cache] data saved" in done.stdout
        return self._timed(*arguments, repeats=False) if repeats and has_compiled else seconds


def spelt(seconds: float) -> str:
    if math.isnan(seconds):
        return ""
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=os.path.abspath, help="the other install's Python")
    parser.add_argument("--only", default="", help="a pattern for the interfaces' names")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES, help="the inputs' sizes")
    parser.add_argument("--cpu", action="store_true", help="CPU time, as suits a busy machine")
    parser.add_argument("--keep", type=os.path.abspath, help="a folder for the rows and models")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(chosen.keep or scratch)).mkdir(parents=True, exist_ok=True)
        for n_rows in (sizes := sorted(chosen.rows)):
            orders(n_rows).to_csv(folder / f"{n_rows}.csv", index=False)
        orders(sizes[0])[:1].to_csv(folder / "one.csv", index=False)
        installs = [
            Install(python, folder / name, chosen.cpu, sizes[-1])
            for name, python in [("ours", sys.executable), ("other", chosen.other)]
        ]
        cells = [*product(sizes, installs)]
        header("Interface", *(title for n in sizes for title in (f"{n:,} rows", "Other")))
        for name, line in COMMANDS.items():
            if re.search(chosen.only, name):
                row(name, *(spelt(install.command(line, n)) for n, install in cells))
        if calls := {name: call for name, call in CALLS.items() if re.search(chosen.only, name)}:
            columns = [install.calls([*calls.values()], n) for n, install in cells]
            for name, *seconds in zip(calls, *columns, strict=True):
                row(name, *map(spelt, seconds))


if __name__ == "__main__":
    main()
