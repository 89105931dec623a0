import numpy as np
import pytest

from lassoflow.core.errors import InputError
from lassoflow.solvers.evaluation.choice import choose_C, choose_threshold
from lassoflow.solvers.evaluation.metrics import Estimate

CS = [0.01, 0.1, 1, 10]
NNZ = [2, 20, 200, 2000]


def losses(values, error=0.01):
    """Estimates whose every paired difference has this standard error."""
    influences = np.eye(len(values)) * error / np.sqrt(2)
    return [Estimate(v, i, False) for v, i in zip(values, influences, strict=True)]


def test_the_sparsest_model_within_one_error_wins():
    choice = choose_C(CS, NNZ, losses([0.42, 0.409, 0.40, 0.45]))
    assert (choice.index, choice.best, choice.edge) == (1, 2, None)


def test_noise_that_models_share_does_not_widen_the_error():
    shared = [Estimate(v, np.ones(9), False) for v in [0.42, 0.409, 0.40, 0.45]]
    assert choose_C(CS, NNZ, shared).index == 2


def test_the_best_rule_ignores_sparsity():
    assert choose_C(CS, NNZ, losses([0.42, 0.409, 0.40, 0.45]), rule="best").index == 2


def test_only_eligible_models_set_the_standard():
    choice = choose_C(CS, NNZ, losses([0.5, 0.45, 0.3, 0.2]), eligible=[True, True, False, False])
    assert (choice.index, choice.best) == (1, 1)


@pytest.mark.parametrize(
    ("values", "nnz", "edge"),
    [
        ([0.6, 0.5, 0.4, 0.3], NNZ, "largest"),
        ([0.3, 0.4, 0.5, 0.6], NNZ, "smallest"),
        ([0.3, 0.4, 0.5, 0.6], [0, 1, 2, 3], None),
    ],
)
def test_an_edge_is_flagged_where_a_wider_grid_could_help(values, nnz, edge):
    assert choose_C(CS, nnz, losses(values)).edge == edge


def test_an_undefined_metric_is_refused():
    with pytest.raises(InputError, match="must differ"):
        choose_C(CS, NNZ, losses([np.nan] * 4))


@pytest.mark.parametrize(
    ("target", "value", "expected"),
    [
        ("accuracy", 0.5, 0.75),
        ("f1", 0.5, 0.55),
        ("precision", 0.75, 0.55),
        ("precision", 0.9, 0.75),
        ("recall", 1.0, 0.25),
        ("false_positive_rate", 0.0, 0.75),
        ("false_positive_rate", 0.2, 0.55),
    ],
)
def test_thresholds_serve_their_target(target, value, expected):
    labels = np.array([1, 1, 0, 1, 0, 0, 0, 1, 0])
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.45, 0.4, 0.3, 0.2])
    assert choose_threshold(labels, scores, np.ones(9), target, value) == pytest.approx(expected)


def test_a_precision_out_of_reach_gives_no_threshold():
    labels, scores = np.array([0, 1]), np.array([0.9, 0.1])
    assert choose_threshold(labels, scores, np.ones(2), "precision", 0.9) is None
