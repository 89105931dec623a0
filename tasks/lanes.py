"""A search's result on disk, and the weights of one lane in it.

A lane is one value of C. It has one row of weights for two classes, and else one for each class.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from lassoflow.core.errors import InputError
from lassoflow.solvers.batch import PathResult
from lassoflow.solvers.outcome import Outcome

FORMAT_VERSION = 1


def lane_weights(path: PathResult, lanes: Sequence[int]) -> tuple[sp.csr_matrix, np.ndarray]:
    """The rows of weights and the intercepts of `lanes`, one after another."""
    rows = np.arange(len(path.intercepts)).reshape(len(path.Cs), -1)[list(lanes)].ravel()
    return path.coefs[rows], path.intercepts[rows]


def used_features(coef: sp.csr_matrix) -> np.ndarray:
    """The columns in which any row has a weight."""
    return np.unique(coef.indices[coef.data != 0])


def to_arrays(path: PathResult) -> dict[str, np.ndarray]:
    return {
        "version": np.array(FORMAT_VERSION),
        "Cs": path.Cs,
        "weights": path.coefs.data,
        "columns": path.coefs.indices,
        "indptr": path.coefs.indptr,
        "shape": np.array(path.coefs.shape),
        "intercepts": path.intercepts,
        "objectives": path.objectives,
        "passes": np.array(path.passes),
        "outcomes": np.array([str(outcome) for outcome in path.outcomes]),
        "histories": np.concatenate(path.histories),
        "history_ends": np.cumsum([len(history) for history in path.histories]),
    }


def from_arrays(arrays: Mapping[str, np.ndarray]) -> PathResult:
    if arrays.get("version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError("the saved search comes from a newer lassoflow; upgrade")
    entries = arrays["weights"], arrays["columns"], arrays["indptr"]
    return PathResult(
        Cs=arrays["Cs"],
        coefs=sp.csr_matrix(entries, tuple(arrays["shape"])),
        intercepts=arrays["intercepts"],
        objectives=arrays["objectives"],
        passes=int(arrays["passes"]),
        outcomes=[Outcome(outcome) for outcome in arrays["outcomes"]],
        histories=np.split(arrays["histories"], arrays["history_ends"][:-1]),
    )
