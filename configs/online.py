"""The settings of online learning."""

from typing import Annotated, Literal

from pydantic import Field

from lassoflow.configs.section import Section
from lassoflow.configs.training import OneOrMore, Positive, Strength, Text

MOST_STRENGTHS = 16
MOST_TRACED = 12

Strengths = Annotated[
    tuple[Strength, ...], Field(min_length=1, max_length=MOST_STRENGTHS), OneOrMore
]


class OnlineConfig(Section):
    """The learner that `lassoflow update` feeds. A model remembers these between updates."""

    learner: Literal["ftrl", "sgd", "fobos"] = "ftrl"
    """`ftrl`, or lazy `sgd` or `fobos`."""
    l1: Strengths | None = None
    """L1 strengths, a lane each. Default: [0.3, 1, 3, 10] for `ftrl`, else [1e-5, 1e-4, 1e-3]."""
    l2: Strength | None = None
    """The L2 strength. Default: 1 for `ftrl`, else 1e-6."""
    alpha: Positive = 0.1
    """`ftrl`: a feature's learning rate is alpha / (beta + √(its summed squared gradients))."""
    beta: Strength = 1.0
    """`ftrl`: see `alpha`."""
    eta0: Positive = 0.02
    """`sgd`, `fobos`: the length of the first step."""
    schedule: Literal["constant", "inverse_sqrt", "inverse"] = "constant"
    """`sgd`, `fobos`: step t has the length eta0, eta0/√t or eta0/t."""
    fit_intercept: bool = True
    """Learn an intercept, which is never penalised."""
    classes: tuple[Text, Text] | None = None
    """The negative and the positive label. Needed only if the first data holds just one."""
    start: Text | None = None
    """A model's folder or MLflow URI, whose weights a new online model starts from."""
    start_rows: int = Field(default=100, ge=0)
    """The starting weights move as slowly as if each had been learned from this many rows."""
    shuffle_sorted: bool = True
    """Shuffle rows that are sorted by label, from which no online learner can learn."""
    window: int = Field(default=100_000, ge=1, le=10_000_000)
    """Lanes are measured on this many of the newest rows, each scored before it was learned."""
    trial_rows: int = Field(default=10_000, ge=0)
    """The registry judges on an update's newest rows: a fifth of them, and at most this many."""
    trace: Annotated[tuple[Text, ...], Field(max_length=MOST_TRACED), OneOrMore] = ()
    """`ftrl`: names of features whose w, z and n to record and plot."""

    @property
    def l1s(self) -> tuple[float, ...]:
        """The lanes' distinct strengths, from the sparsest model to the densest."""
        usual = (0.3, 1.0, 3.0, 10.0) if self.learner == "ftrl" else (1e-5, 1e-4, 1e-3)
        return tuple(sorted(set(self.l1 or usual), reverse=True))

    @property
    def ridge(self) -> float:
        """`l2`, or its default."""
        return (1.0 if self.learner == "ftrl" else 1e-6) if self.l2 is None else self.l2
