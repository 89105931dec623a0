"""How a solver ended."""

from enum import StrEnum


class Outcome(StrEnum):
    CONVERGED = "converged"
    STOPPED_EARLY = "stopped early"  # the caller gave it up
    STALLED = "stalled"  # no step lowers the objective at the working precision
    OUT_OF_STEPS = "out of steps"
