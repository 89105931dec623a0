"""The stages that record a finished run: in MLflow, in its report, and at the team's webhook."""

from lassoflow.core.errors import log
from lassoflow.core.storage import write_checked
from lassoflow.tasks.stage import Run
from lassoflow.tracking.logs import write_result, write_update
from lassoflow.tracking.registry.versions import Decision
from lassoflow.tracking.results import Result, Update
from lassoflow.tracking.retention import claim_saved_models
from lassoflow.tracking.tracker import Tracker
from lassoflow.tracking.webhook import post, webhook
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.runner import stage


@stage("log", "logging to MLflow")
def log_result(run: Run, tracker: Tracker, result: Result) -> None:
    claim_saved_models(result.model.parent, tracker.run_id)
    write_result(tracker, result)


@stage("log", "logging to MLflow")
def log_update(run: Run, tracker: Tracker, folder: OnlineFolder, update: Update) -> None:
    """A model that has not changed since it was last logged is not logged again."""
    is_new = bool(update.learned.rows) or not folder.is_logged(update.published.model)
    write_update(tracker, update, with_model=is_new)


def notify_if_held(run: Run, decision: Decision | None) -> None:
    """Warn of a hold, and post it. If the post fails, so does its task, but the run goes on."""
    if not (decision and decision.held):
        return
    log.warning(str(decision))
    if webhook():
        try:
            notify(run, decision)
        except ConnectionError as error:
            run.warn(f"the alert about the held model was not sent: {error}")


@stage("notify", "posting the hold to the webhook")
def notify(run: Run, decision: Decision) -> None:
    post(webhook() or "", decision.event())


@stage("report", "drawing the report")
def report(run: Run, tracker: Tracker, result: Result) -> None:
    """It comes last, so that it can show the registry's decision."""
    from lassoflow.tracking.report.page import render_report  # loads matplotlib

    page = render_report(result, tracker.client.get_run(tracker.run_id).info.run_name)
    write_checked(result.report, page.encode(), durable=True)
    tracker.log_text("report.html", page)
