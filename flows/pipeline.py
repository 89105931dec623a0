"""The order of the stages. Called directly, these run without Prefect."""

from dataclasses import replace
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.tasks.boost import boost
from lassoflow.tasks.choose import choose
from lassoflow.tasks.data import build, ingest
from lassoflow.tasks.finish import Finalist, Finalists, evaluate, refit, save
from lassoflow.tasks.refine import refine
from lassoflow.tasks.registry.candidate import trained_candidate
from lassoflow.tasks.registry.guard import register
from lassoflow.tasks.result import Result
from lassoflow.tasks.search import search
from lassoflow.tasks.stage import Run
from lassoflow.tasks.tracking.log_result import log_result
from lassoflow.tasks.tracking.tracker import tracked_run


def train(config: Config, out: Path | None = None) -> Result:
    run = Run(config)
    with tracked_run(config, "train-l1") as tracker:
        data = build(run, ingest(run))
        searched = search(run, data)
        curve = choose(run, data, searched)
        selection = refine(run, data, searched, curve)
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
        if not config.registry.enabled:
            return result
        candidate = trained_candidate(
            config, data, finalists[champion].model(), tested.model(), tracker.model_uris[champion]
        )
        return replace(result, decision=register(run, tracker, candidate))


def select(config: Config, out: Path | None = None) -> Result:
    run = Run(config)
    with tracked_run(config, "select-features") as tracker:
        data = build(run, ingest(run))
        searched = search(run, data)
        curve = choose(run, data, searched)
        selection = refine(run, data, searched, curve)
        finalists: Finalists = {"linear": Finalist(selection.folder, selection.key)}
        if config.refit:
            finalists["linear"] = refit(run, data, searched, selection, finalists["linear"])
        folders = save(run, finalists, "linear", out)
        tracker.saved = folders["linear"]
        result = Result(tracker.run_id, run, data, searched, curve, selection, finalists, folders)
        log_result(run, tracker, result)
    return result
