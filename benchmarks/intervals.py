"""How often 95% intervals hold the truth, and how wide they are: `python -m benchmarks.intervals`.

The first table scores made-up rows with a fixed model. The second trains on them with no settings,
and its truth is the figure that each saved model gets on fresh rows.
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.tables import header, row
from lassoflow.configs import load_config
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.source import open_data
from lassoflow.training.curve import Scored
from lassoflow.training.finishing import evaluate
from lassoflow.training.outer_folds import folds
from lassoflow.training.procedure import read_rows, select_model
from lassoflow.training.refitting import refit
from lassoflow.training.results import Comparison
from lassoflow.training.runner import ScratchRunner
from lassoflow.training.settings import Settings
from tests.support.tied_rows import FIGURES, World, coverage, held, true_figures

SCORED = {
    "60 rows": World(60),
    "300 rows": World(300),
    "3,000 rows": World(3000),
    "1,000 rows, 2% positive": World(1000, intercept=-5, threshold=0.1),
    "150 rows, AUC 0.97": World(150, slope=6),
    "100 rows, 3 copies": World(100, 3, tied="row"),
    "200 rows, uneven copies": World(200, 5, uneven=1, tied="row"),
    "40 groups of one label": World(40, 8, uneven=0.5, tied="label"),
    "200 groups": World(200, 8, uneven=0.7, shared=1),
    "1 day, and 1 to validate": World(2, 900, uneven=0.1, shared=0.5, tested=1),
    "2 days, and 2": World(4, 900, uneven=0.1, shared=0.5, tested=2),
    "3 days, and 3": World(6, 900, uneven=0.1, shared=0.5, tested=3),
    "3 uneven days, and 3": World(6, 900, uneven=0.8, shared=0.5, tested=3),
    "3 days that do not differ, and 3": World(6, 900, uneven=0.1, tested=3),
    "3 days alone": World(3, 900, uneven=0.1, shared=0.5),
    "10 days": World(10, 300, uneven=0.3, shared=0.5),
}
# Each with the name of the column that tells a row's unit, if there is one.
TRAINED = {
    "3,000 rows": (World(3000), None),
    "200 rows, in folds": (World(200), None),
    "150 rows, 3 copies, in folds": (World(150, 3, tied="row"), None),
    "600 groups of one label": (World(600, 5, uneven=0.5, tied="label"), "patient"),
    "21 days": (World(21, 300, uneven=0.1, shared=0.5), "date"),
}
NOISE_COLUMNS = 4


def table(world: World, seed: int, unit_column: str | None) -> pd.DataFrame:
    feature, labels, unit = world.draw(seed)
    noise = np.random.default_rng([seed, 1]).normal(size=(len(unit), NOISE_COLUMNS))
    rows = pd.DataFrame(noise[unit] if world.tied else noise).add_prefix("noise")
    rows = rows.assign(x=feature, label=labels).round(4)
    if unit_column == "date":
        return rows.assign(date=(np.datetime64("2024-03-01") + unit).astype(str))
    return rows.assign(**{unit_column: [f"p{k}" for k in unit]}) if unit_column else rows


def trained(rows: pd.DataFrame, fresh: pd.DataFrame, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The linear model's reported intervals, and its true figures."""
    rows.to_csv(file := folder / "rows.csv", index=False)
    config = load_config(None, str(file), "label", ["compute.n_jobs=1"])
    settings = replace(Settings.of(config), fits_dense=False)
    run = ScratchRunner(settings, ThreadEngine(1), folder, lambda _: None)
    with open_data(config.data) as source:
        data, selection = select_model(run, read_rows(run, source))
    selection = replace(selection, outer=folds(run, data, selection))
    tested = evaluate(run, data, selection, Comparison("linear", "it has no rival"))
    found = refit(run, data, selection, tested)[1]["linear"]
    assert found.test
    reported = [found.test.intervals.get(name, (np.nan, np.nan)) for name in FIGURES]
    model, labels = found.model(), fresh["label"].to_numpy()
    served = labels, model.predict_proba(fresh), np.ones(len(labels)), model.threshold
    return np.array(reported), true_figures(Scored(model.target, *served))


def show(name: str, shares: np.ndarray, widths: np.ndarray) -> None:
    row(name, *(f"{share:.0%}, {width:.2f}" for share, width in zip(shares, widths, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--scored", type=int, default=200, help="runs of each scored case")
    parser.add_argument("--trained", type=int, default=200, help="runs of each trained case")
    runs = parser.parse_args()
    logging.getLogger("lassoflow").setLevel(logging.ERROR)
    header("Scored: share held, mean width", *FIGURES)
    for name, world in SCORED.items() if runs.scored else ():
        show(name, *coverage(world, runs.scored, 1_000_000))
    header("Trained: share held, mean width", *FIGURES)
    for name, (world, column) in TRAINED.items() if runs.trained else ():
        fresh, found = table(world.endless(30_000), 0, None), []
        if column:  # a new patient, or the next day
            fresh[column] = "2024-03-22" if column == "date" else "new"
        for seed in range(1, runs.trained + 1):
            with tempfile.TemporaryDirectory() as folder:
                found.append(trained(table(world, seed, column), fresh, Path(folder)))
        show(name, *held(*map(np.array, zip(*found, strict=True))))


if __name__ == "__main__":
    main()
