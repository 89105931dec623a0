"""The stages that score files with a registered model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lassoflow.core.errors import InputError
from lassoflow.core.redaction import redact
from lassoflow.datasets.sampling import RowSampler
from lassoflow.models.download import resolved
from lassoflow.models.load import load_model
from lassoflow.models.predictions import save_predictions
from lassoflow.tasks.stage import Run
from lassoflow.tracking.registry.monitor import SAMPLED_ROWS, BatchFigures, measure_batch
from lassoflow.tracking.registry.profile import DataProfile
from lassoflow.tracking.registry.versions import registered_model
from lassoflow.training.runner import stage


@dataclass(frozen=True)
class Scores:
    """What `score_batch` returns.

    Attributes
    ----------
    model : the very version that scored, wherever the alias moves later.
    out, rows : the file, and how many rows it holds.
    figures : the scores' distribution, each column's missing and unseen rates, and warnings.
    """

    model: str
    out: Path
    rows: int
    figures: BatchFigures | None = None


@stage("resolve", "finding the champion")
def champion_version(run: Run, name: str | None) -> str:
    with registered_model(name) as versions:
        if (holder := versions.champion()) is None:
            raise InputError(f"no version of {versions.name} is in service")
        return f"models:/{versions.name}/{holder}"


@stage("score", "scoring the rows")
def score(run: Run, source: str, out: Path, keep: Sequence[str] = ()) -> Scores:
    uri, run_id = resolved(source)
    model, sampler, profile = load_model(uri), RowSampler(most_rows=SAMPLED_ROWS), None
    strays: list[str] = []
    about = {"model": redact(uri)} | ({"run_id": run_id} if run_id else {})
    count = save_predictions(
        model, run.data, out, about, keep=keep, watch=sampler.add, warn=strays.append
    )
    run.warn(*strays)
    try:
        profile = DataProfile.of_run(run_id) if run_id else None
    except InputError as error:  # the scores stand without it
        run.warn(f"the rows cannot be compared with training's: {error}")
    figures = measure_batch(model, sample, profile) if (sample := sampler.sample()) else None
    figures = figures and replace(figures, warnings=[*strays, *figures.warnings])
    run.warn(*figures.warnings if figures else [])
    return Scores(uri, out.absolute(), count, figures)
