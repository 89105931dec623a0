"""Linear models from the pipeline's stages, without the time that MLflow takes."""

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from lassoflow.flows.pipeline import select_stages
from lassoflow.tasks.stage import open_run
from support.pipeline import quick_config


def selected(config):
    """The run, its data and its selection."""
    with open_run(config) as run:
        data, selection = select_stages(run)
    return run, data, selection


def selection_of(config):
    return selected(config)[2]


def linear_model_of(data, *overrides, label=None):
    return selection_of(quick_config(data, *overrides, label=label)).model()


def numbered_rows(labels=(-1, 1), n=400):
    """A sparse matrix whose first and every third column tell the label, and the labels."""
    rng = np.random.default_rng(0)
    X = sp.random(n, 30, density=0.3, format="csr", rng=rng)
    X.data = np.ceil(X.data * 16) / 8
    weights = rng.choice([-3, 3], (30, len(labels))) * (np.arange(30) % 3 == 0)[:, None]
    weights[0] = np.linspace(-4, 4, len(labels))
    scores = X @ weights + rng.gumbel(size=(n, len(labels)))
    return X, np.array(labels)[scores.argmax(axis=1)]


def as_svmlight(X, y, path, zero_based=False):
    dump_svmlight_file(X, y, str(path), zero_based=zero_based)
    return path
