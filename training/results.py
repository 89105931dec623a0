"""What the stages hand on to each other."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lassoflow.core.cache import Output
from lassoflow.models.folder import read_model
from lassoflow.models.model import Fit, Kind, Model
from lassoflow.solvers.problems import Candidate
from lassoflow.training.assessment import Assessment
from lassoflow.training.curve import Curve, Figures, Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.discovery.discover import Discovery
from lassoflow.training.importance import ColumnUse

ALIASES = "aliases.json"


@dataclass(frozen=True)
class Searched(Output):
    """The plain path, and what pruning adds: `smaller` models, and a `dense` one to compare."""

    passes: int
    plain: Sequence[Candidate]
    smaller: Sequence[Candidate] = ()
    dense: Candidate | None = None

    @property
    def candidates(self) -> list[Candidate]:
        return [*self.plain, *self.smaller]

    def position(self, found: Candidate | None) -> int:
        return next(k for k, candidate in enumerate(self.candidates) if candidate is found)

    def steps_to(self, found: Candidate) -> list[Candidate]:
        """The model that `found` was pruned from, every second one between them, and `found`."""
        if not found.method.pruned:
            return [found]
        start = next(c for c in self.smaller if c.method == found.method._replace(pruned=False))
        pruned = [c for c in self.candidates[: self.position(found) + 1] if c.method.pruned]
        return [start, *pruned[::-2][::-1]]


@dataclass(frozen=True)
class OuterFolds:
    """What the choice gave when it was made again on part of the rows. One split leaves it empty.

    Attributes
    ----------
    choices : the model that each outer fold chose.
    frequencies : the share of those that selected each feature, the commonest first.
    scored : each row that they held out, with its mean prediction.
    stand_in : the model chosen without the test split, which the registry can judge on that split.
    """

    key: str = ""
    choices: Sequence[Candidate] = ()
    frequencies: dict[str, float] = field(default_factory=dict)
    scored: Scored | None = None
    stand_in: Candidate | None = None


@dataclass(frozen=True)
class Selection(Output):
    """The certified linear model, and the curve with its point as the chosen one.

    Attributes
    ----------
    found, columns : the features that the run found by itself, and what each column is worth.
    """

    curve: Curve
    nnz: int
    fit: Fit
    searched: Searched
    found: Discovery | None = None
    outer: OuterFolds = field(default_factory=OuterFolds)
    columns: Sequence[ColumnUse] = ()

    @property
    def candidate(self) -> Candidate:
        """The model as the search left it."""
        assert self.curve.chosen.candidate
        return self.curve.chosen.candidate

    def model(self) -> Model:
        return read_model(self.folder)

    def aliases(self) -> dict[str, list[str]]:
        """For a selected feature, those left out because they equal it on every training row."""
        return json.loads((self.folder / ALIASES).read_bytes())


@dataclass(frozen=True)
class Comparison:
    """Whether the linear model or the trees won, and why. `trees` is the best start's model.

    `deciding` holds the rows that picked the winner, under that model. `figures` holds the figures
    on those rows, for `linear` and each `xgboost_<start>`.
    """

    winner: Kind
    reason: str
    trees: Output | None = None
    figures: dict[str, Figures] = field(default_factory=dict)
    deciding: Scored | None = None


@dataclass(frozen=True)
class EvaluatedModel(Output):
    """A model on disk, with its final threshold and its test figures."""

    threshold: float = 0.5
    test: Assessment | None = None
    test_rows: Scored | None = None

    def model(self) -> Model:
        return replace(read_model(self.folder), threshold=self.threshold)


class Trained(NamedTuple):
    """What training made: each model as it was `tested`, and as it is `final` after the refit."""

    data: Dataset
    selection: Selection
    comparison: Comparison
    tested: dict[Kind, EvaluatedModel]
    final: dict[Kind, EvaluatedModel]
