"""The stage that tells the team's webhook of a held run."""

from lassoflow.tasks.stage import Run
from lassoflow.tracking.registry.versions import Decision
from lassoflow.tracking.webhook import post, webhook
from lassoflow.training.runner import stage


def notify_if_held(run: Run, decision: Decision | None) -> None:
    """If the post fails, so does its task in Prefect, but the run goes on with a warning."""
    if decision and decision.held and webhook():
        try:
            notify(run, decision)
        except ConnectionError as error:
            run.warn(f"nobody was told of the hold: {error}")


@stage("notify", "posting the hold to the webhook")
def notify(run: Run, decision: Decision) -> None:
    post(webhook() or "", decision.event())
