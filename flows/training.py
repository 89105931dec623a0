"""The Prefect flows that train. Parameters are flat, so that one can be overridden alone."""

from pathlib import Path
from typing import Any

from prefect import Flow

from lassoflow.configs.load import load_config
from lassoflow.flows import pipeline
from lassoflow.tasks.redact import redact
from lassoflow.tasks.result import Result


class DiscreetFlow(Flow):
    """A flow that keeps the credentials in its parameters' URLs from Prefect's records."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(redact(super().serialize_parameters(parameters)))


def _flow(name: str) -> Any:
    return lambda function: DiscreetFlow(function, name=name, persist_result=False)


@_flow("train-l1")
def train_l1(
    config: str | None = None,
    data: str | None = None,
    label: str | None = None,
    overrides: list[str] | None = None,
    out: str | None = None,
) -> Result:
    """Search over C, choose one, refine it, let XGBoost challenge it, and log it all to MLflow.

    Args:
        config: A YAML file, or the name of a shipped configuration: demo, dev or prod.
        data: A file, folder, glob or URL. It replaces data.path.
        label: The label's column, by name or position. It replaces data.label.
        overrides: Settings of the form KEY=VALUE, such as choice.max_nnz=5000.
        out: A folder in which to save the champion as well.
    """
    return pipeline.train(load_config(config, data, label, overrides), Path(out) if out else None)


@_flow("select-features")
def select_features(
    config: str | None = None,
    data: str | None = None,
    label: str | None = None,
    overrides: list[str] | None = None,
    out: str | None = None,
) -> Result:
    """Search over C, choose one, refine it, and save its features as a selector.

    Args:
        config: A YAML file, or the name of a shipped configuration: demo, dev or prod.
        data: A file, folder, glob or URL. It replaces data.path.
        label: The label's column, by name or position. It replaces data.label.
        overrides: Settings of the form KEY=VALUE, such as choice.max_nnz=5000.
        out: A folder in which to save the selector as well.
    """
    return pipeline.select(load_config(config, data, label, overrides), Path(out) if out else None)
