"""Candidates as plain arrays, for the cache and for checkpoints."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lassoflow.core.storage import mapped, pack_arrays, unpack_arrays, write_checked
from lassoflow.solvers.interface import Arrays, SolutionPath
from lassoflow.solvers.penalty import Penalty
from lassoflow.solvers.problems import Candidate, Method


def to_arrays(candidates: Sequence[Candidate], passes: int = 0) -> dict[str, np.ndarray]:
    """A path's format, with each candidate's fits in a run, and its method and loss."""
    path = SolutionPath.of([fit for candidate in candidates for fit in candidate.fits], passes)
    return path.to_arrays() | {"methods": np.array([(*c.method, c.loss) for c in candidates])}


def from_arrays(arrays: Arrays) -> list[Candidate]:
    fits = tuple(SolutionPath.from_arrays(arrays, Penalty(1.0)))
    methods = arrays["methods"].tolist()
    each = len(fits) // len(methods)
    return [
        Candidate(Method(ratio, bool(aware), bool(pruned)), fits[k * each : (k + 1) * each], loss)
        for k, (ratio, aware, pruned, loss) in enumerate(methods)
    ]


def write_candidates(file: Path, candidates: Sequence[Candidate], passes: int = 0) -> None:
    write_checked(file, pack_arrays(to_arrays(candidates, passes)))


def read_candidates(file: Path) -> list[Candidate]:
    return from_arrays(unpack_arrays(mapped(file)))
