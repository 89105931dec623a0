"""The stage that saves the final models outside the cache, so that pruning never loses one."""

from pathlib import Path

from lassoflow.core.home import home
from lassoflow.core.storage import explaining_no_room
from lassoflow.models.folder import holds_model, save_model
from lassoflow.models.model import Kind
from lassoflow.tasks.stage import Run, key_of, stage
from lassoflow.tracking.results import EvaluatedModel


@stage("save", "saving the models")
def save(
    run: Run, evaluated: dict[Kind, EvaluatedModel], winner: Kind, out: Path | None
) -> dict[Kind, Path]:
    """Each model's folder: in the home, or `out` for the winner."""
    root = home() / "models" / key_of([[m.key, m.threshold] for m in evaluated.values()])
    folders = {kind: root / kind for kind in evaluated}
    if all(map(holds_model, folders.values())):
        run.reused.append("save")
    with explaining_no_room(root):
        for kind, folder in folders.items():  # even if it is there, which mends a damaged one
            save_model(evaluated[kind].model(), folder)
    if out is not None:
        save_model(evaluated[winner].model(), out)
        folders[winner] = out.absolute()
    return folders
