"""The stage that feeds new files to an online learner."""

from lassoflow.tasks.stage import Run
from lassoflow.training.online.feed import UpdateResult, feed
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.runner import stage
from lassoflow.training.settings import UpdateSettings


@stage("learn", "learning from the new files")
def learn(run: Run, folder: OnlineFolder) -> UpdateResult:
    learner = run.config.online.learner
    others = (
        ("online.eta0", "online.schedule") if learner == "ftrl" else ("online.alpha", "online.beta")
    )
    run.warn_of_ignored(f"the learner {learner} has no such option", *others)
    return feed(UpdateSettings.of(run.config), run.warn, folder)
