"""Makes a logged model known to a registry that is on another server than the runs."""

import tempfile

from mlflow import MlflowClient
from mlflow.entities import LoggedModel
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lassoflow.core.home import registry_uri
from lassoflow.core.redaction import is_web, redact
from lassoflow.tracking.store import open_experiment, storing_artifacts


def known_to_registry(client: MlflowClient, model_id: str) -> LoggedModel:
    """The logged model, or a copy on the registry's server, which registers only its own models.

    The copy's files lie beside the original's, because MLflow's clients fetch a version's files
    through their tracking server.
    """
    model, tracking = client.get_logged_model(model_id), client.tracking_uri
    if (uri := registry_uri(tracking)) == tracking or not is_web(uri):
        return model
    registry = MlflowClient(uri, uri)
    store = client.get_experiment(model.experiment_id).artifact_location
    experiment = open_experiment(registry, f"lassoflow models in {redact(store)}", store)
    copy = registry.create_logged_model(experiment, model.name, model.source_run_id)
    with tempfile.TemporaryDirectory() as scratch, storing_artifacts():
        original, target = (
            get_artifact_repository(each.artifact_location, tracking) for each in (model, copy)
        )
        target.log_artifacts(original.download_artifacts("", scratch))
    return registry.finalize_logged_model(copy.model_id, "READY")
