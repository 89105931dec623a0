"""The order of the stages. Called directly, these run without Prefect."""

from dataclasses import replace
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.tasks.boost import boost
from lassoflow.tasks.choose import Curve, choose
from lassoflow.tasks.data import Dataset, build, ingest
from lassoflow.tasks.finish import Finalist, Finalists, evaluate, refit, save
from lassoflow.tasks.refine import Selection, refine
from lassoflow.tasks.registry.candidate import trained_candidate
from lassoflow.tasks.registry.guard import register
from lassoflow.tasks.result import Result
from lassoflow.tasks.search import Searched, search
from lassoflow.tasks.stage import Run
from lassoflow.tasks.tracking.log_result import log_result
from lassoflow.tasks.tracking.tracker import tracked_run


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
