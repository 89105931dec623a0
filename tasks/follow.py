"""The stage that keeps an online learner in step with the registry's champion."""

from lassoflow.core.errors import log
from lassoflow.core.home import tracking_uri
from lassoflow.datasets.readers.layout import IDS, VALUES
from lassoflow.tasks.stage import Run
from lassoflow.tracking import names
from lassoflow.tracking.registry.comparison import difference_in_task
from lassoflow.tracking.registry.guard import load_champion
from lassoflow.tracking.registry.versions import Versions
from lassoflow.tracking.store import is_down
from lassoflow.tracking.tracker import Tracker
from lassoflow.training.online.folder import OnlineFolder, Standing
from lassoflow.training.online.learner import Setup
from lassoflow.training.online.start import restart
from lassoflow.training.runner import stage
from lassoflow.training.settings import UpdateSettings


@stage("follow", "looking for a new champion to start from")
def follow(run: Run, tracker: Tracker, folder: OnlineFolder) -> bool:
    """Whether it restarted: for a new batch champion, a move by hand, or to forget bad rows."""
    config, last = run.config, folder.standing()
    if not (folder.state and last and last.name == config.registered_name):
        return False
    if not config.registry.enabled or is_down(tracking_uri()):
        return False
    versions = Versions(tracker.client, last.name)
    holder = versions.champion()
    if holder is None or holder == last.version or (holder == last.champion and not last.spoilt):
        return False
    model, own = load_champion(versions, holder).model, Setup.read(folder.state).origin
    by_hand = versions.get(holder).tags.get(names.DECISION) != "promoted"
    if model.is_online and not (by_hand or last.spoilt):  # another learner's, fairly won
        return False
    lacking = model.featurizer.input_columns.keys() - {IDS, VALUES, *own.layout.columns}
    if lacking or difference_in_task(own, model.origin):
        log.info(f"follow: version {holder} is for other columns or labels, so the learner goes on")
        return False
    cause = "to forget the rows that were held" if last.spoilt else "which is now the champion"
    log.info(f"follow: the learner restarts from version {holder}, {cause}")
    restart(UpdateSettings.of(config), folder, model, run.warn)
    folder.set_standing(Standing(name=last.name, champion=holder))
    return True
