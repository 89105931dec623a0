"""XGBoost on the selected features against all of them: `python -m benchmarks.boosting`.

Every row of the table is a process of its own, which reads the same block store; its peak memory
includes the interpreter. The boosters share their settings, and stop early on the validation rows.
Trees on the selection also need the selection, whose cost is the first row.
"""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.support.measuring import peak_bytes
from benchmarks.support.pipeline_cases import FIXED_GRID, cases, empty_home
from benchmarks.support.stores import matrix_of
from lassoflow.cli.terminal import show_table
from lassoflow.configs.schema import Config
from lassoflow.configs.start import Start

if TYPE_CHECKING:
    from lassoflow.training.dataset import Dataset
    from lassoflow.training.results import Selection

SETTINGS = [
    "search.plain=true",
    "xgboost.max_features=1000000",
    "xgboost.rounds=100",
    "xgboost.learning_rate=0.3",
    "xgboost.patience=10",
]
HEADER = ["", "features", "trees", "auc", "accuracy", "log_loss", "seconds", "CPU s", "peak MB"]


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


class Meter:
    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def cells(self) -> list[str]:
        return [
            f"{time.perf_counter() - self._wall:.1f}",
            f"{time.process_time() - self._cpu:.1f}",
            f"{peak_bytes() / 1e6:,.0f}",
        ]


def figure_cells(config: Config, data: "Dataset", probabilities: np.ndarray) -> list[str]:
    from lassoflow.training.curve import Scored

    rows = Scored(data.target, data.store.labels("test"), probabilities, data.store.weights("test"))
    figures = rows.figures(config.choice)
    return [f"{figures[name]:.4f}" for name in HEADER[3:6]]


def build_store(config: Config) -> "Dataset":
    from lassoflow.tasks.ingest import ingest
    from lassoflow.tasks.stage import open_run
    from lassoflow.training.dataset import Dataset
    from lassoflow.training.procedure import build

    with open_run(config) as run:
        data = build(run, ingest(run))
    return Dataset(data.folder, data.key, data.rows, compute=data.compute)  # without its open files


def select(config: Config, data: "Dataset") -> tuple["Selection", list[str]]:
    from lassoflow.tasks.stage import open_run
    from lassoflow.training.procedure import choose, refine, search

    meter = Meter()
    with open_run(config) as run:
        searched = search(run, data)
        selection = refine(run, data, searched, choose(run, data, searched))
    cost = meter.cells()
    figures = figure_cells(config, data, data.score(selection.model(), "test").predictions)
    return selection, [f"{selection.nnz:,}", "-", *figures, *cost]


def boost(
    config: Config, data: "Dataset", selection: "Selection | None", start: Start
) -> list[str]:
    from lassoflow.training.boosting import Grower, TreeRows, tree_rows
    from lassoflow.training.settings import Settings

    store, linear = data.store, selection.model() if selection else None

    def rows(split: str) -> TreeRows:
        labels = store.labels(split)
        if linear is not None:
            return tree_rows(linear, data, {split: np.ones(len(labels), bool)})
        no_margins = np.zeros((len(labels), 1))
        return TreeRows(
            data.target, matrix_of(store, split), no_margins, labels, store.weights(split)
        )

    meter = Meter()
    grower = Grower(
        Settings.of(config).boost, config.compute.n_jobs, rows("train"), rows("validation")
    )
    trees, _ = grower.grow(start, config.xgboost.rounds)
    cost, test = meter.cells(), rows("test")
    probabilities = data.target.inverse_link(trees.margins(test.features, test.linear_margins))
    sizes = [f"{test.features.shape[1]:,}", str(trees.rounds)]
    return [*sizes, *figure_cells(config, data, probabilities), *cost]


def main() -> None:
    with empty_home():
        for name, config in cases(*SETTINGS, FIXED_GRID):
            data = alone(build_store, config)
            selection, cells = alone(select, config, data)
            table = [["selection (the linear model)", *cells]]
            for title, features, start in [
                ("XGBoost on the selection, from scratch", selection, "scratch"),
                ("XGBoost on the selection, from linear", selection, "linear"),
                ("XGBoost on the selection, from shrunk", selection, "shrunk"),
                ("XGBoost on all features", None, "scratch"),
            ]:
                table.append([title, *alone(boost, config, data, features, start)])
            show_table([name, *HEADER[1:]], table, "<" + ">" * (len(HEADER) - 1))
            print(flush=True)


if __name__ == "__main__":
    main()
