"""The stages that score files with a registered model."""

from dataclasses import dataclass
from pathlib import Path

from lassoflow.core.errors import InputError
from lassoflow.models.load import load_model
from lassoflow.models.predictions import save_predictions
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.names import ALIAS
from lassoflow.tracking.registry.versions import registered_model


@dataclass(frozen=True)
class Scores:
    """What `score_batch` returns.

    Attributes
    ----------
    model : the very version that scored, wherever the alias moves later.
    out, rows : the CSV file, and how many rows it holds.
    """

    model: str
    out: Path
    rows: int


@stage("resolve", "finding the champion")
def champion_version(run: Run, name: str | None) -> str:
    with registered_model(name) as versions:
        if (holder := versions.holder()) is None:
            raise InputError(f"no version of {versions.name} has the alias {ALIAS}")
        return f"models:/{versions.name}/{holder}"


@stage("score", "scoring the rows")
def score(run: Run, source: str, out: Path) -> Scores:
    return Scores(source, out.absolute(), save_predictions(load_model(source), run.data, out))
