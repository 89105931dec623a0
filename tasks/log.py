"""The stages that write a finished run to MLflow."""

from lassoflow.tasks.stage import Run
from lassoflow.tracking.logs import write_result, write_update
from lassoflow.tracking.results import Result, Update
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.runner import stage


@stage("log", "logging to MLflow")
def log_result(run: Run, tracker: Tracker, result: Result) -> None:
    write_result(tracker, result)


@stage("log", "logging to MLflow")
def log_update(run: Run, tracker: Tracker, folder: OnlineFolder, update: Update) -> None:
    """A model that has not changed since it was last logged is not logged again."""
    is_new = bool(update.learned.rows) or not folder.is_logged(update.published.model)
    write_update(tracker, update, with_model=is_new)
