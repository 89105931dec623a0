"""One C from cold to 1e-4, and refinement with its certificate, both against LIBLINEAR."""

import sys
import time
from argparse import Namespace

import numpy as np

from benchmarks.support import datasets, options
from benchmarks.support.contenders import OURS
from benchmarks.support.race import Race, Ratio, geometric_mean, objectives
from benchmarks.support.tables import header, row
from lassoflow.solvers.binary.solver import BinarySolver
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.rows.rowblocks import array_row_blocks

CS, REFINED_C, TARGET = (0.01, 1.0, 100.0), 1.0, 1e-4
PEER = "LIBLINEAR"


def from_cold(data: datasets.Dataset, C: float, chosen: Namespace) -> Ratio:
    race = Race(data, [C])
    seconds = race.run(OURS, TARGET).seconds
    race.run(PEER, TARGET, options.peer_limit(chosen, seconds))
    return race.ratio(PEER, TARGET, seconds)


def refinement(data: datasets.Dataset, chosen: Namespace) -> Ratio:
    """From the default search's result to a gap of 1e-3; the peer must match the objective."""
    with array_row_blocks(data.X, data.y.astype(np.int32), np.ones(len(data.y))) as rows:
        solver, penalty = (
            BinarySolver(rows, SolverSettings(fit_intercept=False)),
            Penalty(REFINED_C),
        )
        found = solver.path(penalty, [REFINED_C])[0].weights
        times = []
        for _ in range(2):  # the first may include loading the kernels
            start = time.perf_counter()
            refined = solver.refine(penalty, found)
            times.append(time.perf_counter() - start)
    race = Race(data, [REFINED_C])
    race.note(reached := objectives(data, [REFINED_C], refined.coef))
    race.mark = reached
    race.run(PEER, 0, options.peer_limit(chosen, min(times)))
    return race.ratio(PEER, 0, min(times))


def main() -> None:
    chosen = options.parse(options.parser(__doc__))
    table = {}
    for data in map(datasets.load, chosen.sets):
        print(data, file=sys.stderr)
        cold = [from_cold(data, C, chosen) for C in CS]
        table[data.name] = [*cold, refinement(data, chosen)]
    table["geometric mean"] = [geometric_mean(list(c)) for c in zip(*table.values(), strict=True)]
    header("LIBLINEAR's time ÷ ours", *(f"C = {C:g}" for C in CS), "Refinement")
    for name, ratios in table.items():
        row(name, *ratios)


if __name__ == "__main__":
    main()
