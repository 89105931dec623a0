"""How a data set is read, without training on it."""

import tempfile
from pathlib import Path
from typing import Any

from lassoflow.configs.data import DataConfig, SplitConfig
from lassoflow.configs.features import FeaturesConfig
from lassoflow.core.room import explaining_no_room
from lassoflow.datasets.engines.engine import ThreadEngine
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.datasets.readers.label_column import SeveralLabels
from lassoflow.datasets.source import Data, open_data
from lassoflow.datasets.store.vocabulary import learn_vocabulary


def inspect_data(
    data: DataConfig, features: FeaturesConfig | None = None, *, n_jobs: int | None = None
) -> dict[str, Any]:
    """Describe how `data.path` is read, as `lassoflow inspect --json` does.

    The keys `features` and `nnz` count over all labelled rows, under the settings `features`.
    """
    data = data.model_copy(update={"validation": None, "test": None})
    features = features or FeaturesConfig()
    with open_data(data) as opened:
        try:
            return _described(opened, features, n_jobs)
        except SeveralLabels as doubt:  # training would stop, but a look at the data need not
            message, likeliest = doubt.args
        with open_data(opened.config.model_copy(update={"label": likeliest})) as labelled:
            report = _described(labelled, features, n_jobs)
    report["warnings"].insert(0, f"{message}; this report assumes {likeliest!r}")
    return report


def _described(opened: Data, features: FeaturesConfig, n_jobs: int | None) -> dict[str, Any]:
    no_split = SplitConfig(validation=0, test=0)
    with tempfile.TemporaryDirectory(prefix="lassoflow-") as at:
        ingestion = Ingestion(opened, features, no_split, 0, ThreadEngine(n_jobs), trainable=False)
        rows = ingestion.write(Path(at, "rows"))
        with explaining_no_room(rows.folder):
            _, tally = learn_vocabulary(rows, rows.parts["train"], Path(at), ThreadEngine(n_jobs))
    summary, reason, exposure = rows.summary, rows.target.reason, rows.target.exposure
    if rows.rival:
        reason += f"; training also tries {rows.rival.family}, and takes the better"
    report = {
        **{key: summary[key] for key in ("format", "rows")},
        "features": len(tally.keys),
        "nnz": int(tally.counts.sum()),
        **{key: summary[key] for key in ("labels", "skipped_rows", "unlabelled_rows")},
    }
    report |= {"family": rows.target.family} | ({"reason": reason} if reason else {})
    report |= {"version": max(summary["versions"])} if "versions" in summary else {}
    if not rows.layout.is_sparse:
        columns = summary["columns"] | ({exposure: "exposure"} if exposure else {})
        report |= {"label": rows.layout.label, "columns": columns}
    return report | {"warnings": rows.warnings}
