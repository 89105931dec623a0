"""Picks the solver for a problem. Estimators and pipeline stages both come through here."""

from collections.abc import Iterator
from contextlib import contextmanager

from lassoflow.core.errors import InputError
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import Solver, SolverSettings
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.losses.logistic import LOGISTIC
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import TrainingRows


def is_multinomial(n_classes: int, penalty: Penalty, settings: SolverSettings) -> bool:
    """Whether it takes the softmax solver, which alone has block steps."""
    return n_classes > 2 or settings.wants_blocks(penalty)


@contextmanager
def open_solver(
    rows: TrainingRows, penalty: Penalty, settings: SolverSettings, loss: Loss = LOGISTIC
) -> Iterator[Solver]:
    """The solver for these rows under penalties of this kind."""
    multinomial = is_multinomial(rows.n_classes, penalty, settings)
    if loss != LOGISTIC and (multinomial or settings.variant == "paper"):
        raise InputError("block steps, L0 and variant='paper' work only with the logistic loss")
    if multinomial and penalty.factors is not None:
        cause = f"two classes, not {rows.n_classes}"
        raise InputError(
            f"penalty_factors needs {cause if rows.n_classes > 2 else 'the default solver'}: "
            "the block solver takes none"
        )
    if rows.n_classes > 2 and penalty.signs is not None:
        raise InputError(f"weights can be held to a sign with two classes, not {rows.n_classes}")
    with rows.row_blocks(settings.memory_budget) as blocks:
        if multinomial:
            # Most runs never need it.
            from lassoflow.solvers.multinomial.solver import MultinomialSolver

            yield MultinomialSolver(blocks, rows.n_classes, settings)
        else:
            yield BinarySolver(blocks.under(loss, settings.fit_intercept), settings)
