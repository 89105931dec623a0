"""The stage that solves every value of C."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from lassoflow.configs.schema import Config
from lassoflow.core.errors import log
from lassoflow.models.training.early_stop import has_gone_far_enough, lanes_to_retire
from lassoflow.solvers import batch
from lassoflow.solvers.batch import PathResult, SearchSettings, SearchState
from lassoflow.tasks.checkpoint import Checkpoint
from lassoflow.tasks.data import Dataset, training_rows
from lassoflow.tasks.lanes import from_arrays, lane_weights, to_arrays
from lassoflow.tasks.stage import Output, Run, key_of, stage

if TYPE_CHECKING:
    from lassoflow.solvers.multinomial import MultinomialFit

PATH = "path.npz"


@dataclass(frozen=True)
class Searched(Output):
    def path(self) -> PathResult:
        """With K > 2 classes, `coefs` and `intercepts` have K rows for each C."""
        with np.load(self.folder / PATH, allow_pickle=False) as arrays:
            return from_arrays(arrays)

    def weights(self, lane: int) -> tuple[sp.csr_matrix, np.ndarray]:
        """One C's coefficients, (1, d) or (K, d), and their intercepts."""
        return lane_weights(self.path(), [lane])


@stage("search", "solving every C (the first run also compiles the kernels)")
def search(run: Run, data: Dataset) -> Searched:
    config = run.config
    in_turn = config.search.uses_block_solver(len(data.store.classes))
    if in_turn and config.search.variant != "default":
        run.warn("search.variant was ignored, since the block solver has none")
    if in_turn and os.environ.get("DASK_SCHEDULER_ADDRESS"):
        run.warn("the block solver runs on this machine, in memory, and not on the Dask cluster")
    inputs = [PATH, data.key, config.search, _retirement_settings(config)]
    checkpoint = Checkpoint(key_of(inputs), config.compute.checkpoint_seconds)

    def write(folder: Path) -> None:
        path = (_solve_in_turn if in_turn else _solve_at_once)(config, data, checkpoint)
        np.savez(folder / PATH, allow_pickle=False, **to_arrays(path))

    output = run.output("search", inputs, write)
    checkpoint.discard()
    return Searched(output.folder, output.key)


def _retirement_settings(config: Config) -> Any:
    if config.search.stop_early:
        return config.choice.model_dump(include={"metric", "false_positive_rate", "max_nnz"})
    return None


def _solve_at_once(config: Config, data: Dataset, checkpoint: Checkpoint) -> PathResult:
    def after_pass(state: SearchState) -> list[int]:
        done, lanes = np.count_nonzero(state.finished), len(state.finished)
        progress = f"search: pass {state.passes}, {done} of {lanes} values of C finished"
        log.info(progress, extra={"transient": True})
        retired = lanes_to_retire(config, data, state)
        if not retired:  # a state saved now would resume with those lanes still running
            checkpoint.save_if_due(state.to_arrays)
        return retired

    settings = SearchSettings(
        l1_ratio=config.search.l1_ratio,
        fit_intercept=config.search.fit_intercept,
        variant=config.search.variant,
        tol=config.search.tol,
        max_passes=config.search.max_passes,
        memory_budget=config.compute.memory_budget,
    )
    with training_rows(config, data.store, ["train"]) as rows:
        return batch.search(
            rows, config.search.grid(), settings, callback=after_pass, resume=checkpoint.load()
        )


def _solve_in_turn(config: Config, data: Dataset, checkpoint: Checkpoint) -> PathResult:
    """By rising C, each started from the last. The path ends where no larger C can be chosen."""
    from lassoflow.tasks.block import BlockSolver  # loads scikit-learn

    solver, grid = BlockSolver(config, data.store, ["train"]), config.search.grid()
    saved = checkpoint.load()
    path = from_arrays(saved) if saved else _extended(None, grid[0], solver.search(grid[0], None))
    for lane in range(len(path.Cs), len(grid)):
        if has_gone_far_enough(config, data, path):
            log.info(f"search: no C above {path.Cs[-1]:.3g} can be chosen, so it ends there")
            break
        checkpoint.save_if_due(partial(to_arrays, path))
        log.info(f"search: {lane} of {len(grid)} values of C finished", extra={"transient": True})
        path = _extended(
            path, grid[lane], solver.search(grid[lane], lane_weights(path, [lane - 1]))
        )
    return path


def _extended(path: PathResult | None, C: float, fit: "MultinomialFit") -> PathResult:
    if path is None:
        Cs, objectives = np.array([C]), np.array([fit.objective])
        return PathResult(
            Cs, fit.coef, fit.intercept, objectives, fit.steps, [fit.outcome], [fit.history]
        )
    return PathResult(
        Cs=np.append(path.Cs, C),
        coefs=sp.vstack([path.coefs, fit.coef], format="csr"),
        intercepts=np.append(path.intercepts, fit.intercept),
        objectives=np.append(path.objectives, fit.objective),
        passes=path.passes + fit.steps,
        outcomes=[*path.outcomes, fit.outcome],
        histories=[*path.histories, fit.history],
    )
