"""From data to a linear model in one call: the stages' steps, with nothing cached or tracked."""

from pathlib import Path

from lassoflow.configs.schema import Config
from lassoflow.core.errors import Warn, log
from lassoflow.datasets import build_store, ingest
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.splits import SPLITS
from lassoflow.models.model import Model
from lassoflow.training.budgets import exceeded_budget
from lassoflow.training.choosing import best_curve
from lassoflow.training.dataset import Dataset, Rows
from lassoflow.training.discovery.discover import Discoverer
from lassoflow.training.folding import folding_for, reading_warnings
from lassoflow.training.problem import TrainingProblem


def linear_model(config: Config, scratch: Path, warn: Warn = log.warning) -> Model:
    """The chosen model, fitted again on all rows. Its files go in the folder `scratch`."""
    n_jobs, engine = config.compute.n_jobs, ThreadEngine(config.compute.n_jobs)
    settings = config.data, config.features, config.split, config.seed
    read = ingest(*settings, scratch / "rows", n_jobs=n_jobs)
    rows = Rows(read.folder, "", "", folding_for(config, read))
    (trials := scratch / "trials").mkdir()
    found = read.changed(families=Discoverer(config, rows).run(trials).families)
    masks = config.features.mask_personal
    store = build_store(
        found, scratch / "store", engine=engine, training=rows.training, mask_personal=masks
    )
    for warning in [*reading_warnings(read, rows.folding), *store.warnings]:
        warn(warning)
    data = Dataset(scratch / "store", "", rows, engine)
    problem = TrainingProblem(config, data)
    curve, splits = best_curve(problem, engine), tuple(filter(store.n_blocks, SPLITS))
    # More rows can add features; a model that outgrows a budget gives way to a smaller one.
    for point in curve.points[curve.points.index(curve.chosen) :: -1]:
        assert point.candidate
        model = problem.model(problem.refined(engine, point.candidate, splits), splits)
        if not exceeded_budget(model, config.choice, data.sample):
            break
    return model
