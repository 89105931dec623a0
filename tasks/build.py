"""The stage that turns ingested rows into a sparse matrix."""

from functools import partial

from lassoflow.core.errors import log
from lassoflow.datasets import Ingested, build_store
from lassoflow.datasets.labels import FEW_ROWS_PER_CLASS, MANY_CLASSES
from lassoflow.models.training.problem import Dataset, Rows
from lassoflow.tasks.stage import Run, stage


@stage("build", "building the sparse matrix")
def build(run: Run, rows: Rows) -> Dataset:
    write = partial(build_store, Ingested.open(rows.folder), engine=run.engine)
    output = run.output("build", [rows.key], write)
    data = Dataset(output.folder, output.key, rows)
    run.warn(*data.store.warnings)
    n_rows, n_classes = len(data.store.labels("train")), len(data.store.classes)
    if n_classes > MANY_CLASSES and n_rows < FEW_ROWS_PER_CLASS * n_classes:
        run.warn(
            f"the label has {n_classes:,} classes in {n_rows:,} training rows; if it is a "
            "quantity, set data.threshold to cut it in two"
        )
    log.info(f"build: {n_rows:,} training rows, {data.store.n_features:,} features")
    return data
