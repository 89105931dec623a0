"""What a flow run shows in Prefect's UI. Outside a flow run, all of this does nothing."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any

from lassoflow.core.errors import log
from lassoflow.core.redaction import redact_all
from lassoflow.tracking import names
from lassoflow.tracking.registry.versions import Decision
from lassoflow.training.curve import Table

SECONDS_BETWEEN_UPDATES = 5.0
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~!#]")


def _flow_context() -> Any:
    """Prefect's context in a flow run. If nothing has imported Prefect, there is none."""
    if "prefect.context" not in sys.modules:
        return None
    from prefect.context import FlowRunContext

    return FlowRunContext.get()


def prefect_flow_run() -> Any:
    """The flow run that this code is inside, if any."""
    return context.flow_run if (context := _flow_context()) else None


def own_flow_run() -> Any:
    """As `prefect_flow_run`, but only a run of one of our flows, and never the caller's."""
    context = _flow_context()
    return context.flow_run if context and hasattr(context.flow, "is_lassoflow") else None


def scheduled_time() -> datetime | None:
    """When this flow run was due. A subflow goes by its parent, unless it was given a time."""
    if (flow_run := prefect_flow_run()) is None:
        return None
    from prefect.client.orchestration import get_client

    while flow_run.parent_task_run_id and not _was_given_a_time(flow_run):
        with get_client(sync_client=True) as client:
            if not (parent := client.read_task_run(flow_run.parent_task_run_id).flow_run_id):
                break
            flow_run = client.read_flow_run(parent)
    return flow_run.expected_start_time


def _was_given_a_time(flow_run: Any) -> bool:
    """As by `run_deployment(scheduled_time=...)`. Otherwise a run is due when it is created."""
    ahead = flow_run.expected_start_time - flow_run.created
    return bool(flow_run.deployment_id) and abs(ahead) > timedelta(minutes=5)


def delete_flow_run(flow_run_id: str, flow_name: str) -> None:
    """Delete a run of our flow, with its tasks, logs and artifacts. The caller's flows stay."""
    if prefect_flow_run() is None:
        return
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter

    alone = {"id": {"any_": [flow_run_id]}, "parent_task_run_id": {"is_null_": True}}
    its_own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [flow_run_id]}})
    with _tolerantly(), get_client(sync_client=True) as client:
        for flow_run in client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": [flow_name]}}),
            flow_run_filter=FlowRunFilter.model_validate(alone),
        ):
            if flow_run.state and flow_run.state.is_final():  # else it is being retried
                for artifact in client.read_artifacts(artifact_filter=its_own):
                    client.delete_artifact(artifact.id)
                client.delete_flow_run(flow_run.id)


def name_flow_run(day: date) -> None:
    if flow_run := own_flow_run():
        from prefect.client.orchestration import get_client

        with _tolerantly(), get_client(sync_client=True) as client:
            name = re.sub(r"^\d{4}-\d\d-\d\d ", "", flow_run.name)  # a retry has a date already
            client.set_flow_run_name(flow_run.id, f"{day} {name}")


def emit_decision(decision: Decision) -> None:
    """Emit the event `lassoflow.model.promoted`, `.held` or `.kept`, for Prefect's automations."""
    if prefect_flow_run():
        from prefect.events import emit_event

        outcome = "promoted" if decision.promoted else "held" if decision.held else "kept"
        resource = {"prefect.resource.id": f"lassoflow.model.{decision.name}"}
        emit_event(f"lassoflow.model.{outcome}", resource, payload=decision.event())


def flow_run_tags() -> dict[str, str]:
    """The MLflow tags that lead back to this flow run."""
    if (flow_run := prefect_flow_run()) is None:
        return {}
    from prefect.settings import get_current_settings

    tags = {names.FLOW_RUN_ID: str(flow_run.id)}
    if ui := get_current_settings().ui_url:
        url = f"{redact_all(ui).rstrip('/')}/runs/flow-run/{flow_run.id}"
        link = f"[Prefect flow run {as_markdown(flow_run.name)}]({url})"
        tags |= {names.FLOW_RUN_URL: url, names.NOTE: link}
    return tags


def link_to(url: str | None, text: str) -> None:
    if url and prefect_flow_run():
        with _tolerantly() as artifacts:
            artifacts.create_link_artifact(url, text, key="mlflow-run", description=text)
        log.info(f"{text}: {url}")


def show_in_prefect(overview: Sequence[list[str] | Table]) -> None:
    if prefect_flow_run():
        markdown = overview_markdown(overview)
        with _tolerantly() as artifacts:
            artifacts.create_markdown_artifact(markdown, key="result", description="Result")


def as_markdown(text: object) -> str:
    """Users' text on one line, with Markdown's special characters escaped."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(redact_all(str(text)).split()))


def overview_markdown(overview: Sequence[list[str] | Table]) -> str:
    return "\n\n".join(map(_as_markdown_part, overview))


def _as_markdown_part(part: list[str] | Table) -> str:
    if not isinstance(part, Table):
        return "\n\n".join(map(as_markdown, part))
    head, *body = (f"| {' | '.join(map(as_markdown, row))} |" for row in [part.header, *part.rows])
    title = [f"### {part.title}\n"] if part.title else []
    return "\n".join([*title, head, "|---" * len(part.header) + "|", *body])


@contextmanager
def _tolerantly() -> Iterator[Any]:
    """Give Prefect's artifacts module, and only warn if its server cannot be reached."""
    import httpx
    from prefect import artifacts
    from prefect.exceptions import ObjectNotFound

    try:
        yield artifacts
    except (httpx.HTTPError, ObjectNotFound) as error:
        logging.getLogger("prefect").warning(redact_all(f"could not update the flow run: {error}"))


class _Relay(logging.Handler):
    """Passes one flow run's messages to its log, and moves its progress bar."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self._flow_run, self._stages, self._finished = prefect_flow_run(), stages, 0
        self._shown_at = time.monotonic()
        self._bar = None
        with _tolerantly() as artifacts:
            self._bar = artifacts.create_progress_artifact(0.0, "progress", "Starting")

    def emit(self, record: logging.LogRecord) -> None:
        from prefect import get_run_logger

        if getattr(prefect_flow_run(), "id", None) != self._flow_run.id:
            return
        message = redact_all(record.getMessage())
        self._finished += hasattr(record, "finished")
        is_due = time.monotonic() - self._shown_at > SECONDS_BETWEEN_UPDATES
        if is_due or not getattr(record, "transient", False):
            get_run_logger().log(record.levelno, "%s", message)
        if is_due:
            self.show(100 * self._finished / max(self._stages, self._finished + 1), message)

    def show(self, percent: float, message: str) -> None:
        self._shown_at = time.monotonic()
        if self._bar:
            with _tolerantly() as artifacts:
                artifacts.update_progress_artifact(self._bar, percent, as_markdown(message))


_attaching = threading.Lock()
_settings_before: list[tuple[int, bool]] = []


@contextmanager
def relaying_progress(stages: int) -> Iterator[None]:
    """Send our log to the flow run. Of flows in several threads, the last restores the logger."""
    if prefect_flow_run() is None:
        yield
        return
    relay = _Relay(stages)
    with _attaching:
        _settings_before.append((log.level, log.propagate))
        log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
        log.propagate = False  # Prefect prints what it is passed
        log.addHandler(relay)
    try:
        yield
        relay.show(100.0, "Finished")
    finally:
        with _attaching:
            log.removeHandler(relay)
            level, log.propagate = _settings_before.pop()
            log.setLevel(level)
