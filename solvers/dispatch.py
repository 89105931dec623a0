"""Picks the solver for a problem. Estimators and pipeline stages both come through here."""

from collections.abc import Iterator
from contextlib import contextmanager

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import Solver, SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.executor import count_threads, thread_map
from lassoflow.solvers.rows.rowblocks import TrainingRows


def needs_block_solver(n_classes: int, penalty: Penalty, settings: SolverSettings) -> bool:
    asked = settings.solver == "block" or settings.order == "random"
    return asked or n_classes > 2 or penalty.is_l0


@contextmanager
def open_solver(rows: TrainingRows, penalty: Penalty, settings: SolverSettings) -> Iterator[Solver]:
    """The solver for these rows under penalties of this kind."""
    if not needs_block_solver(rows.n_classes, penalty, settings):
        with rows.row_blocks(settings.memory_budget) as blocks:
            yield BinarySolver(blocks, settings)
        return
    if penalty.factors is not None:
        cause = f"two classes, not {rows.n_classes}"
        raise InputError(
            f"penalty_factors needs {cause if rows.n_classes > 2 else 'the default solver'}: "
            "the block solver takes none"
        )
    from lassoflow.solvers.multinomial.solver import BlockSolver  # most runs never need it

    with thread_map(count_threads(rows.n_jobs)) as run:
        yield BlockSolver(rows, settings, run)
