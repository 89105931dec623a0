"""Deletes what a job's runs have left behind, once they are older than `tracking.keep_days`.

A job's runs are those of one flow, with one experiment and one registered name. A run is deleted
last of all that it left, so the next night finishes a deletion that was cut short.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from lassoflow.configs.schema import Config
from lassoflow.core.cache import remove_unless_leased
from lassoflow.core.home import home, registry_uri, report_file
from lassoflow.core.redaction import is_web
from lassoflow.core.storage import remove
from lassoflow.tracking import names
from lassoflow.tracking.prefect_ui import delete_flow_run
from lassoflow.tracking.registry.versions import Versions
from lassoflow.tracking.store import (
    erase_from_home,
    folder_in_home,
    ignoring,
    storing_artifacts,
)

_CLAIM = ".run-"  # then a run's id
_ID = re.compile("(?:m-)?[0-9a-f]{32}")  # of a logged model, or a run
_if_there = partial(ignoring, "RESOURCE_DOES_NOT_EXIST")


def claim_saved_models(folder: Path, run_id: str) -> None:
    """Runs that give equal models share their folder in the home, so each leaves its name in it."""
    (folder / (_CLAIM + run_id)).touch()


def expire_runs(client: MlflowClient, config: Config, newest: Run, days: int) -> int:
    """Delete the old runs of the job that made the `newest`. Returns how many there were."""
    versions = Versions(client, config.registered_name)
    search = partial(client.search_runs, [newest.info.experiment_id])
    before, flow = max(int(time.time() - days * 86_400), 0) * 1000, newest.data.tags[names.FLOW]
    wanted = f"tags.`{names.FLOW}` = '{flow}' and attributes.start_time < {before}"
    runs = [
        run
        for run in _every(search, f"{wanted} and attributes.status != 'RUNNING'")
        if _is_of_job(run, config)
    ]
    if not runs:
        return 0
    expired = []
    with versions.lock():  # so that nobody promotes a version that is about to go
        registered = _versions_by_source(client)
        spared = versions.may_serve()
        for run in runs:
            models = _logged_models(client, run)
            sources = run.info.run_id, *models
            found = {(v.name, int(v.version)): v for id in sources for v in registered.get(id, [])}
            if all(
                name == versions.name and number not in spared and _is_untouched(version)
                for (name, number), version in found.items()
            ):
                for version in found.values():
                    _delete_version(client, version, models)
                expired.append((run, models))
    for run, models in expired:
        _delete_traces(client, run, models)
    old_models = [model for _, models in expired for model in models]
    old_runs = [each for run, _ in expired for each in (*_points(search, run), run.info.run_id)]
    for delete, ids in (client.delete_logged_model, old_models), (client.delete_run, old_runs):
        for each in ids:
            with _if_there():
                delete(each)
    erase_from_home(old_runs, old_models)
    return len(expired)


def _every(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """The results on every page of one of MLflow's searches."""
    yield from (page := search(*arguments))
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))


def _is_of_job(run: Run, config: Config) -> bool:
    params, experiment = run.data.params, config.tracking.experiment
    unnamed = Config.model_validate({"tracking": {"experiment": experiment}})
    name = params.get("registry.name", unnamed.registered_name)
    return (params.get("tracking.experiment"), name) == (experiment, config.registered_name)


def _versions_by_source(client: MlflowClient) -> dict[str, list[ModelVersion]]:
    """The versions of every registered model, by the ids of the run and the model that they use."""
    found: dict[str, list[ModelVersion]] = {}
    for version in _every(client.search_model_versions):
        for source in _ID.findall(f"{version.run_id} {version.source}"):
            found.setdefault(source, []).append(version)
    return found


def _logged_models(client: MlflowClient, run: Run) -> dict[str, str]:
    """Where the files of each of the run's models lie, by the model's id."""
    of_run = f"source_run_id = '{run.info.run_id}'"
    models = _every(client.search_logged_models, [run.info.experiment_id], of_run)
    return {model.model_id: model.artifact_location for model in models}


def _is_untouched(version: ModelVersion) -> bool:
    """Whether a run registered it, and no person has put it in one of MLflow's stages."""
    return names.DECISION in version.tags and version.current_stage not in ("Staging", "Production")


def _delete_version(client: MlflowClient, version: ModelVersion, models: dict[str, str]) -> None:
    client.delete_model_version(version.name, version.version)
    registry, source = registry_uri(client.tracking_uri), version.source or ""
    if registry != client.tracking_uri and is_web(registry):  # it has a copy of its own
        for copy in re.findall("/(m-[0-9a-f]{32})/artifacts$", source):
            if copy not in models:
                _delete_files(client, source)
                with _if_there():
                    MlflowClient(registry, registry).delete_logged_model(copy)


def _points(search: Callable[..., Any], run: Run) -> list[str]:
    """The ids of the child runs that stand for the points of a run's curve."""
    children = _every(search, f"tags.`{names.PARENT_RUN}` = '{run.info.run_id}'")
    return [child.info.run_id for child in children if names.IS_CHOSEN in child.data.tags]


def _delete_traces(client: MlflowClient, run: Run, models: dict[str, str]) -> None:
    """Deletes all that a run left outside MLflow's database."""
    run_id, tags = run.info.run_id, run.data.tags
    for location in models.values():
        _delete_files(client, location)
    remove(report_file(run_id))
    for claim in home().glob(f"models/*/{_CLAIM}{run_id}"):
        if [*claim.parent.glob(f"{_CLAIM}*")] == [claim]:
            remove_unless_leased(claim.parent)
        remove(claim)
    if flow_run := tags.get(names.FLOW_RUN_ID):
        delete_flow_run(flow_run, tags[names.FLOW])
    _delete_files(client, run.info.artifact_uri)


def _delete_files(client: MlflowClient, location: str) -> None:
    with _if_there(), storing_artifacts():
        get_artifact_repository(location, client.tracking_uri).delete_artifacts()
    if (folder := folder_in_home(location)) is not None:
        with suppress(OSError):  # MLflow leaves the folder that is named by the id
            folder.parent.rmdir()
