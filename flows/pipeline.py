"""The order of the stages. Called directly, these run without Prefect."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lassoflow.configs.load import ignored_settings
from lassoflow.configs.schema import Config
from lassoflow.core.errors import InputError
from lassoflow.models.destinations import check_model_folder, check_output
from lassoflow.models.download import resolved
from lassoflow.models.load import load_model
from lassoflow.tasks.assess import assess
from lassoflow.tasks.ingest import ingest
from lassoflow.tasks.online import follow, learn, publish, publish_if_sound
from lassoflow.tasks.record import log_result, log_update, notify_if_held, report
from lassoflow.tasks.register import log_learned_rows, register, register_update
from lassoflow.tasks.replay import Wanted, find_periods, record_backtest, replay
from lassoflow.tasks.save import check_out, deliver, save
from lassoflow.tasks.stage import Run, open_run
from lassoflow.tracking.backtests import Backtest
from lassoflow.tracking.logs import write_evaluation
from lassoflow.tracking.registry.learned import learned_by
from lassoflow.tracking.results import Evaluation, Result, Update
from lassoflow.tracking.tracker import beside_run, tracked_run
from lassoflow.training.challenge import boost
from lassoflow.training.dataset import Dataset
from lassoflow.training.finishing import columns, evaluate
from lassoflow.training.measuring import measured
from lassoflow.training.online.folder import OnlineFolder
from lassoflow.training.online.start import continued
from lassoflow.training.outer_folds import folds
from lassoflow.training.pace import Pace
from lassoflow.training.procedure import select_model
from lassoflow.training.refitting import refit
from lassoflow.training.results import Selection, Trained

_NOT_IN_SELECT = "online.*", "xgboost.*", "threshold.*", "registry.*", "gates.*"
_NOT_IN_UPDATE = (
    *("refit", "split.*", "discover.*", "search.*", "refine.*", "xgboost.*", "compute.scheduler"),
    *("data.validation", "features.*min_count", "features.*max_features"),
)


def train(config: Config, out: Path | None = None) -> Result:
    """Run the stages of `train_l1` on a `Config`, and also save the winning model in `out`.

    Examples
    --------
    >>> from lassoflow.configs import load_config
    >>> config = load_config("dev", "shop.csv", "bought")
    >>> train(config, Path("trained")).summary()["test"]["linear"]["auc"] > 0.8
    True
    """
    check_out(out)
    with open_run(config) as run, tracked_run(run.config, "train-l1") as tracker:
        run.pace = Pace.of(run.settings, *["register"] * (not config.registry.enabled))
        data, selection, comparison, tested, evaluated = train_stages(run)
        evaluated = measured(run, data, evaluated, comparison.winner)
        winner, folders = comparison.winner, save(run, evaluated)
        tracker.saved = folders[winner]
        result = Result(tracker.run_id, run, data, selection, evaluated, folders, comparison)
        log_result(run, tracker, result)
        if config.registry.enabled:
            result = replace(result, decision=register(run, tracker, result, tested[winner]))
        else:
            log_learned_rows(tracker, result)
        notify_if_held(run, result.decision)
        result = deliver(run, tracker, result, out)
        report(run, tracker, result)
    return result


def select(config: Config, out: Path | None = None) -> Result:
    """Run the stages of `select_features` on a `Config`, and also save the selector in `out`.

    Examples
    --------
    >>> from lassoflow.configs import load_config
    >>> _ = Path("rows.svm").write_text("1 1:1 3:1\\n0 3:1\\n" * 100)
    >>> select(load_config(data="rows.svm")).selection.nnz
    1
    """
    check_out(out)
    with open_run(config) as run, tracked_run(run.config, "select-features") as tracker:
        run.warn_of_ignored("select ends with the chosen features", *_NOT_IN_SELECT)
        run.pace = Pace.of(run.settings, "xgboost", "evaluate", "register")
        data, selection = select_stages(run)
        selection, evaluated = refit(run, data, selection)
        folders = save(run, evaluated := measured(run, data, evaluated))
        tracker.saved = folders["linear"]
        result = Result(tracker.run_id, run, data, selection, evaluated, folders)
        log_result(run, tracker, result)
        result = deliver(run, tracker, result, out)
        report(run, tracker, result)
    return result


def backtest(
    config: Config,
    out: Path | None = None,
    *,
    periods: int | None = None,
    every: str | None = None,
    windows: Sequence[float] = (),
) -> Backtest:
    """Run the stages of `backtest_l1` on a `Config`, and also write its page to the file `out`.

    Examples
    --------
    >>> import pandas
    >>> from lassoflow.configs import load_config
    >>> rows = pandas.read_csv("shop.csv")
    >>> rows.assign(week=rows.index // 500).to_csv("weeks.csv", index=False)
    >>> config = load_config("dev", "weeks.csv", "bought", ["split.time=week"])
    >>> backtest(config, periods=1).summary()["periods"][0]["start"]
    5
    """
    wanted = Wanted(periods, every, windows)
    with open_run(config) as run:
        if out:
            check_output(out, run.data)
        timeline, scored = find_periods(run, config, wanted)
        with tracked_run(run.config, "backtest-l1") as tracker:
            replays = replay(run, train_stages, timeline, scored, windows)
            result = Backtest(tracker.run_id, run, timeline, replays)
            record_backtest(run, tracker, result, out)
    return result


def train_stages(run: Run) -> Trained:
    """The stages that `train` and `backtest` share. They write only to the cache."""
    run.warn_of_ignored("only update reads the online settings", "online.*")
    data, selection = select_stages(run)
    comparison = boost(run, data, selection)
    tested = evaluate(run, data, selection, comparison)
    selection, evaluated = refit(run, data, selection, tested, comparison.winner)
    return Trained(data, selection, comparison, tested, evaluated)


def select_stages(run: Run) -> tuple[Dataset, Selection]:
    """The stages that `train` and `select` share."""
    rows = ingest(run)
    run.pace.n_rows = rows.ingested.n_rows(*rows.ingested.parts)
    data, selection = select_model(run, rows)  # discover, build, search, prune, choose, refine
    outer = folds(run, data, selection)
    uses = columns(run, data, selection)
    return data, replace(selection, outer=outer, columns=uses)


def update(config: Config, model: Path) -> Update:
    """Run the stages of `update_online` on a `Config`, for the online model in a folder."""
    folder = OnlineFolder(model)
    check_model_folder(folder.path)
    with (
        folder.locked(),
        open_run(continued(config, folder), lazy=True) as run,
        tracked_run(run.config, "update-online") as tracker,
    ):
        reason, read = "online learning has no such step", ["search.nonnegative"]
        run.warn(*ignored_settings(config, reason, *_NOT_IN_UPDATE, apart_from=read))
        restarted = follow(run, tracker, folder)
        learned = learn(run, folder)
        published = publish(run, folder, learned, gated=config.registry.enabled)
        if restarted and not learned.rows:  # it is the champion's own model
            folder.mark_logged(published.model)
        tracker.saved = folder.path
        result = Update(tracker.run_id, run, folder.path, learned, published)
        log_update(run, tracker, folder, result)
        if tracker.model_uris:
            result = replace(result, decision=register_update(run, tracker, folder, result))
        notify_if_held(run, result.decision)
        if config.registry.enabled:
            publish_if_sound(run, tracker, folder, result)
        if learned.bad:
            raise InputError(f"{learned.bad}; the files before it are learned and saved")
    return result


def evaluate_saved(config: Config, source: str) -> Evaluation:
    """Judge a saved model on `config.data`, and log that beside the run that made the model."""
    uri, run_id = resolved(source)
    model = load_model(uri)
    config = beside_run(config.model_copy(update={"data": config.data.for_scoring()}), run_id)
    with open_run(config, trained=model.origin.layout) as run:
        assessment = assess(run, model, learned_by(model, run_id))
        with tracked_run(run.config, "evaluate") as tracker:
            evaluation = Evaluation(tracker.run_id, run, uri, assessment)
            write_evaluation(tracker, evaluation, run.data)
    return evaluation
