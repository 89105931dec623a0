"""The losses that the search and the refinement can minimise, with a file for each."""

from lassoflow.solvers.losses.logistic import LOGISTIC
from lassoflow.solvers.losses.squared import SQUARED

FAMILIES = {"gaussian": SQUARED, "logistic": LOGISTIC}
