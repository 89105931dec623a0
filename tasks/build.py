"""The stage that turns ingested rows into a sparse matrix."""

from functools import partial

from lassoflow.core.errors import log
from lassoflow.datasets import build_store
from lassoflow.datasets.labels import FEW_ROWS_PER_CLASS, MANY_CLASSES
from lassoflow.tasks.stage import Run, stage
from lassoflow.training.dataset import Dataset, Rows
from lassoflow.training.discovery.discover import Discovery


@stage("build", "building the sparse matrix")
def build(run: Run, rows: Rows, found: Discovery | None = None) -> Dataset:
    changed = found if found and found.families != rows.ingested.families else None
    ingested = rows.ingested.changed(families=changed.families) if changed else rows.ingested
    masks = run.config.features.mask_personal
    write = partial(
        build_store, ingested, engine=run.engine, training=rows.training, mask_personal=masks
    )
    output = run.output("build", [rows.key, changed, bool(rows.folding)], write)
    data = Dataset(output.folder, output.key, rows, run.engine)
    run.warn(*data.store.warnings)
    n_rows = sum(len(data.store.labels(split)) for split in rows.training)
    n_classes = len(data.store.classes)
    if n_classes > MANY_CLASSES and n_rows < FEW_ROWS_PER_CLASS * n_classes:
        run.warn(
            f"the label has {n_classes:,} classes in {n_rows:,} training rows; if it is a "
            "quantity, set data.threshold to cut it in two"
        )
    log.info(f"build: {n_rows:,} training rows, {data.store.n_features:,} features")
    return data
