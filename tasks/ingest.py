"""The stage that turns files into rows, labelled and split."""

from datetime import date, timedelta

from lassoflow.datasets import Ingested
from lassoflow.datasets.ingestion.ingest import Ingestion
from lassoflow.tasks.stage import Run, stage
from lassoflow.training.dataset import Rows
from lassoflow.training.folding import folding_for, reading_warnings

COMMONER = 0.55  # the share from which a class is clearly the commoner of two


@stage("ingest", "reading and splitting the rows")
def ingest(run: Run) -> Rows:
    config, fingerprint = run.config, run.data.fingerprint()
    settings = config.features, config.split, config.seed
    write = Ingestion(run.data, *settings, run.engine).write
    output = run.output("ingest", [fingerprint, config.data, *settings], write)
    rows = Ingested.open(output.folder)
    folding = folding_for(config, rows)
    run.warn(*reading_warnings(rows, folding))
    if skipped := rows.summary["skipped_rows"]:
        run.warn(f"skipped {skipped:,} malformed rows; see {', '.join(map(str, rows.rejects))}")
    if (newest := rows.summary.get("newest")) is not None and rows.split_rule.dates:
        run.set_date(date(1970, 1, 1) + timedelta(seconds=newest))
    classes, counts = rows.label_rule.classes, rows.summary["labels"]
    is_default = len(classes) == 2 and config.data.positive is config.data.threshold is None
    total = sum(counts.values()) + rows.summary["sampled_out_rows"]
    if is_default and (share := counts[classes[1]] / total) > COMMONER:
        run.warn(
            f"the positive class is {classes[1]!r}, which {share:.0%} of the rows have; "
            f"to look for {classes[0]!r} instead, set data.positive"
        )
    return Rows(output.folder, output.key, fingerprint, folding)
