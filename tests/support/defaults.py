"""Tables of made-up rows, trained on with no settings."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from lassoflow.configs import load_config
from support.trained import selected


def drawn_labels(rng, margins):
    return (rng.random(len(margins)) < expit(np.asarray(margins, float))) * 1


def default_model(rows, folder, *overrides, suffix="csv"):
    """The linear model that a run chooses for a DataFrame whose label is `y`."""
    path = folder / f"rows-{len([*folder.iterdir()])}.{suffix}"
    getattr(rows, f"to_{suffix}")(path, index=False)
    settings = ["compute.n_jobs=1", *overrides]
    return selected(load_config(None, str(path), "y", settings))[2].model()


def risk(model, rows):
    return model.predict_proba(rows)[:, 1]


def auc(model, rows):
    return roc_auc_score(rows["y"], risk(model, rows))
