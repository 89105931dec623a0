"""Boosted trees over a model's selected features."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import xgboost

from lassoflow.configs.start import Start
from lassoflow.solvers.losses.interface import Units

_PLAIN = Units()
# Of the linear margin. Saved models depend on these.
_SHARES = {"scratch": 0.0, "shrunk": 0.75, "linear": 1.0}
COLUMNS = "columns"  # the booster's attribute that lists, as JSON, the only features that it saw


def base_margin(start: Start, linear_margins: np.ndarray, units: Units) -> np.ndarray | None:
    """What the trees add to.

    The whole linear margin has fitted the training rows' noise too, and leaves the trees little
    to learn. Shrinking it makes the result a blend of two models that err differently.
    """
    return None if start == "scratch" else _SHARES[start] * units.standard_margins(linear_margins)


@dataclass(frozen=True)
class Trees:
    """A booster, and the margins that it continues from.

    Zero counts as missing in training and here alike, so sparse and dense rows score the same.
    The booster works in the target's `units`, since it has only single precision.
    """

    booster: xgboost.Booster
    start: Start
    units: Units = _PLAIN

    @property
    def rounds(self) -> int:
        return self.booster.num_boosted_rounds()

    @cached_property
    def columns(self) -> np.ndarray | None:
        """The model's features that the booster numbers from 0; None if it takes them all."""
        listed = self.booster.attr(COLUMNS)
        return None if listed is None else np.array(json.loads(listed))

    def margins(self, features: sp.csr_matrix, linear_margins: np.ndarray) -> np.ndarray:
        """(n, 1) or (n, K), like `linear_margins`."""
        margins = self.booster.inplace_predict(
            self.seen(features),
            predict_type="margin",
            missing=0.0,
            base_margin=base_margin(self.start, linear_margins, self.units),
        )
        return self.units.users_margins(margins.astype(np.float64).reshape(linear_margins.shape))

    def seen(self, features: sp.csr_matrix) -> sp.csr_matrix:
        """The columns that the booster saw."""
        return features if self.columns is None else features[:, self.columns]

    def contributions(self, features: sp.csr_matrix) -> np.ndarray:
        """(n, 1 or K, columns): the SHAP values of the features that were `seen`."""
        amounts = self.booster.predict(xgboost.DMatrix(features, missing=0.0), pred_contribs=True)
        return amounts.reshape(features.shape[0], -1, features.shape[1] + 1)[
            :, :, :-1
        ] * np.float64(self.units.margin)

    def constant(self, intercepts: np.ndarray) -> np.ndarray:
        """What a score holds besides the SHAP values and its share of the weighted features."""
        row = sp.csr_matrix((1, self.booster.num_features()), dtype=np.float32)
        start = base_margin(self.start, intercepts[None], self.units)
        matrix = xgboost.DMatrix(row, missing=0.0, base_margin=None if start is None else 0 * start)
        bias = self.booster.predict(matrix, pred_contribs=True).reshape(len(intercepts), -1)[:, -1]
        return self.units.users_margins(
            bias.astype(np.float64) + (0 if start is None else start[0])
        )

    @property
    def linear_share(self) -> float:
        """How much of the linear margin the trees add to."""
        return _SHARES[self.start]

    def described(self, feature_of: Callable[[int], int]) -> dict[str, Any]:
        """The trees as plain data. `feature_of` gives the feature of each column that they see."""

        def node(tree: dict[str, list], at: int) -> float | list:
            value, left = tree["split_conditions"][at], tree["left_children"][at]
            if left < 0:
                return float(value)
            column = tree["split_indices"][at]
            feature = feature_of(column if self.columns is None else int(self.columns[column]))
            below, others = node(tree, left), node(tree, tree["right_children"][at])
            return [feature, float(value), below, others, bool(tree["default_left"][at])]

        forest = _forest(json.loads(self.booster.save_raw("json")))
        return {
            "linear_share": self.linear_share,
            "center": float(self.units.centre),
            "scale": float(self.units.margin),
            "base": None if self.linear_share else self._base(),
            "outputs": forest["tree_info"],
            "roots": [node(tree, 0) for tree in forest["trees"]],
        }

    def _base(self) -> list[float]:
        """The margins that trees from scratch add to, to the bit: those of trees of zeros."""
        saved = json.loads(self.booster[:1].save_raw("json"))
        for tree in _forest(saved)["trees"]:
            tree["split_conditions"] = [0.0] * len(tree["split_conditions"])
        empty = xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))
        row = sp.csr_matrix((1, empty.num_features()), dtype=np.float32)
        return np.ravel(empty.inplace_predict(row, predict_type="margin")).tolist()

    def to_bytes(self) -> bytes:
        return bytes(self.booster.save_raw("ubj"))

    @classmethod
    def from_bytes(cls, content: bytes, start: Start, units: Units) -> Self:
        return cls(xgboost.Booster(model_file=bytearray(content)), start, units)


def with_zeros_in_place(booster: xgboost.Booster, marked: np.ndarray) -> xgboost.Booster:
    """The booster with each split on a `marked` feature sending a missing value where 0 goes."""
    saved = json.loads(booster.save_raw("json"))
    for tree in _forest(saved)["trees"]:
        is_marked = marked[tree["split_indices"]] & (np.array(tree["left_children"]) >= 0)
        is_left = np.array(tree["split_conditions"]) > 0
        tree["default_left"] = np.where(is_marked, is_left, tree["default_left"]).tolist()
    return xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))


def _forest(saved: dict[str, Any]) -> dict[str, Any]:
    return saved["learner"]["gradient_booster"]["model"]
