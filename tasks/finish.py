"""The last stages: set thresholds, take the test figures, refit if asked, and save."""

from dataclasses import dataclass, replace
from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.core.home import home
from lassoflow.datasets.splits import SPLITS
from lassoflow.models.folder import read_model, save_model
from lassoflow.models.model import Kind, Model
from lassoflow.models.training.budgets import affordable_tree_rows, exceeded_budget
from lassoflow.solvers.evaluation.choice import choose_threshold
from lassoflow.tasks.boost import Contest
from lassoflow.tasks.data import Dataset
from lassoflow.tasks.refine import Selection, fit_warnings, refined_model
from lassoflow.tasks.scoring import Figures, Scored, score_model
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Output, Run, stage


@dataclass(frozen=True)
class Finalist(Output):
    """A model on disk, and the threshold that it is saved with in the end."""

    threshold: float = 0.5
    test: Figures | None = None
    test_rows: Scored | None = None
    per_class: dict[str, Figures] | None = None  # on the test rows, with more than two classes

    def model(self) -> Model:
        return replace(read_model(self.folder), threshold=self.threshold)


Finalists = dict[Kind, Finalist]


@stage("evaluate", "setting thresholds and scoring the test rows")
def evaluate(run: Run, data: Dataset, selection: Selection, contest: Contest) -> Finalists:
    finalists: Finalists = {}
    for output in filter(None, [selection, contest.challenger]):
        model = read_model(output.folder)
        model = replace(model, threshold=_threshold(run, data, model))
        rows, classes = score_model(model, data, "test"), data.store.classes
        finalists[model.kind] = Finalist(
            output.folder,
            output.key,
            model.threshold,
            test=rows.figures(run.config.choice),
            test_rows=rows,
            per_class=rows.per_class(classes) if len(classes) > 2 else None,
        )
    return finalists


@stage("refit", "training the champion again on every row")
def refit(
    run: Run, data: Dataset, searched: Searched, selection: Selection, champion: Finalist
) -> Finalist:
    """At the same C and number of trees. The threshold and test figures stay as they were."""
    config = run.config

    def write(folder: Path) -> None:
        splits = tuple(split for split in SPLITS if data.store.n_blocks(split))
        save_model(refitted(config, data, searched, selection, champion.model(), splits), folder)

    output = run.output("refit", [champion.key], write)
    model = read_model(output.folder)
    if excess := exceeded_budget(model, config.choice, data):
        run.warn(f"the refit on all rows was dropped: {excess}")
        return champion
    run.warn(*(fit_warnings(model.fit, config) if model.fit else []))
    return replace(champion, folder=output.folder, key=output.key)


def refitted(
    config: Config,
    data: Dataset,
    searched: Searched,
    selection: Selection,
    champion: Model,
    splits: tuple[str, ...],
) -> Model:
    """A model of the champion's kind, trained on `splits`."""
    model, _ = refined_model(config, data, searched, selection.lane, splits)
    if champion.trees is None or model.nnz == 0:
        return model
    from lassoflow.models.training.boosting import grow_trees, training_sample  # loads XGBoost

    rows = training_sample(model, data, affordable_tree_rows(config, model, data), config.seed)
    trees = grow_trees(config, champion.trees.start, rows, champion.trees.rounds)
    return replace(model, trees=trees)


@stage("save", "saving the models")
def save(run: Run, finalists: Finalists, champion: Kind, out: Path | None) -> dict[Kind, Path]:
    """Each model's folder. They lie outside the cache, so pruning it never loses one."""

    def write(folder: Path) -> None:
        for kind, finalist in finalists.items():
            save_model(finalist.model(), folder / kind)

    inputs = [[finalist.key, finalist.threshold] for finalist in finalists.values()]
    output = run.output("save", inputs, write, root=home() / "models")
    folders = {kind: output.folder / kind for kind in finalists}
    if out is not None:
        save_model(finalists[champion].model(), out)
        folders[champion] = out.absolute()
    return folders


def _threshold(run: Run, data: Dataset, model: Model) -> float:
    wanted = run.config.threshold
    if len(model.classes) > 2:
        if wanted.target or wanted.value != 0.5:
            run.warn("threshold was ignored: of more than two classes, the likeliest is predicted")
        return 0.5
    if wanted.target is None:
        return wanted.value
    if not data.can_validate:
        run.warn("threshold.target needs validation rows of two classes, so the threshold is 0.5")
        return 0.5
    rows = score_model(model, data, "validation")
    threshold = choose_threshold(
        rows.labels, rows.probabilities[:, 1], rows.weights, wanted.target, wanted.value
    )
    if threshold is None:
        goal = f"{wanted.target} {wanted.value:g}"
        run.warn(f"no threshold gives the {model.kind} model {goal}, so it keeps 0.5")
        return 0.5
    return threshold
