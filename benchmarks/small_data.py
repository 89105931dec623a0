"""One split against folds, on samples of the Adult table: `python -m benchmarks.small_data`.

The truth is each model's figure on all the rows that its sample left out.
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.models import scored
from benchmarks.support.pipeline_cases import FIXED_GRID, NO_REFIT, empty_home
from benchmarks.support.places import PUBLIC
from benchmarks.support.tables import header, row
from lassoflow.configs import load_config
from lassoflow.flows.pipeline import select

SIZES, SAMPLES = (250, 500, 1000, 2000), 6


def measure(file: Path, rest: pd.DataFrame, folds: int) -> tuple[float, float, float]:
    """The true log loss, the error of the reported AUC, and the seconds."""
    result = select(
        load_config(data=str(file), overrides=[f"split.folds={folds}", FIXED_GRID, NO_REFIT])
    )
    chances = result.selection.model().predict_proba(rest)[:, 1]
    reported = scored(result, "test").figures(result.run.config.choice)["auc"]
    error = abs(reported - roc_auc_score(rest["label"], chances))
    return log_loss(rest["label"], chances), error, sum(result.run.seconds.values())


def main() -> None:
    logging.getLogger("lassoflow").setLevel(logging.ERROR)
    table = pd.read_csv(PUBLIC / "adult" / "train.csv.gz")
    header("Rows; one split, then folds", "True log loss", "Error of the reported AUC", "Seconds")
    with empty_home(), tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            figures = []
            for seed in range(SAMPLES):
                sample = table.sample(size, random_state=seed)
                sample.to_csv(file := Path(folder, "rows.csv"), index=False)
                figures.append([measure(file, table.drop(sample.index), k) for k in (0, 5)])
            row(size, *(f"{one:.3f}, {folds:.3f}" for one, folds in np.mean(figures, axis=0).T))


if __name__ == "__main__":
    main()
