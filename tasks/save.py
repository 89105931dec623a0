"""The stage that saves the final models, and the step that puts one in the user's folder."""

from dataclasses import replace
from pathlib import Path

from lassoflow.core.errors import InputError
from lassoflow.core.home import home
from lassoflow.core.room import explaining_no_room
from lassoflow.models.destinations import check_model_folder
from lassoflow.models.folder import holds_model, save_model
from lassoflow.models.model import Kind
from lassoflow.tasks.stage import Run
from lassoflow.tracking.registry.guard import newly_failed_gates
from lassoflow.tracking.results import Result
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.results import EvaluatedModel
from lassoflow.training.runner import key_of, stage


@stage("save", "saving the models")
def save(run: Run, evaluated: dict[Kind, EvaluatedModel]) -> dict[Kind, Path]:
    """Each model's folder in the home. It is outside the cache, so that pruning never loses one."""
    root = home() / "models" / key_of([[m.key, m.threshold] for m in evaluated.values()])
    folders = {kind: root / kind for kind in evaluated}
    if all(map(holds_model, folders.values())):
        run.reused.append("save")
    with explaining_no_room(root):
        run.hold(root)
        for kind, folder in folders.items():  # even if it is there, which mends a damaged one
            save_model(evaluated[kind].model(), folder)
    return folders


def check_out(out: Path | None) -> None:
    """Refuse, before any work is done, a folder in which the winner could not be saved."""
    if out is None:
        return
    check_model_folder(out)
    if OnlineFolder(out).state:
        raise InputError(
            f"{out} holds an online model, which `lassoflow update` keeps; name another folder"
        )


def deliver(run: Run, tracker: Tracker, result: Result, out: Path | None) -> Result:
    """Save the winner in `out`, unless it failed a gate that the model which is there did not."""
    if out is None:
        return result
    model, decision = result.evaluated[result.champion].model(), result.decision
    name = decision.name if decision and decision.failed_gates else None
    if name and (gates := newly_failed_gates(tracker, name, model, out)):
        run.warn(
            f"the model in {out} was not replaced, because the new one failed these gates: "
            f"{', '.join(gates)}; the new model is in {result.model}"
        )
        return result
    with explaining_no_room(out):
        save_model(model, out)
    return replace(result, folders=result.folders | {result.champion: out.absolute()})
