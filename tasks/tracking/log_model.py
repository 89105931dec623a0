"""Logs a model to MLflow as a pyfunc that scores raw rows."""

import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow.models
import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput

from lassoflow.models import pyfunc
from lassoflow.models.folder import save_model
from lassoflow.models.load import MLFLOW_DATA
from lassoflow.models.model import Model
from lassoflow.tasks.tracking.tracker import Tracker


def log_model(tracker: Tracker, name: str, model: Model) -> str:
    """Returns the model's URI. `runs:/RUN_ID/NAME` finds it too."""
    client = tracker.client
    logged = client.create_logged_model(tracker.experiment_id, name, source_run_id=tracker.run_id)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # An example would copy a row of the user's data into the model.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        data, packaged = Path(scratch, MLFLOW_DATA.name), Path(scratch, "packaged")
        save_model(model, data)
        # A loader module, unlike a Python model, stores neither code nor pickle.
        mlflow.pyfunc.save_model(
            packaged,
            loader_module=pyfunc.__name__,
            data_path=str(data),
            signature=pyfunc.signature(model),
            pip_requirements=[f"lassoflow=={version('lassoflow')}"],
            mlflow_model=mlflow.models.Model(run_id=tracker.run_id, model_id=logged.model_id),
        )
        client.log_model_artifacts(logged.model_id, str(packaged))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(tracker.run_id, [LoggedModelOutput(logged.model_id, step=0)])
    tracker.model_uris[name] = str(logged.model_uri)
    return tracker.model_uris[name]
