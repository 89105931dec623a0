"""Numbers and counts against a cross-validated lasso: `python -m benchmarks.regression`.

A run gets the label and, for the three tables of counts and claims, the family and any exposure.
The interval is that of our test loss. `benchmarks/support/protocol.py` says how rows are divided.
"""

import argparse

from benchmarks.support.pipeline_cases import empty_home
from benchmarks.support.protocol import cases
from benchmarks.support.tables import header, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="leave the test rows unread")
    tuning, worse = parser.parse_args().tuning, []
    header("Table", "Family", "Terms", "Linear over lasso", "95% interval", "Winner over lasso")
    with empty_home():
        for case in (case for case in cases(tuning=tuning) if not case.has_classes):
            ours, lasso = case.train(), case.loss(case.peer("lasso", again=not tuning).predictions)
            linear, winner = (case.loss(case.predictions(m)) for m in (ours.linear, ours.winner))
            low, high = (end / lasso.value for end in linear.interval(None))
            row(
                *(case.name, ours.linear.target.family, ours.linear.nnz),
                *(f"{linear.value / lasso.value:.3f}", f"{low:.3f} to {high:.3f}"),
                f"{winner.value / lasso.value:.3f}",
            )
            worse += [case.name] * (low > 1)
    if worse:
        raise SystemExit(f"worse than the lasso beyond the interval on: {', '.join(worse)}")


if __name__ == "__main__":
    main()
