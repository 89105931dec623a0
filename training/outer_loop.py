"""Small data's accuracy: the whole choice is made again in each fold, and scored on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lassoflow.configs.schema import Config
from lassoflow.core.errors import log
from lassoflow.datasets.engines.engine import Engine
from lassoflow.models.model import Model
from lassoflow.solvers.evaluation.folds import Folds
from lassoflow.solvers.pruning import Candidate
from lassoflow.training.choosing import best_curve
from lassoflow.training.curve import Curve, Scored
from lassoflow.training.dataset import Dataset
from lassoflow.training.folding import Folding
from lassoflow.training.problem import TrainingProblem


@dataclass(frozen=True)
class OuterLoop:
    """The model that each outer fold chose, followed by the registry's stand-in if there is one.

    The saved model has seen every row. So the registry judges one made without the last split.
    """

    problem: TrainingProblem
    choices: Sequence[Candidate]

    @property
    def folding(self) -> Folding:
        assert self.problem.data.rows.folding
        return self.problem.data.rows.folding

    @property
    def by_fold(self) -> Sequence[Candidate]:
        return self.choices[: len(self.folding.outer)]

    @property
    def stand_in(self) -> Candidate | None:
        return self.choices[-1] if len(self.choices) > len(self.folding.outer) else None

    def models(self) -> list[Model]:
        return [self.problem.model(candidate) for candidate in self.by_fold]

    def linear(self) -> Scored:
        folds = Folds(self.problem.in_memory, self.folding.outer)
        margins = folds.margins([candidate.solution for candidate in self.by_fold])
        return self.pooled(self.problem.probabilities(margins))

    def pooled(self, probabilities: np.ndarray) -> Scored:
        """Each held-out row once, with the mean of its `probabilities`, given fold by fold."""
        held = np.concatenate([held for _, held in self.folding.outer])
        rows, places, counts = np.unique(held, return_inverse=True, return_counts=True)
        np.add.at(sums := np.zeros((len(rows), probabilities.shape[1])), places, probabilities)
        return Scored(self.folding.codes[rows], sums / counts[:, None], self.folding.weights[rows])

    def frequencies(self) -> dict[str, float]:
        """The share of the folds that selected each feature, the commonest first."""
        selected = np.concatenate([candidate.solution.support for candidate in self.by_fold])
        columns, counts = np.unique(selected, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        names = self.problem.data.store.featurizer.names(columns[order])
        return dict(zip(names, (counts[order] / len(self.by_fold)).tolist(), strict=True))


def outer_choices(config: Config, data: Dataset, curve: Curve, engine: Engine) -> list[Candidate]:
    """What `OuterLoop` holds. A budget in bytes or time counts as the features that it allowed."""
    folding, choice = data.rows.folding, config.choice
    assert folding
    if any(point.over_budget for point in [*curve.points, *curve.plain]):
        most = max(point.nnz for point in [*curve.points, *curve.plain] if point.eligible)
        choice = choice.model_copy(update={"max_nnz": choice.max_nnz or most})
    choice = choice.model_copy(update={"max_bytes": None, "max_latency_ms": None})
    problem = TrainingProblem(config.model_copy(update={"choice": choice}), data)
    seen = [train for train, _ in folding.outer]
    earlier = np.arange(sum(len(data.store.labels(split)) for split in folding.splits[:-1]))
    if not config.data.test and len(earlier) and folding.can_divide(earlier):
        seen.append(earlier)
    choices = []
    for number, rows in enumerate(seen, 1):
        log.info(f"folds: {number} of {len(seen)}", extra={"transient": True})
        chosen = best_curve(replace(problem, seen=rows), engine).chosen.candidate
        assert chosen
        choices.append(chosen._replace(fits=chosen.fits[:1]))
    return choices
