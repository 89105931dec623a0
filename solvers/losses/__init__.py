"""The losses that the search and the refinement can minimise, with a file for each."""

from collections.abc import Callable
from typing import Literal

from lassoflow.core.errors import InputError, listed
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.losses.logistic import LOGISTIC
from lassoflow.solvers.losses.squared import SQUARED

FamilyName = Literal["logistic", "gaussian", "poisson", "gamma", "tweedie"]
DEFAULT_POWER = 1.5
_FAMILIES: dict[str, Callable[[float], Loss]] = {
    "logistic": lambda _: LOGISTIC,
    "gaussian": lambda _: SQUARED,
}


def loss_of(family: str, power: float | None = None) -> Loss:
    """The loss of a family. Only "tweedie" takes a power."""
    if family not in _FAMILIES:
        raise InputError(f"family must be one of {listed([*_FAMILIES])}, not {family!r}")
    if power is not None and family != "tweedie":
        raise InputError(f"power needs the family 'tweedie', not {family!r}")
    return _FAMILIES[family](DEFAULT_POWER if power is None else power)
