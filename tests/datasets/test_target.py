"""A target gives labels back in their own type, and its derivatives are those of its loss."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

from lassoflow.datasets.targets.classes import ClassTarget
from lassoflow.models.model import Origin

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (("-1", "1"), [-1, 1]),
        (("0.5", "2"), [0.5, 2.0]),
        (("false", "true"), [False, True]),
        (("007", "8"), ["007", "8"]),
        (("1", "not 1"), ["1", "not 1"]),
    ],
)
def test_labels_come_back_in_their_type_unless_declared_text(classes, expected):
    target = ClassTarget(classes=classes)
    assert repr(target.typed(as_text=False).labels.tolist()) == repr(expected)
    assert target.typed(as_text=True).labels.tolist() == list(classes)


@pytest.mark.parametrize(
    ("release", "classes", "expected"),
    [
        ("0.1.0", ["0", "1"], [0, 1]),
        ("0.1.0", ["0.5", "2"], ["0.5", "2"]),
        ("0.1.0", ["false", "true"], ["false", "true"]),
        ("0.2.0", ["0.5", "2"], [0.5, 2.0]),
        ("0.2.0", ["false", "true"], [False, True]),
    ],
)
def test_a_released_model_keeps_the_type_of_its_labels(release, classes, expected):
    stored = json.loads((FORMATS / release / "linear" / "model.json").read_text())["origin"]
    stored["label_rule"]["classes"] = classes
    origin = Origin.model_validate(stored)
    assert repr(origin.target.labels.tolist()) == repr(expected)
    assert Origin.model_validate_json(origin.model_dump_json()) == origin


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_residuals_are_the_derivatives_of_the_loss(classes):
    target, rng, step = ClassTarget(classes=tuple(classes)), np.random.default_rng(0), 1e-3
    labels, weights = np.arange(30) % len(classes), rng.uniform(0.5, 2, 30)
    margins = rng.normal(size=(30, target.n_margins))
    slopes, curvatures = target.residuals(labels, margins, weights)
    for k, direction in enumerate(step * np.eye(target.n_margins)):
        below, at, above = (
            log_loss(labels, target.inverse_link(m), sample_weight=weights, normalize=False)
            for m in (margins - direction, margins, margins + direction)
        )
        assert slopes[k].sum() == pytest.approx((below - above) / (2 * step), abs=1e-5)
        assert curvatures[k].sum() == pytest.approx((below - 2 * at + above) / step**2, abs=1e-5)
