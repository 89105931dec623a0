"""The linear model as a LIBLINEAR model file."""

from typing import BinaryIO

import numpy as np

from lassoflow.core.errors import InputError, listed
from lassoflow.datasets.features.fitted import FittedFeaturizer
from lassoflow.datasets.features.ids import SparseIds
from lassoflow.models.model import Model

# The file has a line for every id up to the largest, and LIBLINEAR holds them all in memory.
MOST_WEIGHTS = 2**27
_LINES_AT_ONCE = 1 << 16
# Each feature's id in the file, the intercepts that go with them, and notes for the user.
_Features = tuple[np.ndarray, np.ndarray, list[str]]


def write_liblinear(model: Model, file: BinaryIO, *, reduced: bool = False) -> list[str]:
    """Write the model, and return notes on what the user must do to get the same scores.

    Features keep their ids if the training data had any, unless `reduced` asks for the columns
    of the reduced matrix.
    """
    if not model.target.classes:
        raise InputError(
            "the format liblinear takes only a model of classes, and this one predicts a number; "
            "export it as python, c, sql, onnx or csv"
        )
    ids, intercepts, notes = _raw_features(model, reduced) or _reduced_features(model)
    labels, label_notes = integer_labels(model)
    if model.target.positive:
        labels = labels[::-1]  # the one column of weights scores the first label
    header = [
        "solver_type L1R_LR",
        f"nr_class {len(labels)}",
        f"label {' '.join(map(str, labels))}",
        f"nr_feature {ids.max(initial=0)}",
        "bias 1",
        "w",
    ]
    file.write("".join(f"{line}\n" for line in header).encode())
    zeros, written = _line(np.zeros(len(model.weights))), 0
    for column in np.argsort(ids):
        for start in range(written + 1, ids[column], _LINES_AT_ONCE):
            file.write(zeros * min(_LINES_AT_ONCE, int(ids[column]) - start))
        file.write(_line(model.weights[:, column]))
        written = int(ids[column])
    file.write(_line(intercepts))
    return notes + label_notes + _differences(model)


def integer_labels(model: Model) -> tuple[list[int], list[str]]:
    """Each class's label in LIBLINEAR's files, and a note if those are not the user's own."""
    classes = model.classes.tolist()
    if all(type(label) is int and abs(label) < 2**31 for label in classes):
        return classes, []
    meanings = ", ".join(f"{code} is {label}" for code, label in enumerate(model.target.classes))
    return list(range(len(classes))), [f"labels are written as integers: {meanings}"]


def _reduced_features(model: Model) -> _Features:
    note = "its features are the reduced matrix's columns: write rows for it with "
    note += "`lassoflow transform MODEL DATA --out X.svm`"
    return np.arange(1, model.nnz + 1), model.intercepts, [note]


def _raw_features(model: Model, reduced: bool) -> _Features | None:
    """None unless LIBLINEAR can score the training data's own rows."""
    featurizer, format = model.featurizer, model.origin.layout.format
    if (
        reduced
        or format not in ("svmlight", "npz")
        or not isinstance(featurizer, FittedFeaturizer)
        or any(family.bits is not None for family in featurizer.families)
    ):
        return None
    ids = featurizer.vocabulary.key[: model.nnz]
    # The intercept can take up only the offset of a feature that every row has.
    shifts = (s for f in featurizer.families if isinstance(f, SparseIds) for s in f.shifts)
    with_gaps = {
        key for s in shifts if s.presence_key is not None for key in (s.key, s.presence_key)
    }
    if not with_gaps.isdisjoint(ids.tolist()):
        return None
    if (largest := int(ids.max(initial=0))) * len(model.weights) > MOST_WEIGHTS:
        raise InputError(
            f"LIBLINEAR stores a weight for every id up to the largest, {largest:,}, and the limit "
            f"is {MOST_WEIGHTS:,} weights; pass --reduced to number the selected features from 1"
        )
    offsets, notes = featurizer.offsets(), []
    if shifted := [str(key) for key in ids[offsets != 0]]:
        notes.append(f"every row must hold the id {listed(shifted)}, as those of training did")
    if from_zero := format == "npz" or featurizer.first_id == 0:
        notes.append(
            "the data counts features from 0 and LIBLINEAR from 1, so id i is its feature i + 1"
        )
    return ids.astype(np.int64) + from_zero, model.intercepts - model.weights @ offsets, notes


def _differences(model: Model) -> list[str]:
    if not model.target.positive:
        return ["LIBLINEAR predicts the same classes, but its probabilities are not a softmax"]
    if model.threshold != 0.5:
        return [f"LIBLINEAR decides at 0.5, not at this model's threshold of {model.threshold:.6g}"]
    return []


def _line(weights: np.ndarray) -> bytes:
    return ("".join(f"{weight:.17g} " for weight in weights) + "\n").encode()
