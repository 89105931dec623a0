"""The stages that score files with a registered model."""

from dataclasses import dataclass
from pathlib import Path

from lassoflow.configs.data import Location
from lassoflow.core.errors import InputError
from lassoflow.datasets.demo import locate
from lassoflow.models.load import load_model
from lassoflow.models.predictions import save_predictions
from lassoflow.tasks.stage import Run, stage
from lassoflow.tracking.registry.decision import ALIAS
from lassoflow.tracking.registry.versions import registered_model


@dataclass(frozen=True)
class Scores:
    """`model` names the very version that scored, wherever the alias moves later."""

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
def score(run: Run, source: str, data: Location, out: Path) -> Scores:
    rows = locate(data) if isinstance(data, str) else data
    return Scores(source, out.absolute(), save_predictions(load_model(source), rows, out))
