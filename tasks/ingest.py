"""The stage that turns files into rows, labelled and split."""

from datetime import timedelta

from lassoflow.datasets.time_range import EPOCH
from lassoflow.solvers.dispatch import is_multinomial
from lassoflow.solvers.penalty import Penalty
from lassoflow.tasks.stage import Run
from lassoflow.training.dataset import IngestedRows
from lassoflow.training.procedure import read_rows
from lassoflow.training.runner import stage

COMMONER = 0.55  # the share from which a class is clearly the commoner of two


@stage("ingest", "reading and splitting the rows")
def ingest(run: Run) -> IngestedRows:
    found = read_rows(run, run.data)
    rows, data = found.ingested, run.config.data
    if skipped := rows.summary["skipped_rows"]:
        run.warn(f"skipped {skipped:,} malformed rows; see {', '.join(map(str, rows.rejects))}")
    if (newest := rows.summary.get("newest")) is not None and rows.split_rule.dates:
        run.set_date(EPOCH + timedelta(seconds=newest))
    target, counts = rows.target, rows.summary["labels"]
    is_default = data.positive is data.threshold is None
    total = sum(counts.values()) + rows.summary["sampled_out_rows"]
    if is_default and target.positive and (share := counts[target.positive] / total) > COMMONER:
        run.warn(
            f"the positive class is {target.positive!r}, which {share:.0%} of the rows have; "
            f"to look for {target.classes[0]!r} instead, set data.positive"
        )
    _warn_of_unused_options(run, len(target.classes))
    return found


def _warn_of_unused_options(run: Run, n_classes: int) -> None:
    given = run.settings.problem
    if not n_classes:
        run.warn_of_ignored("the label is a number", "search.form", "search.class_weight")
    if n_classes == 2:
        run.warn_of_ignored("two classes have only one form", "search.form")
    if n_classes and is_multinomial(
        n_classes, Penalty.named(given.penalty, 1.0, given.l1_ratio), given.solver
    ):
        options = "search.variant", "search.max_lanes", "search.interpolate"
        run.warn_of_ignored("only the two-class LBFGS* has such an option", *options)
