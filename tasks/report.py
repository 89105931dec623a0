"""The stage that draws a run's report, last, so that it can show the registry's decision."""

from lassoflow.core.storage import write_checked
from lassoflow.tasks.stage import Run
from lassoflow.tracking.report.page import render_report
from lassoflow.tracking.results import Result
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.runner import stage


@stage("report", "drawing the report")
def report(run: Run, tracker: Tracker, result: Result) -> None:
    page = render_report(result, tracker.client.get_run(tracker.run_id).info.run_name)
    write_checked(result.report, page.encode(), durable=True)
    tracker.log_text("report.html", page)
