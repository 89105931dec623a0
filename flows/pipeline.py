"""The order of the stages. Called directly, these run without Prefect."""

from dataclasses import replace
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.models.online.feed import learn
from lassoflow.models.online.folder import OnlineFolder
from lassoflow.models.online.start import continued
from lassoflow.tasks.boost import boost
from lassoflow.tasks.choose import Curve, choose
from lassoflow.tasks.data import Dataset, build, ingest
from lassoflow.tasks.finish import Finalist, Finalists, evaluate, refit, save
from lassoflow.tasks.publish import publish
from lassoflow.tasks.record import log_update, offer
from lassoflow.tasks.refine import Selection, refine
from lassoflow.tasks.search import Searched, search
from lassoflow.tasks.stage import Run
from lassoflow.tracking.logs import log_result
from lassoflow.tracking.registry.comparison import trained_candidate
from lassoflow.tracking.registry.guard import register
from lassoflow.tracking.results import Result, Update
from lassoflow.tracking.tracker import tracked_run


def train(config: Config, out: Path | None = None) -> Result:
    run = Run(config)
    with tracked_run(config, "train-l1") as tracker:
        data, searched, curve, selection = _select_features(run)
        contest = boost(run, data, selection)
        finalists = evaluate(run, data, selection, contest)
        champion = contest.champion
        tested = finalists[champion]
        if config.refit:
            finalists[champion] = refit(run, data, searched, selection, tested)
        folders = save(run, finalists, champion, out)
        tracker.saved = folders[champion]
        result = Result(
            tracker.run_id, run, data, searched, curve, selection, finalists, folders, contest
        )
        log_result(run, tracker, result)
        if not config.registry.enabled:  # making the candidate may read every training row
            return result
        judged = tested.model()
        model = judged if finalists[champion] is tested else finalists[champion].model()
        candidate = trained_candidate(config, data, model, judged, tracker.model_uris[champion])
        return replace(result, decision=register(run, tracker, candidate))


def select(config: Config, out: Path | None = None) -> Result:
    run = Run(config)
    with tracked_run(config, "select-features") as tracker:
        data, searched, curve, selection = _select_features(run)
        finalists: Finalists = {"linear": Finalist(selection.folder, selection.key)}
        if config.refit:
            finalists["linear"] = refit(run, data, searched, selection, finalists["linear"])
        folders = save(run, finalists, "linear", out)
        tracker.saved = folders["linear"]
        result = Result(tracker.run_id, run, data, searched, curve, selection, finalists, folders)
        log_result(run, tracker, result)
    return result


def _select_features(run: Run) -> tuple[Dataset, Searched, Curve, Selection]:
    data = build(run, ingest(run))
    searched = search(run, data)
    curve = choose(run, data, searched)
    return data, searched, curve, refine(run, data, searched, curve)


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
