"""The Prefect flow that scores files."""

from pathlib import Path

from lassoflow.configs.load import load_config
from lassoflow.core.errors import InputError
from lassoflow.core.home import home
from lassoflow.datasets.source import dated_paths
from lassoflow.flows.base import flow_config, lassoflow_flow
from lassoflow.models.destinations import check_output
from lassoflow.tasks.score import Scores, champion_version, score
from lassoflow.tasks.stage import open_run, run_day
from lassoflow.tracking import names
from lassoflow.tracking.logs import log_record, write_batch
from lassoflow.tracking.prefect_ui import prefect_flow_run, show_in_prefect
from lassoflow.tracking.tracker import tracked_run
from lassoflow.training.curve import Table


@lassoflow_flow("score-batch", stages=2)
def score_batch(
    config: str | None = None,
    data: str | None = None,
    out: str | None = None,
    model: str | None = None,
    overrides: list[str] | None = None,
    keep: list[str] | None = None,
) -> Scores:
    """Score files with the champion. The output appears whole or not at all.

    Args:
        config: The training configuration, which names the registered model.
        data: A file, folder, glob or URL, which may hold {date}. Default: data.path.
        out: The .csv, .parquet or .jsonl file to write, which may hold {date}. Default: a CSV
            file in LASSOFLOW_HOME/scores.
        model: A model's folder or MLflow URI, to use instead of the champion.
        overrides: Settings of the form KEY=VALUE, such as registry.name=churn.
        keep: Columns of the data to copy into the output, such as an id.

    Examples:
        >>> score_batch(data="shop.csv", model="model", out="scores.csv").rows
        3000
    """
    settings = flow_config(config, data, None, overrides)
    if not settings.data.path:
        raise InputError("there is no data to score; set the parameter `data`")
    reading = settings.data
    if data and config and load_config(config).data.path:  # then it describes other files
        data_overrides = [text for text in overrides or [] if text.startswith("data.")]
        reading = load_config(None, data, None, data_overrides).data
    is_named = config or settings.registry.name or "tracking" in settings.model_fields_set
    default = home() / "scores" / f"{run_day()}-{getattr(prefect_flow_run(), 'id', 'scores')}.csv"
    target = Path(list(dated_paths(out, run_day()))[-1]).expanduser() if out else default
    check_output(target, config)
    with open_run(settings.model_copy(update={"data": reading.for_scoring()})) as run:
        source = model or champion_version(run, settings.registered_name if is_named else None)
        with tracked_run(run.config, "score-batch") as tracker:
            scores = score(run, source, target, keep or [])
            params = {names.MODEL: scores.model, "out": str(scores.out)}
            tracker.log({names.ROWS: scores.rows}, params)
            if scores.figures:
                write_batch(tracker, scores.figures)
            log_record(tracker, run)
    row = [scores.model, f"{scores.rows:,}", str(scores.out)]
    show_in_prefect([Table(["model", "rows", "output"], [row], "<><"), run.warning_lines])
    return scores
