"""The stage that looks for models with fewer features than plain L1's at equal loss."""

from dataclasses import replace
from pathlib import Path

from lassoflow.core.errors import log
from lassoflow.core.storage import remove
from lassoflow.solvers.pruning import DENSE, Candidate
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, key_of, stage
from lassoflow.training.candidates import (
    from_arrays,
    read_candidates,
    to_arrays,
    write_candidates,
)
from lassoflow.training.choosing import smaller_models
from lassoflow.training.dataset import Dataset
from lassoflow.training.problem import TrainingProblem
from lassoflow.training.progress import Checkpoint

PRUNED, DENSE_MODEL = "pruned.npz", "dense.npz"
MOST_DENSE_WEIGHTS = 2_000_000
_DENSE_C = 0.25  # times the first elastic net's: where the search for the dense model begins


def prune(run: Run, data: Dataset, searched: Searched) -> Searched:
    problem = TrainingProblem(run.config, data)
    return _prune(run, problem, searched) if problem.prunes else searched


@stage("prune", "fitting elastic nets, and pruning the better one")
def _prune(run: Run, problem: TrainingProblem, searched: Searched) -> Searched:
    budgets = run.config.choice.model_dump(include={"max_nnz", "max_bytes", "max_latency_ms"})
    inputs = [searched.key, budgets]
    checkpoint = Checkpoint(
        run.leased("checkpoint", key_of(inputs)), run.config.compute.checkpoint_seconds, "prune"
    )

    def write(folder: Path) -> None:
        found = from_arrays(saved) if (saved := checkpoint.load()) else []

        def follow(latest: Candidate) -> None:
            log.info(f"prune: {latest.nnz:,} features, {latest.method}", extra={"transient": True})
            checkpoint.save_if_due(lambda: to_arrays(found))

        with problem.pruner(run.engine) as pruner:
            smaller_models(problem, pruner, searched.plain, found, follow)
            write_candidates(folder / PRUNED, found)
            first, width = found[0].solution, problem.data.store.n_features
            if len(first.intercept) * width <= MOST_DENSE_WEIGHTS:
                dense = pruner.best(DENSE, _DENSE_C * first.penalty.C)
                write_candidates(folder / DENSE_MODEL, [dense])

    output = run.output("prune", inputs, write)
    remove(checkpoint.folder)
    file = output.folder / DENSE_MODEL
    return replace(
        searched,
        key=output.key,
        smaller=read_candidates(output.folder / PRUNED),
        dense=read_candidates(file)[0] if file.exists() else None,
    )
