"""The stage that trains a teacher on a table of modest size, and finds rules that imitate it."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lassoflow.configs.schema import ComputeConfig
from lassoflow.core.errors import log
from lassoflow.core.storage import pack_arrays, write_checked
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.features.categories import Categories
from lassoflow.datasets.features.cells import Cells
from lassoflow.datasets.features.planner import Families
from lassoflow.datasets.features.quantities import Quantity
from lassoflow.datasets.features.rules import Rule
from lassoflow.datasets.ingestion.parts import Ingested
from lassoflow.datasets.sampling import joined_table
from lassoflow.datasets.store.build import build_store
from lassoflow.solvers.interface import SolverSettings
from lassoflow.solvers.validation import as_csr
from lassoflow.training.dataset import Dataset, IngestedRows
from lassoflow.training.discovery.coded import Coded, with_rules
from lassoflow.training.discovery.discover import Sought, with_slopes, without_bins
from lassoflow.training.discovery.rule_search import Goal, RuleSearch
from lassoflow.training.lessons import LESSONS, PREDICTIONS, Course, Lesson, Lessons
from lassoflow.training.runner import Runner, stage
from lassoflow.training.schemes import FoldScheme
from lassoflow.training.settings import follows_teacher

if TYPE_CHECKING:
    from lassoflow.training.discovery.teacher import Teacher

# With fewer rows a teacher knows no more than a lasso. With more, it takes minutes, and the labels
# alone can do better.
FEWEST_ROWS, MOST_ROWS = 200, 60_000
MOST_COLUMNS, MOST_CLASSES, MOST_MARGINS = 200, 30, 150_000
PRICE, PRICE_FOR_MANY, MOST_RULES = 0.025, 0.1, 400  # the rules of many classes cost far more time
# For each term of a budget. Rules that were found among few others are fitter to stand alone.
RULES_A_TERM, FEWEST_RULES = 1.5, 30
WORTH = 2.0  # of a teacher's prediction, in labels, against the ridge of the search for rules
LIGHT_C = 3.0  # for a loss in nats. Labels without noise need next to no penalty.


def can_teach(run: Runner, rows: IngestedRows, sought: Sought) -> bool:
    """Whether the data is a table of numbers and categories that a teacher can learn in folds.

    Folds would mix earlier rows with later ones, so a split by time has no teacher.
    """
    data, settings = rows.ingested, run.settings
    n_rows = data.n_rows(*data.parts)
    families = [family for family in data.families if not isinstance(family, Rule)]
    return (
        settings.teaches
        and (follows_teacher(settings.choice) or not rows.scheme.count)
        and bool(sought.tested)
        and data.split_rule.method != "time"
        and all(isinstance(family, Categories | Quantity) for family in families)
        and FEWEST_ROWS <= n_rows <= MOST_ROWS
        and len(families) <= min(MOST_COLUMNS, n_rows / 4)
        and data.target.n_margins <= min(MOST_CLASSES, MOST_MARGINS / n_rows)
    )


@stage("rules", "training a teacher in folds, and finding the rules that imitate it")
def teach(run: Runner, rows: IngestedRows, families: Families, sought: Sought) -> Lessons | None:
    """None if the teacher has no skill. Under folds, each fold gets a teacher of its own."""
    scheme = rows.scheme
    folds = [train for train, _ in scheme.outer] if isinstance(scheme, FoldScheme) else []
    subsets = [None, *(train.tolist() for train in folds)]
    lessons = _lessons(run, rows, families, sought, scheme.splits, subsets, needs_skill=True)
    if not (lessons.folder / LESSONS).exists():
        log.info("rules: none, as the teacher does no better than a constant")
        return None
    log.info(f"rules: {len(lessons.course.lessons[0].rules):,} found")
    return lessons


def teach_again(
    run: Runner,
    rows: IngestedRows,
    earlier: Lessons,
    sought: Sought,
    splits: tuple[str, ...],
    seen: np.ndarray | None,
) -> Lessons:
    """The lesson of the rows of other `splits`, or of those among them that are `seen`."""
    subset = None if seen is None else np.flatnonzero(seen).tolist()
    return _lessons(run, rows, earlier.course.plain, sought, splits, [subset], needs_skill=False)


def taught_to_trees(data: Dataset) -> dict[str, np.ndarray] | None:
    """By split, any teacher's predictions, made sharper than a linear model could follow."""
    if not (lessons := data.lessons) or "unseen" not in lessons.arrays:
        return lessons.predictions() if lessons else None
    course, saved = lessons.course, lessons.arrays
    labels, weights = data.store.labels(*course.splits), data.store.weights(*course.splits)
    tested = [course.plain[at] for at in course.tested]
    coded = Coded.of(tested, _cells(data.ingested, course.sizes), len(labels))
    known = coded, labels, weights, saved["rows_0"]
    teacher, order = _teacher_of(data.ingested, course.splits, *known, course.seed)
    margins = teacher.sharpened(saved["margins"], saved["unseen"])
    return course.by_split(data.target.predictions(margins)[np.argsort(order)])


def _cells(data: Ingested, splits: Iterable[str]) -> Cells:
    return Cells(joined_table([table for split in splits for table in data.batches(split)]))


def _teacher_of(
    data: Ingested,
    splits: tuple[str, ...],
    coded: Coded,
    labels: np.ndarray,
    weights: np.ndarray,
    own: np.ndarray,
    seed: int,
) -> tuple["Teacher", np.ndarray]:
    """The teacher of its `own` rows among those of `splits`, and the order in which it has all."""
    from lassoflow.training.discovery.teacher import Teacher  # loads XGBoost

    order = np.append(own, np.setdiff1d(np.arange(len(coded.codes)), own))
    places = np.concatenate([*map(data.places, splits)])
    known = labels[own], weights[own] / weights[own].mean(), places[own]
    return Teacher(data.target, coded.take(order), *known, seed), order


def _lessons(
    run: Runner,
    rows: IngestedRows,
    families: Families,
    sought: Sought,
    splits: tuple[str, ...],
    subsets: Sequence[list[int] | None],
    *,
    needs_skill: bool,
) -> Lessons:
    budget, solver = run.settings.limits.max_nnz or MOST_RULES, run.settings.problem.solver
    limits = int(np.clip(RULES_A_TERM * budget, FEWEST_RULES, MOST_RULES)), sought.most_tests
    inputs = rows, families, sought.tested, *limits, splits, subsets, needs_skill, solver
    output = run.output("rules", _write_course, *inputs, compute=run.settings.compute)
    return Lessons(output.folder, output.key)


def _write_course(
    folder: Path,
    rows: IngestedRows,
    families: Families,
    tested: list[int],
    most_rules: int,
    most_tests: int,
    splits: tuple[str, ...],
    subsets: Sequence[list[int] | None],
    needs_skill: bool,
    solver: SolverSettings,
    compute: ComputeConfig,
) -> None:
    data, straight = rows.ingested, without_bins(families, tested)
    parts, engine = {split: data.parts[split] for split in splits}, ThreadEngine(compute.n_jobs)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        planned = data.model_copy(update={"families": tuple(with_slopes(straight)), "parts": parts})
        store = build_store(
            planned, Path(scratch), engine=engine, training=splits, mask_personal=False
        )
        labels, weights = store.labels(*splits), store.weights(*splits)
        sizes = {split: data.n_rows(split) for split in dict.fromkeys([*splits, "validation"])}
        cells = _cells(data, sizes)
        X, signs = as_csr(store.featurizer.transform(cells)), store.featurizer.signs()
    # Edges and common values owe nothing to the labels, so all the folds can share them.
    coded = Coded.of([families[at] for at in tested], cells, len(labels))
    target, lessons = data.target, []
    # Where few rules may stay, cheap ones would share an effect that one alone could not carry.
    price = max(PRICE * MOST_RULES / most_rules, PRICE_FOR_MANY * (target.n_margins > 1))
    arrays: dict[str, np.ndarray] = {}
    for at, subset in enumerate(subsets):
        own = np.arange(len(labels)) if subset is None else np.array(subset)
        teacher, order = _teacher_of(data, splits, coded, labels, weights, own, solver.seed)
        teaching = teacher.teach(X[order], signs, solver, compute.n_jobs)
        if needs_skill and not (at or teaching.has_skill):
            return
        predictions = target.predictions(teaching.margins)[np.argsort(order)]
        soft, start = target.soft_labels(labels[own], predictions[own]), teacher.constant()
        nats, start = WORTH * teacher.weights / teaching.dispersion, np.tile(start, (len(own), 1))
        goal = Goal(target, soft, nats, start, WORTH * price, most_rules, most_tests)
        search = RuleSearch(coded.take(own), goal)
        for _ in search.rounds():
            log.info(f"rules: {len(search.rules):,} so far", extra={"transient": True})
        rules = tuple(map(search.coded.rule, search.rules))
        C = LIGHT_C / (teaching.dispersion * weights[own].mean())
        lessons.append(
            Lesson(rules=rules, C=C, loss=teaching.loss, constant_loss=teaching.constant_loss)
        )
        arrays |= {f"rows_{at}": own, f"predictions_{at}": predictions}
        # Under folds, the trees have a lesson for each, and sharpening them all would be slow.
        if teacher.has_forest and signs is None and not rows.scheme.count:
            arrays |= {"margins": teaching.margins, "unseen": teaching.unseen}
    found = tuple(with_rules(straight, (rule for lesson in lessons for rule in lesson.rules)))
    course = Course(
        splits=splits,
        sizes=sizes,
        plain=families,
        tested=tuple(tested),
        families=found,
        lessons=tuple(lessons),
        seed=solver.seed,
    )
    write_checked(folder / PREDICTIONS, pack_arrays(arrays))
    write_checked(folder / LESSONS, course.model_dump_json().encode())
