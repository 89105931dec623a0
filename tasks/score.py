"""The stages that score files with a registered model."""

from dataclasses import dataclass
from pathlib import Path

from lassoflow.configs.data import Location
from lassoflow.datasets.flights import locate
from lassoflow.models.load import load_model
from lassoflow.models.predictions import save_predictions
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.registry.decision import ALIAS
from lassoflow.tasks.registry.versions import registered_model
from lassoflow.tasks.stage import Run, stage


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
