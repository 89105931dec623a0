"""Trains on small made-up data of each kind, so that numba's cache holds the usual kernels."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from lassoflow.configs import load_config
from lassoflow.flows import pipeline

ROWS = 3000


def write_data(folder: Path) -> dict[str, list[str]]:
    """The settings for each file."""
    rng = np.random.default_rng(0)
    codes, size = rng.integers(8, size=(ROWS, 12)), rng.normal(size=ROWS)
    score = size + codes[:, 0] % 2 + rng.logistic(size=ROWS)
    text = [" ".join(f"word{code}" for code in row) for row in codes]
    columns = {"shop": [f"s{code}" for code in codes[:, 0]], "size": size, "text": text}
    table = pd.DataFrame({"label": score > 0, **columns})
    table.to_csv(folder / "table.csv", index=False)
    table[["label", "shop", "text"]].to_parquet(folder / "ones.parquet")
    table.assign(label=np.digitize(score, [0, 1])).to_parquet(folder / "classes.parquet")
    wide = sp.random(ROWS, 2000, 0.01, "csr", rng=rng, data_rvs=np.ones)
    labels = wide @ rng.normal(size=2000) + rng.logistic(size=ROWS) > 0
    dump_svmlight_file(wide, labels, str(folder / "rows.svm"))
    kinds = ["features.columns.text=text"]
    return {
        "rows.svm": [],
        **dict.fromkeys(["table.csv", "ones.parquet", "classes.parquet"], kinds),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LASSOFLOW_HOME"] = scratch
        for name, settings in write_data(Path(scratch)).items():
            settings = [*settings, "registry.enabled=false"]
            pipeline.train(load_config(data=f"{scratch}/{name}", overrides=settings))
        pipeline.update(load_config(data=f"{scratch}/rows.svm"), Path(scratch, "online"))
