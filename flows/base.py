"""What all of our Prefect flows share."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from prefect import Flow
from prefect.states import Completed, Failed

from lassoflow.configs.load import load_config
from lassoflow.configs.schema import Config
from lassoflow.core.home import tracking_uri
from lassoflow.core.redaction import redact_settings, redacting_errors
from lassoflow.flows.turns import taking_turn
from lassoflow.tracking.prefect_ui import own_flow_run, relaying_progress
from lassoflow.tracking.results import ModelHeld
from lassoflow.tracking.store import end_abandoned_runs, is_down, open_client

HELD = "Held"
# The command line has loaded a flow's settings before it runs the flow, and leaves them here.
LOADED: ContextVar[Config | None] = ContextVar("loaded", default=None)


class RedactingFlow(Flow):
    """A flow that keeps the credentials in its parameters' URLs from Prefect's records."""

    is_lassoflow = True

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(redact_settings(super().serialize_parameters(parameters)))


def lassoflow_flow(name: str, stages: int) -> Callable[[Callable[..., Any]], Flow]:
    """Decorate a function as a flow. `stages` is their usual number, for the progress bar."""

    def decorate(function: Callable[..., Any]) -> Flow:
        @functools.wraps(function)
        def shown(*args: Any, **kwargs: Any) -> Any:
            with relaying_progress(stages), redacting_errors(), taking_turn():
                return _with_state(function(*args, **kwargs))

        hooks: list[Any] = [end_mlflow_run]
        return RedactingFlow(
            shown,
            name=name,
            description=(function.__doc__ or "").partition("\n\n")[0],
            persist_result=False,
            on_cancellation=hooks,
            on_crashed=hooks,
        )

    return decorate


def end_mlflow_run(flow: Any, flow_run: Any, state: Any) -> None:
    """End the MLflow run of a flow whose process died. Prefect's worker calls this hook."""
    if not is_down(tracking_uri()):
        end_abandoned_runs(open_client(tracking_uri()))


def flow_config(
    config: str | None,
    data: str | None,
    label: str | int | None,
    overrides: list[str] | None,
    dev: bool = False,
) -> Config:
    """The settings from a flow's parameters. With no config and no data, they are the demo's."""
    if loaded := LOADED.get():
        return loaded
    label = None if label is None else str(label)
    loaded = load_config(config, data, label, overrides, dev=dev)
    if config is None and not loaded.data.path:
        return load_config("demo", data, label, overrides, dev=dev)
    return loaded


def _with_state(result: Any) -> Any:
    """The state's message is the decision. Held counts as failed only with `fail_on_hold`."""
    decision = getattr(result, "decision", None)
    if not (decision and own_flow_run()):
        return result
    if not decision.held:
        return Completed(message=str(decision), data=result)
    if result.run.config.registry.fail_on_hold:
        return Failed(name=HELD, message=str(decision), data=ModelHeld(result))
    return Completed(name=HELD, message=str(decision), data=result)
