"""The teacher's neural network, which follows smooth and slanted shapes that trees cut into steps.

Every fold's network takes its steps at the same time, so the first axis of each array is the fold.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

import numpy as np

from lassoflow.solvers.evaluation.folds import Fold
from lassoflow.solvers.evaluation.task import Task

_HIDDEN = (48, 48, 48)
_BATCH, _RATE = 128, 0.02
_MOMENTUM, _MEMORY = 0.9, 0.99  # of Adam's means of the gradient and of its square
_DECAY = 4e-4  # the share that every weight loses in a step
_INPUT_PRICE = 2.0  # in nats, of the norm of an input's weights, so that useless inputs drop out
_AVERAGED_STEPS = 50  # the weights that are judged and kept are a moving average
_STEPS_A_CHECK, _MOST_CHECKS = (25, 60), 100  # a check follows each epoch, within these bounds
_PATIENCE, _PROGRESS = 6, 0.999  # it ends after so many checks without such a share of the loss
_LARGEST_SLOPE = 1e6  # under a log link, one row's could overflow single precision


class Networks:
    """Networks of one shape. A row of `flat` has all the weights of one, and `layers` are views.

    A layer has the shape (networks, inputs + 1, outputs), and its last input is the constant 1.
    """

    def __init__(self, flat: np.ndarray, widths: Sequence[int]) -> None:
        parts = np.split(flat, np.cumsum(self.sizes(widths))[:-1], axis=1)
        pairs = zip(parts, widths[1:], strict=True)
        self.flat, self.layers = flat, [part.reshape(len(flat), -1, n) for part, n in pairs]

    @staticmethod
    def sizes(widths: Sequence[int]) -> list[int]:
        return [(inputs + 1) * outputs for inputs, outputs in pairwise(widths)]

    def forward(self, rows: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each layer's inputs and then the outputs; and the slopes of the hidden units (SiLU)."""
        values, slopes = [rows], []
        for layer in self.layers[:-1]:
            sums = values[-1] @ layer[:, :-1] + layer[:, -1:]
            gates = 0.5 + 0.5 * np.tanh(0.5 * sums)
            values.append(sums * gates)
            slopes.append(gates + values[-1] * (1 - gates))
        return [*values, values[-1] @ self.layers[-1][:, :-1] + self.layers[-1][:, -1:]], slopes

    def gradient(
        self, values: list[np.ndarray], slopes: list[np.ndarray], errors: np.ndarray
    ) -> list[np.ndarray]:
        """By layer, given a `forward` pass and the loss's gradient by its outputs."""
        found = []
        for at in reversed(range(len(self.layers))):
            by_input = values[at].transpose(0, 2, 1) @ errors
            found.append(np.concatenate([by_input, errors.sum(axis=1, keepdims=True)], axis=1))
            if at:
                errors = errors @ self.layers[at][:, :-1].transpose(0, 2, 1) * slopes[at - 1]
        return found[::-1]


@dataclass(frozen=True)
class NetworkRows:
    """Rows of `inputs`, of which the first have labels. The weights make the loss one in nats.

    A network's outputs add to the margins of the `constant`.
    """

    task: Task
    inputs: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    constant: np.ndarray

    def fold_margins(self, folds: Sequence[Fold], random: np.random.Generator) -> list[np.ndarray]:
        """Every row's margins under each fold's network, which its held-out rows stop."""
        steps = self._steps([train for train, _ in folds], random)
        between_checks = int(np.clip(len(folds[0][0]) / _BATCH, *_STEPS_A_CHECK))
        best = next(steps).copy()
        least, idle = self._losses(best, folds), np.zeros(len(folds))
        for _ in range(_MOST_CHECKS):
            for _ in range(between_checks):
                latest = next(steps)
            losses = self._losses(latest, folds)
            idle = np.where(losses < _PROGRESS * least, 0, idle + 1)
            best[losses < least], least = latest[losses < least], np.fmin(least, losses)
            if idle.min() >= _PATIENCE:
                break
        return [self._margins(flat, self.inputs) for flat in best]

    @property
    def _widths(self) -> tuple[int, ...]:
        return self.inputs.shape[1], *_HIDDEN, len(self.constant)

    def _margins(self, flat: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self.constant + Networks(flat[None], self._widths).forward(inputs)[0][-1][0]

    def _losses(self, flats: np.ndarray, folds: Sequence[Fold]) -> np.ndarray:
        task, losses = self.task, []
        for flat, (_, held) in zip(flats, folds, strict=True):
            predictions = task.predictions(self._margins(flat, self.inputs[held]))
            rows = self.labels[held], predictions, self.weights[held]
            losses.append(task.estimate(task.loss_metric, *rows).value)
        return np.array(losses)

    def _steps(self, trains: list[np.ndarray], random: np.random.Generator) -> Iterator[np.ndarray]:
        """The averaged weights at the start, where they add nothing, and after each Adam step."""
        shape = len(trains), sum(Networks.sizes(self._widths))
        networks = Networks(np.zeros(shape, np.float32), self._widths)
        for layer in networks.layers[:-1]:
            layer[:, :-1] = random.normal(0, layer.shape[1] ** -0.5, layer[:, :-1].shape)
        flat, (mean, square) = networks.flat, np.zeros((2, *shape), np.float32)
        yield (averaged := flat.copy())
        for step in count(1):
            rows = np.array([train[random.integers(len(train), size=_BATCH)] for train in trains])
            gradient = self._gradient(networks, rows, len(trains[0]))
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _MEMORY) * (gradient**2 - square)
            rate = _RATE * math.sqrt(1 - _MEMORY**step) / (1 - _MOMENTUM**step)
            flat -= _DECAY * flat + rate * mean / (np.sqrt(square) + 1e-8)
            averaged += (flat - averaged) / min(step, _AVERAGED_STEPS)
            yield averaged

    def _gradient(self, networks: Networks, rows: np.ndarray, n_training: int) -> np.ndarray:
        """That of the mean loss of each network's `rows`, with a row's share of the price."""
        values, slopes = networks.forward(self.inputs[rows])
        margins, drawn = self.constant + values[-1].reshape(rows.size, -1), rows.ravel()
        errors = -self.task.residuals(self.labels[drawn], margins, self.weights[drawn])[0].T
        errors = np.clip(errors / _BATCH, -_LARGEST_SLOPE, _LARGEST_SLOPE).astype(np.float32)
        by_layer = networks.gradient(values, slopes, errors.reshape(values[-1].shape))
        first = networks.layers[0][:, :-1]
        norms = np.linalg.norm(first, axis=2, keepdims=True) + 1e-3
        by_layer[0][:, :-1] += first * (_INPUT_PRICE / n_training / norms)
        return np.hstack([layer.reshape(len(rows), -1) for layer in by_layer])
