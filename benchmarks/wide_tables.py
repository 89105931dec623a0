"""Times wide tables: the prostate genes against pandas.read_csv, and growth with the columns."""

import logging
import shutil
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.support.measuring import best_seconds
from benchmarks.support.pipeline_cases import empty_home
from benchmarks.support.places import PUBLIC
from benchmarks.support.stores import ingest
from lassoflow.configs import load_config
from lassoflow.core.home import cache_root
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.store.build import build_store
from lassoflow.flows.pipeline import train
from lassoflow.models import load_model

PROSTATE = PUBLIC / "prostate" / "singh.csv.gz"
ROWS, WIDTHS, ROUNDS = 60, (2000, 20_000), 4
_numbers = count()


def prepare(path, scratch):
    config, folder = load_config(data=str(path)), scratch / str(next(_numbers))
    rows = ingest(config.data, config.features, config.split, 0, folder / "rows")
    build_store(rows, folder / "store", engine=ThreadEngine())


def train_afresh(path, scratch):
    shutil.rmtree(cache_root(), ignore_errors=True)
    return train(load_config("plain", str(path)), scratch / "model")


def growth(width, scratch):
    values = np.random.default_rng(0).normal(size=(ROWS, width)).round(3)
    table = pd.DataFrame(values).add_prefix("g")
    table = pd.concat([(table["g0"] + table["g1"] / 2 > 0).rename("label") * 1, table], axis=1)
    table.to_csv(path := scratch / f"{width}.csv", index=False)
    return best_seconds(
        lambda: train_afresh(path, scratch),
        lambda: load_model(scratch / "model").predict_proba(path),
        rounds=ROUNDS,
    )


def main():
    logging.getLogger("lassoflow").setLevel(logging.ERROR)
    with empty_home(), tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if PROSTATE.exists():
            ours, theirs = best_seconds(
                lambda: prepare(PROSTATE, scratch), lambda: pd.read_csv(PROSTATE), rounds=ROUNDS
            )
            print(f"prostate: ready in {ours:.2f} s, {ours / theirs:.1f} times pandas.read_csv")
        narrow, wide = (growth(width, scratch) for width in WIDTHS)
    for command, few, many in zip(("train", "predict"), narrow, wide, strict=True):
        widths = f"{WIDTHS[0]:,} columns {few:.2f} s, {WIDTHS[1]:,} columns {many:.2f} s"
        print(f"{command}: {widths}, {many / few:.1f} times as long")


if __name__ == "__main__":
    main()
