"""Tables trained on and scored without MLflow, to see how their cells are read."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from lassoflow.configs import load_config
from lassoflow.datasets.source import open_data
from lassoflow.models import Model
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.stage import open_run
from lassoflow.training.procedure import build, choose, refine, search


class Fitted(NamedTuple):
    model: Model
    kinds: dict
    warnings: str


def fit(path, *overrides, label="label"):
    settings = ["search.Cs=3", "compute.n_jobs=1", *overrides]
    with open_run(load_config(None, str(path), label, settings)) as run:
        data = build(run, ingest(run))
        searched = search(run, data)
        model = refine(run, data, searched, choose(run, data, searched)).model()
        return Fitted(model, data.ingested.summary["columns"], "\n".join(run.warnings))


def labelled(values, n=300, name="c"):
    """The column cycles through `values`, of which the first makes the label likely."""
    rng = np.random.default_rng(0)
    codes, x = np.arange(n) % len(values), rng.normal(size=n).round(3)
    label = (rng.random(n) < expit(np.linspace(2, -2, len(values))[codes] + x)) * 1
    return pd.DataFrame({"label": label, name: [values[code] for code in codes], "x": x})


def rows_at(path, *overrides, label="label"):
    """As text, sorted, with the label as a column."""
    with open_data(load_config(None, str(path), label, list(overrides)).data) as data:
        parts = [batch.to_pandas() for batch in data.source().batches()]
    return as_text_rows(pd.concat(parts).rename(columns={"__lassoflow_label": label}))


def as_text_rows(frame):
    frame = frame[sorted(frame.columns)].astype(object)
    cells = frame.map(lambda cell: "" if pd.isna(cell) else str(cell).removesuffix(".0"))
    return [list(frame.columns), *sorted(cells.to_numpy().tolist())]
