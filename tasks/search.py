"""The stage that solves every value of C."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lassoflow.configs.schema import solver_settings
from lassoflow.core.cache import Output
from lassoflow.core.errors import log
from lassoflow.core.storage import mapped, pack_arrays, remove, unpack_arrays, write_checked
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.models.training.problem import Dataset, TrainingProblem
from lassoflow.models.training.progress import Checkpoint, hopeless
from lassoflow.solvers.dispatch import needs_block_solver
from lassoflow.solvers.interface import Progress, SolutionPath
from lassoflow.tasks.stage import Run, key_of, stage

PATH = "path.npz"


@dataclass(frozen=True)
class Searched(Output):
    path: SolutionPath


@stage("search", "solving every C (the first run also compiles the kernels)")
def search(run: Run, data: Dataset) -> Searched:
    config, problem = run.config, TrainingProblem(run.config, data)
    _warn_of_ignored(run, problem)
    stopping = config.choice.model_dump(include={"metric", "false_positive_rate", "max_nnz"})
    inputs = [data.key, config.search, config.search.stop_early and stopping]
    checkpoint = Checkpoint(
        run.leased("checkpoint", key_of(inputs)), config.compute.checkpoint_seconds
    )

    def follow(progress: Progress) -> list[int]:
        done = f"{np.count_nonzero(progress.finished)} of {len(progress.finished)} values of C"
        log.info(f"search: pass {progress.passes}, {done} finished", extra={"transient": True})
        if not (given_up := hopeless(problem, progress)):  # else it would resume with those running
            checkpoint.save_if_due(progress.to_arrays)
        return given_up

    def write(folder: Path) -> None:
        with problem.solver(run.engine) as solver:
            grid, saved = config.search.grid(), checkpoint.load()
            path = solver.path(problem.penalty, grid, resume=saved, callback=follow)
        if len(path) < len(grid):
            log.info(f"search: no C above {path.Cs[-1]:.3g} can be chosen, so it ends there")
        write_checked(folder / PATH, pack_arrays(path.to_arrays()))

    output = run.output("search", inputs, write)
    remove(checkpoint.folder)
    arrays = unpack_arrays(mapped(output.folder / PATH))
    return Searched(output.folder, output.key, SolutionPath.from_arrays(arrays, problem.penalty))


def _warn_of_ignored(run: Run, problem: TrainingProblem) -> None:
    n_classes = len(problem.data.store.classes)
    if n_classes == 2:
        run.warn_of_ignored("two classes have only one form", "search.form")
    if needs_block_solver(n_classes, problem.penalty, solver_settings(run.config)):
        options = "search.variant", "search.max_lanes", "search.interpolate"
        run.warn_of_ignored("the block solver has no such option", *options)
        if not isinstance(run.engine, ThreadEngine):
            run.warn(
                "the block solver runs on this machine, in memory, and not on the Dask cluster"
            )
