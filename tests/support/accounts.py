"""Models that have been measured on their training rows."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa

from lassoflow.flows.pipeline import train_stages
from lassoflow.models.effects.measuring import measure
from lassoflow.tasks.stage import open_run
from lassoflow.training.measuring import measured
from support.awkward import random_case
from support.pipeline import as_csv, quick_config

SHOP = [
    "search.Cs=[3]",
    "xgboost.enabled=false",
    "features.crosses=[[size, colour], [colour, plan]]",
    "features.columns={note: text, age: {kind: numeric, special: [-1], edges: [30, 50]}}",
]
_FOLDER = TemporaryDirectory()


def shop_rows(n=1200):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "size": rng.normal(size=n).round(2),
            "age": rng.choice([*range(18, 80), *[-1, np.nan] * 4], n),
            "colour": rng.choice(["red", "blue", "a\x1b[31m" + "ずっと" * 40], n),
            "plan": rng.choice(["basic", "plus", "rare", None], n, p=[0.5, 0.395, 0.005, 0.1]),
            "note": [" ".join(rng.choice(["great", "poor", "so", "a"], 2)) for _ in range(n)],
        }
    )
    score = 1.5 * rows["size"] + (rows.age > 50) + (rows.colour == "red") * (rows.plan == "plus")
    score += rows.note.str.contains("great") - 3 * (rows.plan == "rare") - (rows.age == -1)
    return rows.assign(bought=np.where(score + rng.logistic(size=n) > 1.2, "yes", "no"))


def trained(rows, *settings):
    with TemporaryDirectory() as folder:
        config = quick_config(as_csv(rows, Path(folder)), *settings, label="bought")
        with open_run(config) as run:
            found = train_stages(run)
            return measured(run, found.data, found.final)["linear"].model()


@cache
def shop():
    """A model as `train` saves it, and its training rows."""
    return trained(rows := shop_rows(), *SHOP), rows


def remeasured(model, rows):
    """With the measurements of these rows, whose labels are made up."""
    batch = pa.concat_tables(model.map_batches(lambda cells: cells.batch, rows, lambda _: None))
    known = measure(model, batch, np.arange(n := len(batch)) % 2, np.ones(n), n)
    return replace(model, measurements=known.to_bytes())


@cache
def awkward_case(kind):
    """A random model, the file of its training rows, and awkward rows."""
    (folder := Path(_FOLDER.name, kind)).mkdir()
    model, rows = random_case(kind, folder)
    file = str(next(folder.glob("r*.*")))
    return model if model.is_online else remeasured(model, file), file, rows


def scores_of(model, rows):
    def scores(cells):
        trees = model.trees
        return trees.margins(*model.tree_inputs(cells)) if trees else model.linear_margins(cells)

    return np.concatenate([*model.map_batches(scores, rows, lambda _: None)])
