"""This checkout against another install of lassoflow, such as the last release, in turns.

python -m benchmarks.release OTHER/.venv/bin/python [SET]...
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from benchmarks.support import datasets
from benchmarks.support.places import FLIGHTS
from benchmarks.support.tables import header, row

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


def output_of(python: str, *arguments: object) -> str:
    """With a new home, so that no stage is reused."""
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"LASSOFLOW_HOME": home}
        command = [python, *map(str, arguments)]
        return subprocess.check_output(command, env=env, cwd=home, stderr=subprocess.PIPE).decode()


def path_seconds(file: object, python: str) -> float:
    return float(output_of(python, "-c", TIME_PATH, file))


def command_seconds(arguments: list[object], python: str) -> float:
    started = time.perf_counter()
    output_of(python, "-m", "lassoflow.cli", *arguments)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=os.path.abspath, help="the other install's Python")
    parser.add_argument("sets", nargs="*", default=["flights"])
    parser.add_argument("--rounds", type=int, default=3)
    chosen = parser.parse_args()
    cases: dict[str, Callable[[str], float]] = {
        f"logistic_path, {name}": partial(path_seconds, datasets.load(name).file)
        for name in chosen.sets
    }
    cases["--help"] = partial(command_seconds, ["--help"])
    # A set grid is solved as given, by this checkout as by 0.1.0.
    train = ["train", "--config", FLIGHTS, "--set", "search.count=16"]
    cases["train the flights, without Prefect"] = partial(command_seconds, [*train, "--no-prefect"])
    cases["train the flights"] = partial(command_seconds, train)
    header("Work, best of the rounds", "Ours, s", "Other, s", "Ours ÷ other")
    for name, measure in cases.items():
        rounds = [(measure(sys.executable), measure(chosen.other)) for _ in range(chosen.rounds)]
        ours, other = map(min, zip(*rounds, strict=True))
        row(name, f"{ours:.3g}", f"{other:.3g}", f"{ours / other:.2f}")


if __name__ == "__main__":
    main()
