"""The command inspect."""

from typing import Any

from lassoflow.cli.options import AsJson, ConfigSource, Label, OptionalData, Overrides
from lassoflow.cli.terminal import printable, show_json, show_table
from lassoflow.core.errors import log


def inspect(
    data: OptionalData = None,
    label: Label = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show how the data is read: its rows, labels, columns and features."""
    from lassoflow.configs import load_config
    from lassoflow.datasets import inspect_data

    pass

    settings = load_config(config, data, label, overrides)
    report = inspect_data(settings.data, settings.features, n_jobs=settings.compute.n_jobs)
    for warning in report.pop("warnings"):
        log.warning(warning)
    (show_json if as_json else _show_report)(report)


def _show_report(report: dict[str, Any]) -> None:
    for key, value in report.items():
        if not isinstance(value, dict):
            shown = f"{value:,}" if isinstance(value, int) else printable(str(value))
            print(f"{key.replace('_', ' ')}: {shown}")
    print()
    show_table(
        ["label", "rows"], [[label, f"{n:,}"] for label, n in report["labels"].items()], "<>"
    )
    if "columns" in report:
        print()
        show_table(["column", "kind"], report["columns"].items(), "<<")
