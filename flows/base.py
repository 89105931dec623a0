"""What all of our Prefect flows share."""

import functools
from collections.abc import Callable
from typing import Any

from prefect import Flow

from lassoflow.configs.load import load_config
from lassoflow.configs.schema import Config
from lassoflow.core.home import tracking_uri
from lassoflow.core.redaction import redact_all, redacting_errors
from lassoflow.tracking.prefect_ui import showing_progress
from lassoflow.tracking.store import end_abandoned_runs, is_down, open_client


class DiscreetFlow(Flow):
    """A flow that keeps the credentials in its parameters' URLs from Prefect's records."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(redact_all(super().serialize_parameters(parameters)))


def lassoflow_flow(name: str, stages: int = 3) -> Callable[[Callable[..., Any]], Flow]:
    """`stages` is the length of the progress bar."""

    def decorate(function: Callable[..., Any]) -> Flow:
        @functools.wraps(function)
        def shown(*args: Any, **kwargs: Any) -> Any:
            with showing_progress(stages), redacting_errors():
                return function(*args, **kwargs)

        hooks: list[Any] = [end_mlflow_run]
        return DiscreetFlow(
            shown,
            name=name,
            description=(function.__doc__ or "").partition("\n\n")[0],
            persist_result=False,
            on_cancellation=hooks,
            on_crashed=hooks,
        )

    return decorate


def end_mlflow_run(flow: Any, flow_run: Any, state: Any) -> None:
    """The worker calls it for a flow's process that died with no chance to."""
    if not is_down(tracking_uri()):
        end_abandoned_runs(open_client(tracking_uri()))


def flow_config(
    config: str | None,
    data: str | None,
    label: str | int | None,
    overrides: list[str] | None,
    dev: bool = False,
) -> Config:
    """Given neither a config nor data, it is the demo's."""
    label = None if label is None else str(label)
    loaded = load_config(config, data, label, overrides, dev=dev)
    if config is None and not loaded.data.path:
        return load_config("demo", data, label, overrides, dev=dev)
    return loaded
