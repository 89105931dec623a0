"""The losses that the search and the refinement can minimise, with a file for each."""

from collections.abc import Callable
from numbers import Real

from lassoflow.core.errors import InputError, listed
from lassoflow.solvers.family import DEFAULT_POWER
from lassoflow.solvers.losses.interface import Loss
from lassoflow.solvers.losses.logistic import LOGISTIC
from lassoflow.solvers.losses.squared import SQUARED
from lassoflow.solvers.losses.tweedie import Tweedie

_FAMILIES: dict[str, Callable[[float], Loss]] = {
    "logistic": lambda _: LOGISTIC,
    "gaussian": lambda _: SQUARED,
    "poisson": lambda _: Tweedie(1.0),
    "gamma": lambda _: Tweedie(2.0),
    "tweedie": lambda power: Tweedie(float(power)),
}


def loss_of(family: str, power: float | None = None) -> Loss:
    """The loss of a family. Only "tweedie" takes a power."""
    if family not in _FAMILIES:
        raise InputError(f"family must be one of {listed([*_FAMILIES])}, not {family!r}")
    if power is not None and family != "tweedie":
        raise InputError(f"power needs the family 'tweedie', not {family!r}")
    if power is not None and not (isinstance(power, Real) and 1 < power < 2):
        raise InputError(
            f"power must lie above 1 and below 2, not {power!r};"
            " 1 is the family 'poisson', and 2 is 'gamma'"
        )
    return _FAMILIES[family](DEFAULT_POWER if power is None else power)
