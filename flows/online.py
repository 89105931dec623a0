"""The Prefect flow that feeds new files to an online model."""

from pathlib import Path

from lassoflow.core.home import home
from lassoflow.flows import pipeline
from lassoflow.flows.base import flow_config, lassoflow_flow
from lassoflow.tracking.prefect_ui import show_in_prefect
from lassoflow.tracking.results import Update


@lassoflow_flow("update-online", stages=5)
def update_online(
    config: str | None = None,
    data: str | None = None,
    label: str | int | None = None,
    overrides: list[str] | None = None,
    model: str | None = None,
) -> Update:
    """Train an online model on the files that it has not yet learned, and register it.

    Args:
        config: A YAML file, or a shipped configuration: demo, dev, plain, prod or scorecard.
        data: A file, folder, glob or URL. It replaces data.path, and may hold {date}.
        label: The label's column, by name or position. It replaces data.label.
        overrides: Settings of the form KEY=VALUE, such as online.learner=fobos.
        model: The online model's folder. Default: online/REGISTERED_NAME under LASSOFLOW_HOME.

    Examples:
        >>> for _ in range(2):
        ...     print(update_online(data="shop.csv", label="bought", model="m").summary()["rows"])
        3000
        0
    """
    settings = flow_config(config, data, label, overrides)
    folder = Path(model) if model else home() / "online" / settings.registered_name
    result = pipeline.update(settings, folder)
    show_in_prefect(result.overview())
    return result
