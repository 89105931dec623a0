"""The names of the families, apart from their losses, which load numba."""

from typing import Literal

FamilyName = Literal["logistic", "gaussian", "poisson", "gamma", "tweedie"]
DEFAULT_POWER = 1.5
