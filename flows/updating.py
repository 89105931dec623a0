"""The order of an update's stages. Called directly, it runs without Prefect."""

from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.solvers.errors import InputError
from lassoflow.tasks.online.feed import learn
from lassoflow.tasks.online.folder import OnlineFolder
from lassoflow.tasks.online.publish import publish
from lassoflow.tasks.online.record import log_update, offer
from lassoflow.tasks.online.result import Update
from lassoflow.tasks.online.settings import continued
from lassoflow.tasks.stage import Run
from lassoflow.tasks.tracking.tracker import tracked_run


def update(config: Config, model: Path) -> Update:
    folder = OnlineFolder(model)
    with folder.locked():
        run = Run(continued(config, folder))
        with tracked_run(run.config, "update-online") as tracker:
            fed = learn(run, folder)
            published = publish(run, folder, fed)
            tracker.saved = folder.path
            log_update(run, tracker, folder, fed, published)
            decision = offer(run, tracker, folder, fed.stream, published)
            if fed.bad:
                raise InputError(f"{fed.bad}; the files before it are learned and saved")
    return Update(tracker.run_id, run, folder.path, fed, published, decision)
