"""Reads exported files as a stranger's program would."""

import csv

import numpy as np
import pandas as pd
import scipy.sparse as sp
from liblinear import liblinearutil

from lassoflow.models import export_model


def card_of(model, folder, **options):
    export_model(model, "scorecard", folder / "card.csv", **options)
    with open(folder / "card.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def line_for(lines, cell):
    """As docs/exporting.md says."""
    by_kind = {line["kind"]: line for line in lines}
    if pd.isna(cell) or cell == "":
        return by_kind.get("missing") or by_kind["other"]
    for line in (line for line in lines if line["kind"] == "value"):
        if line["value"].removeprefix("'") == f"{cell}".removesuffix(".0"):
            return line
    for line in (line for line in lines if line["kind"] == "range"):
        if float(line["low"] or "-inf") <= cell < float(line["high"] or "inf"):
            return line
    return by_kind["other"]


def liblinear_scores(model_file, rows):
    """The predicted labels, and each label's probabilities."""
    peer = liblinearutil.load_model(str(model_file))
    if not sp.issparse(rows):
        rows = liblinearutil.svm_read_problem(str(rows))[1]
    labels, _, chances = liblinearutil.predict([], rows, peer, "-b 1 -q")
    return labels, dict(zip(peer.get_labels(), np.transpose(chances), strict=True))
