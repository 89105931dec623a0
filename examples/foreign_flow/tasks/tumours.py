"""This project's own tasks."""

from pathlib import Path

import pandas as pd
from prefect import task
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from lassoflow.models import SavedSelector


@task
def extract(folder: Path) -> tuple[Path, Path]:
    train, test = train_test_split(load_breast_cancer(as_frame=True).frame, random_state=0)
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    return folder / "train.csv", folder / "test.csv"


@task
def fit_forest(selector: Path, train: Path, test: Path) -> float:
    """The saved selector takes raw rows, so the pipeline does too."""
    seen, unseen = pd.read_csv(train), pd.read_csv(test)
    forest = make_pipeline(SavedSelector(selector), RandomForestClassifier(random_state=0))
    forest.fit(seen, seen["target"])
    return float(roc_auc_score(unseen["target"], forest.predict_proba(unseen)[:, 1]))
