"""Streams of rows, and an update without MLflow."""

import numpy as np
import pandas as pd
from scipy.special import expit

from lassoflow.configs import load_config
from lassoflow.tasks.online import learn, publish
from lassoflow.tasks.stage import open_run
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.online.learner import OnlineLearner, Setup
from lassoflow.training.online.start import continued

COLOURS = {"red": -2.5, "green": -1.0, "blue": 0.0, "black": 2.5}


def clicks(n=400, seed=0):
    """The colour tells the label; the shop and the page tell nothing, and make rows distinct."""
    rng = np.random.default_rng(seed)
    colour = rng.choice(list(COLOURS), n)
    chance = expit([COLOURS[name] for name in colour])
    return pd.DataFrame(
        {
            "label": np.where(rng.random(n) < chance, "yes", "no"),
            "colour": colour,
            "shop": [f"s{k}" for k in rng.integers(60, size=n)],
            "page": [f"p{k}" for k in rng.integers(90, size=n)],
        }
    )


def online_config(data, *overrides, label=None):
    return load_config(None, str(data), label, ["features.hashing=18", *overrides])


class Updated:
    """Learns and publishes, as the flow does."""

    def __init__(self, data, model, *overrides, label=None):
        folder = OnlineFolder(model)
        config = online_config(data, *overrides, label=label)
        with folder.locked(), open_run(continued(config, folder)) as run:
            fed = learn(run, folder)
            self.published = publish(run, folder, fed)
        self.files = [(file.status, file.rows) for file in fed.consumed]
        self.rows, self.known, self.bad, self.learner = fed.rows, fed.known, fed.bad, fed.learner
        self.model, self.warnings = self.published.model, "\n".join(run.warnings)


def saved_learner(model):
    state = OnlineFolder(model).state
    return OnlineLearner.open(state, Setup.read(state).online)


def assert_same_state(model, other):
    """Bit for bit, with the accumulators of weights that are zero."""
    ours, theirs = saved_learner(model), saved_learner(other)
    np.testing.assert_equal(ours.lanes.to_arrays(), theirs.lanes.to_arrays())
    np.testing.assert_equal(ours.window(), theirs.window())
    np.testing.assert_equal(ours.all_marks(), theirs.all_marks())
    assert ours.lanes.rows_seen > 0
