"""Selects features as a subflow, inside this project's own MLflow run."""

from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from prefect import flow
from tasks.tumours import extract, fit_forest

from lassoflow.flows import select_features


@flow
def nightly() -> float:
    mlflow.set_experiment("tumours")
    with mlflow.start_run(run_name="nightly"), TemporaryDirectory() as folder:
        train, test = extract(Path(folder))
        selected = select_features(data=str(train), label="target", overrides=["choice.max_nnz=10"])
        auc = fit_forest(selected.model, train, test)
        mlflow.log_metric("forest_auc", auc)
    return auc
