"""The stage that solves every value of C."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lassoflow.configs.schema import solver_settings
from lassoflow.core.cache import Output
from lassoflow.core.errors import log
from lassoflow.core.storage import mapped, pack_arrays, remove, unpack_arrays, write_checked
from lassoflow.solvers.dispatch import is_multinomial
from lassoflow.solvers.interface import SolutionPath
from lassoflow.solvers.pruning import Candidate
from lassoflow.tasks.stage import Run, key_of, stage
from lassoflow.training.dataset import Dataset
from lassoflow.training.grid import plain_paths
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.progress import Checkpoint

PATH = "path.npz"


@dataclass(frozen=True)
class Searched(Output):
    """The plain path, and what pruning adds: `smaller` models, and a `dense` one to compare."""

    passes: int
    plain: Sequence[Candidate]
    smaller: Sequence[Candidate] = ()
    dense: Candidate | None = None


@stage("search", "solving every C (the first run also compiles the kernels)")
def search(run: Run, data: Dataset) -> Searched:
    config, problem = run.config, TrainingProblem(run.config, data)
    _warn_of_ignored(run, problem)
    stopping = config.choice.model_dump(include={"metric", "false_positive_rate", "max_nnz"})
    inputs = [
        data.key,
        config.search,
        (config.search.stop_early or config.search.adapts) and stopping,
    ]
    checkpoint = Checkpoint(
        run.leased("checkpoint", key_of(inputs)), config.compute.checkpoint_seconds
    )

    n_paths = 1 + len(problem.folds.folds if problem.folds else ())
    files = [PATH, *(f"fold-{k}.npz" for k in range(1, n_paths))]

    def write(folder: Path) -> None:
        with problem.pruner(run.engine) as pruner:
            paths = plain_paths(problem, pruner, checkpoint)
        if not config.search.adapts and len(paths[0]) < len(config.search.grid()):
            log.info(f"search: no C above {paths[0].Cs[-1]:.3g} can be chosen, so it ends there")
        for file, path in zip(files, paths, strict=True):
            write_checked(folder / file, pack_arrays(path.to_arrays()))

    output = run.output("search", inputs, write)
    remove(checkpoint.folder)
    saved = (unpack_arrays(mapped(output.folder / file)) for file in files)
    paths = [SolutionPath.from_arrays(arrays, problem.penalty) for arrays in saved]
    return Searched(output.folder, output.key, paths[0].passes, problem.candidates(paths))


def _warn_of_ignored(run: Run, problem: TrainingProblem) -> None:
    n_classes = len(problem.data.store.classes)
    if n_classes == 2:
        run.warn_of_ignored("two classes have only one form", "search.form")
    if is_multinomial(n_classes, problem.penalty, solver_settings(run.config)):
        options = "search.variant", "search.max_lanes", "search.interpolate"
        run.warn_of_ignored("only the two-class LBFGS* has such an option", *options)
