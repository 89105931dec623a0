"""The stage that turns files into rows, labelled and split."""

from lassoflow.datasets import Ingested
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.models.training.problem import Rows
from lassoflow.tasks.stage import Run, stage


@stage("ingest", "reading and splitting the rows")
def ingest(run: Run) -> Rows:
    config, fingerprint = run.config, run.data.fingerprint()
    settings = config.features, config.split, config.seed
    write = Ingestion(run.data, *settings, config.compute.n_jobs).write
    output = run.output("ingest", [fingerprint, config.data, *settings], write)
    rows = Ingested.open(output.folder)
    run.warn(*rows.warnings)
    if skipped := rows.summary["skipped_rows"]:
        run.warn(f"skipped {skipped:,} malformed rows; see {', '.join(map(str, rows.rejects))}")
    return Rows(output.folder, output.key, fingerprint)
