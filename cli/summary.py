"""What train and select print when they finish."""

import math

from lassoflow.cli.terminal import printable, show_table
from lassoflow.solvers.outcome import Outcome
from lassoflow.tasks.scoring import Figures
from lassoflow.tracking.results import HEADLINE_METRICS, Result


def show_result(result: Result) -> None:
    metrics = list(dict.fromkeys([*HEADLINE_METRICS, str(result.run.config.choice.metric)]))
    rows = [
        [f"{point.C:.3g}", f"{point.nnz:,}", *_cells(point.figures, metrics), _note(result, lane)]
        for lane, point in enumerate(result.curve.points)
    ]
    print("\nValidation")
    show_table(["C", "non-zeros", *metrics, ""], rows, ">" * (len(metrics) + 2) + "<")
    fit = result.selection.fit
    proof = "L0 has no duality gap" if fit.gap is None else f"the duality gap is {fit.gap:.1e}"
    print(
        f"\nChosen: C={fit.C:.3g} keeps {result.selection.nnz:,} of "
        f"{result.data.store.n_features:,} features; {proof}."
    )
    if result.contest:
        print(f"{result.contest.reason}.\n")
        rows = [
            [kind, *_cells(finalist.test or {}, metrics), "<- champion" * (kind == result.champion)]
            for kind, finalist in result.finalists.items()
        ]
        show_table(["Test", *metrics, ""], rows, "<" + ">" * len(metrics) + "<")
    if per_class := result.finalists[result.champion].per_class:
        _show_classes(per_class)
    if result.decision:
        print(f"\n{printable(str(result.decision))}")
    print(f"\n{'Model' if result.contest else 'Selector'}: {printable(str(result.model))}")
    print(f"Report: {printable(str(result.report))}")
    print(f"MLflow run: {result.run_id}")


def _show_classes(per_class: dict[str, Figures]) -> None:
    metrics = ["precision", "recall", "f1", "auc"]
    rows = [[label, f"{of['rows']:,}", *_cells(of, metrics)] for label, of in per_class.items()]
    print()
    show_table(["Champion by class", "rows", *metrics], rows, "<" + ">" * (len(metrics) + 1))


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
