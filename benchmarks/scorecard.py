"""Our scorecard against OptBinning's, on the two-class tables: `python -m benchmarks.scorecard`.

`benchmarks/support/protocol.py` says how rows are divided. Our predictions come from the exported
file alone: its bounds and whole points, applied to the raw test rows.
"""

import argparse
import logging

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gmean

from benchmarks.support.pipeline_cases import empty_home
from benchmarks.support.protocol import Case, cases
from benchmarks.support.tables import header, row
from lassoflow.models import export_model


def total_points(card: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Both tables hold text."""
    total = np.full(len(rows), int(card["points"][0]))
    for name, lines in card[1:].groupby("column"):
        cells, numbers = rows[name], pd.to_numeric(rows[name], errors="coerce")
        points = pd.Series(np.nan, rows.index)
        for line in lines.itertuples():
            if line.kind == "range":
                holds = numbers.between(
                    float(line.low or "-inf"), float(line.high or "inf"), "left"
                )
            elif line.kind == "value":
                holds = (cells == line.value) | (numbers == pd.to_numeric(line.value, "coerce"))
            else:
                holds = cells == "" if line.kind == "missing" else points.isna()
            points[holds & (points.isna() | (line.kind != "range"))] = int(line.points)
        total += points.astype(int).to_numpy()
    return total


def ours(case: Case, overrides: list[str]) -> tuple[float, int, float]:
    """The test loss, the lines of the card, and the CPU seconds."""
    trained, file = case.train(*overrides, config="scorecard"), case.folder / "scorecard.csv"
    export_model(trained.winner, "scorecard", file, favour=max(trained.winner.classes))
    card, rows = (
        pd.read_csv(path, dtype=str, keep_default_na=False)
        for path in (file, case.folder / "test.csv")
    )
    chances = expit(np.log(50) + np.log(2) * (total_points(card, rows) - 600) / 20)
    return case.loss(np.column_stack([1 - chances, chances])).value, len(card) - 1, trained.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="leave the test rows unread")
    parser.add_argument("--set", action="append", default=[], help="a setting, as KEY=VALUE")
    chosen = parser.parse_args()
    logging.disable(logging.WARNING)
    header("Table", "Our loss", "OptBinning's", "Ratio", "Our lines", "Its", "Our seconds", "Its")
    ratios, sizes = [], []
    with empty_home():
        for case in cases(tuning=chosen.tuning):
            if case.task != "binary" or case.is_text:
                continue
            (loss, size, seconds), peer = ours(case, chosen.set), case.peer("OptBinning")
            ratios.append(loss / (theirs := case.loss(peer.predictions).value))
            sizes.append([size, peer.card_size])
            figures = f"{loss:.4f}", f"{theirs:.4f}", f"{ratios[-1]:.3f}"
            row(case.name, *figures, *sizes[-1], f"{seconds:.1f}", f"{peer.seconds:.1f}")
    medians = (f"{size:g}" for size in np.median(sizes, axis=0))
    row("Geometric mean; median", "", "", f"{gmean(ratios):.3f}", *medians, "", "")
    if gmean(ratios) > 1:
        raise SystemExit("our scorecards are worse than OptBinning's")


if __name__ == "__main__":
    main()
