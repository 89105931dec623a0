"""What train and select print when they finish."""

import math

from lassoflow.cli.terminal import printable, show_table
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.result import HEADLINE_METRICS, Result
from lassoflow.tasks.scoring import Figures


def show_result(result: Result) -> None:
    metrics = list(dict.fromkeys([*HEADLINE_METRICS, str(result.run.config.choice.metric)]))
    rows = [
        [f"{point.C:.3g}", f"{point.nnz:,}", *_cells(point.figures, metrics), _note(result, lane)]
        for lane, point in enumerate(result.curve.points)
    ]
    print("\nValidation")
    show_table(["C", "non-zeros", *metrics, ""], rows, ">" * (len(metrics) + 2) + "<")
    fit = result.selection.fit
    print(
        f"\nChosen: C={fit.C:.3g} keeps {result.selection.nnz:,} of "
        f"{result.data.store.n_features:,} features, with a duality gap of {fit.gap:.1e}."
    )
    if result.contest:
        print(f"{result.contest.reason}.\n")
        rows = [
            [kind, *_cells(finalist.test or {}, metrics), "<- champion" * (kind == result.champion)]
            for kind, finalist in result.finalists.items()
        ]
        show_table(["Test", *metrics, ""], rows, "<" + ">" * len(metrics) + "<")
    print(f"\n{'Model' if result.contest else 'Selector'}: {printable(str(result.model))}")
    print(f"MLflow run: {result.run_id}")


def _cells(figures: Figures, metrics: list[str]) -> list[str]:
    return ["-" if math.isnan(figures[name]) else f"{figures[name]:.4f}" for name in metrics]


def _note(result: Result, lane: int) -> str:
    point = result.curve.points[lane]
    notes = {
        "<- chosen": lane == result.selection.lane,
        "best": lane == result.curve.choice.best != result.selection.lane,
        "over budget": bool(point.over_budget),
        str(point.outcome): point.outcome != Outcome.CONVERGED,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
