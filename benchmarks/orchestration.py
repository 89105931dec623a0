"""What Prefect and MLflow add inside a flow run: `python -m benchmarks.orchestration`.

The flow `train-l1` runs against the servers of `lassoflow up`, on the default grid of C. From its
whole time is taken the time that the same computing stages need outside Prefect. All the rest
counts as added: the flow run and its tasks, logging, the report, and the registry's comparison.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from lassoflow.cli.main import ENVIRONMENT_DEFAULTS
from lassoflow.cli.servers.prefect_server import QUIET_CONSOLE
from lassoflow.cli.servers.stack import running_stack
from lassoflow.configs.schedule import Plan
from lassoflow.core.home import home

ALLOWED_SECONDS = 5.0
SETTINGS = ["discover.rules=false"]  # a teacher would take many times as long as what is measured
TRACKING_STAGES = ("log", "register", "report")


def write_rows(path: Path, n_rows: int = 5000) -> None:
    """Few rows, so that noise in the computing does not drown what is measured."""
    random = np.random.default_rng(0)
    levels = random.integers(200, size=(n_rows, 5))
    margins = random.normal(size=(200, 5))[levels, np.arange(5)].sum(axis=1)
    table = pd.DataFrame(np.char.add("v", levels.astype(str))).add_prefix("c")
    table.assign(label=(margins > random.logistic(size=n_rows)).astype(int)).to_csv(
        path, index=False
    )


def forget_stages() -> None:
    for folder in "cache", "models":
        shutil.rmtree(home() / folder, ignore_errors=True)


def measure(data: str) -> float:
    # Prefect reads its settings on import, which must wait for the servers' addresses.
    from lassoflow.configs import load_config
    from lassoflow.flows import pipeline, train_l1

    forget_stages()
    plain = pipeline.train(load_config(data=data, overrides=SETTINGS)).run.seconds
    computing = sum(seconds for stage, seconds in plain.items() if stage not in TRACKING_STAGES)
    forget_stages()
    started = time.perf_counter()
    result = train_l1(data=data, overrides=SETTINGS)
    whole = time.perf_counter() - started
    parts = ", ".join(f"{stage} {result.run.seconds[stage]:.2f} s" for stage in TRACKING_STAGES)
    print(
        f"flow {whole:5.2f} s, computing {computing:5.2f} s, added {whole - computing:5.2f} s "
        f"({parts}; {len(result.curve.points)} child runs)",
        flush=True,
    )
    return whole - computing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(ENVIRONMENT_DEFAULTS | QUIET_CONSOLE, LASSOFLOW_HOME=scratch)
        write_rows(data := Path(scratch, "rows.csv"))
        with running_stack(Plan(None, scratch, cron="0 0 29 2 *"), 0, 0):
            from lassoflow.configs import load_config
            from lassoflow.flows import pipeline

            # This loads the kernels, and sets a champion.
            pipeline.train(load_config(data=str(data), overrides=SETTINGS))
            added = [measure(str(data)) for _ in range(repeats)]
    median = statistics.median(added)
    print(f"added: median {median:.2f} s, most {max(added):.2f} s; allowed {ALLOWED_SECONDS:g} s")
    raise SystemExit(median > ALLOWED_SECONDS)


if __name__ == "__main__":
    main()
