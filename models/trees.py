"""Boosted trees over a model's selected features."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
import xgboost

from lassoflow.configs.schema import Start

# Saved models with the start `shrunk` depend on it.
SHRUNK_SHARE = 0.75
COLUMNS = "columns"  # the booster's attribute that lists, as JSON, the only features that it saw


def base_margin(start: Start, linear_margins: np.ndarray) -> np.ndarray | None:
    """What the trees add to.

    The whole linear margin has fitted the training rows' noise too, and leaves the trees little
    to learn. Shrinking it makes the result a blend of two models that err differently.
    """
    if start == "scratch":
        return None
    return SHRUNK_SHARE * linear_margins if start == "shrunk" else linear_margins


@dataclass(frozen=True)
class Trees:
    """A booster, and the margins that it continues from.

    Zero counts as missing in training and here alike, so sparse and dense rows score the same.
    """

    booster: xgboost.Booster
    start: Start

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
            features if self.columns is None else features[:, self.columns],
            predict_type="margin",
            missing=0.0,
            base_margin=base_margin(self.start, linear_margins),
        )
        return np.asarray(margins, np.float64).reshape(linear_margins.shape)

    def to_bytes(self) -> bytes:
        return bytes(self.booster.save_raw("ubj"))

    @classmethod
    def from_bytes(cls, content: bytes, start: Start) -> Self:
        return cls(xgboost.Booster(model_file=bytearray(content)), start)
