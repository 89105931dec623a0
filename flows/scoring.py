"""The Prefect flow that scores files."""

from pathlib import Path

from lassoflow.core.errors import InputError
from lassoflow.core.home import home
from lassoflow.flows.base import flow_config, lassoflow_flow
from lassoflow.tasks.dates import fill_dates, run_day
from lassoflow.tasks.score import Scores, champion_version, score
from lassoflow.tasks.stage import Run, prefect_flow_run
from lassoflow.tracking.prefect_ui import markdown_table, show_in_prefect
from lassoflow.tracking.registry.decision import registered_name
from lassoflow.tracking.tracker import tracked_run


@lassoflow_flow("score-batch", stages=2)
def score_batch(
    config: str | None = None,
    data: str | None = None,
    out: str | None = None,
    model: str | None = None,
    overrides: list[str] | None = None,
) -> Scores:
    """Score files with the champion. The output appears whole or not at all.

    Args:
        config: The training configuration, which names the registered model.
        data: A file, folder, glob or URL, which may hold {date}. Default: data.path.
        out: The CSV file to write, which may hold {date}. Default: one under the home's scores.
        model: A model's folder or MLflow URI, to use instead of the champion.
        overrides: Settings of the form KEY=VALUE, such as registry.name=churn.
    """
    run = Run(settings := flow_config(config, data, None, overrides))
    if not settings.data.path:
        raise InputError("no data to score: set the parameter data")
    is_named = config or settings.registry.name or "tracking" in settings.model_fields_set
    default = home() / "scores" / f"{run_day()}-{getattr(prefect_flow_run(), 'id', 'scores')}.csv"
    target = Path(fill_dates(out, run_day())[-1]).expanduser() if out else default
    source = model or champion_version(run, registered_name(settings) if is_named else None)
    with tracked_run(settings, "score-batch") as tracker:
        scores = score(run, source, settings.data.path, target)
        tracker.log({"rows": scores.rows}, {"model": scores.model, "out": str(scores.out)})
    row = [scores.model, f"{scores.rows:,}", scores.out]
    show_in_prefect(markdown_table(["model", "rows", "output"], [row]))
    return scores
