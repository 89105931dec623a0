"""The teacher's neural network, and the inputs that it reads."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from lassoflow.datasets.features.categories import Categories, Field
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.quantities import NumberColumn, Quantity
from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.datasets.targets.numbers import NumberTarget
from lassoflow.solvers.evaluation.folds import dealt
from lassoflow.solvers.evaluation.regression import amounts
from lassoflow.training.discovery.coded import Coded
from lassoflow.training.discovery.network import NetworkRows, Networks

KNOWN = 1500


def mean_prediction(target, inputs, labels):
    """That of the networks of two folds of the first rows, and that of a constant."""
    rng, weights, labels = np.random.default_rng(1), np.ones(KNOWN), labels[:KNOWN]
    constant = target.constant(labels, weights)
    rows = NetworkRows(target, np.float32(inputs), labels, weights, target.margins_of(constant))
    margins = rows.fold_margins(dealt(np.zeros(KNOWN), np.arange(KNOWN), 2, rng), rng)
    return target.predictions(np.mean(margins, axis=0))[KNOWN:], constant


def test_the_gradient_is_that_of_finite_differences():
    rng, widths = np.random.default_rng(0), (3, 5, 4, 2)
    flat = rng.normal(size=(2, sum(Networks.sizes(widths))))
    rows, errors = rng.normal(size=(2, 7, 3)), rng.normal(size=(2, 7, 2))

    def loss(weights):
        return np.sum(Networks(weights.reshape(2, -1), widths).forward(rows)[0][-1] * errors)

    networks = Networks(flat, widths)
    by_layer = networks.gradient(*networks.forward(rows), errors)
    found = np.hstack([layer.reshape(2, -1) for layer in by_layer]).ravel()
    assert found == pytest.approx(approx_fprime(flat.ravel(), loss), abs=1e-4)


@pytest.mark.parametrize("family", ["two classes", "three classes", "gaussian", "poisson", "gamma"])
def test_it_finds_a_slanted_curve_among_useless_inputs(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * KNOWN, 12))
    shape = np.tanh(X[:, 0] + X[:, 1] * X[:, 2])
    if "classes" in family:
        target = ClassTarget(classes=tuple("ab" if "two" in family else "abc"))
        truth = softmax(4 * np.outer(shape, range(len(target.classes))), axis=1)
        labels = rng.multinomial(1, truth).argmax(axis=1).astype(np.int32)
    else:
        target, means = NumberTarget(family=family), 2 * np.exp(shape)
        draws = {
            "gaussian": rng.normal(means),
            "poisson": rng.poisson(means),
            "gamma": rng.gamma(4, means / 4),
        }
        truth, labels = means[:, None], amounts(draws[family], 1)
    found, constant = mean_prediction(target, X, labels)
    errors = [np.mean((predicted - truth[KNOWN:]) ** 2) for predicted in (found, constant)]
    assert errors[0] < 0.15 * errors[1]


@pytest.mark.parametrize("n_inputs", [0, 8])
def test_labels_of_noise_leave_it_near_the_constant(n_inputs):
    rng, target = np.random.default_rng(0), ClassTarget(classes=("a", "b"))
    labels = rng.integers(2, size=KNOWN, dtype=np.int32)
    found, constant = mean_prediction(target, rng.normal(size=(2 * KNOWN, n_inputs)), labels)
    assert np.abs(found - constant).mean() < 0.03


def test_inputs_are_few_and_of_modest_size_whatever_the_columns_hold():
    rng, n = np.random.default_rng(0), 20_000
    numbers = {
        "skewed": np.exp(8 * rng.normal(size=n)),
        "gaps": np.where(rng.random(n) < 0.3, np.nan, rng.random(n)),
        "level_until_later": np.arange(n) // (n - 10) * 1e20,
    }
    codes = {name: rng.integers(200, size=n).astype(str) for name in "abc"}
    edges = {"level_until_later": (1e10,)}
    families = [
        Quantity(
            column=NumberColumn(name=name, edges=edges.get(name, ())), has_given_edges=name in edges
        )
        for name in numbers
    ] + [Categories(fields=(Field(column=name),)) for name in codes]
    coded = Coded.of(families, Cells(pa.table(numbers | codes)), n - 10)
    inputs = coded.for_network(n - 10)
    assert inputs.shape == (n, 303)
    assert np.abs(inputs).max() < 5
    assert (np.diff(inputs[np.argsort(numbers["skewed"]), 0]) >= 0).all()
    assert np.array_equal(inputs[:, 3] > 0, np.isnan(numbers["gaps"]))
