"""The warnings that a user should hear about a chosen model."""

from collections.abc import Iterator

from lassoflow.configs.schema import ChoiceConfig, RefineConfig
from lassoflow.models.model import Fit, Model
from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.solvers.evaluation.validation import Validation
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.problems import Candidate
from lassoflow.training.curve import Curve, as_text

NOTABLE_LEAD = 0.02  # of the chosen model's loss, or of its distance from a perfect score


def about_choice(curve: Curve, *, is_judged: bool) -> Iterator[str]:
    C, path = curve.chosen.strength, curve.plain or curve.points
    if not is_judged and len(path) > 1:
        yield f"with no validation rows whose labels differ, C={C:.3g} is a default"
    if edge := curve.edge:
        advice = "raise search.max_C" if edge == "largest" else "lower search.min_C"
        yield f"the chosen C={C:.3g} is the grid's {edge}: {advice} to look further"
    if short := [f"{p.C:.3g}" for p in path if p.outcome == Outcome.OUT_OF_STEPS]:
        yield f"the search reached search.max_passes at C={', '.join(short)}"


def about_sparsity(
    chosen: Candidate, dense: Candidate, validation: Validation, choice: ChoiceConfig
) -> Iterator[str]:
    sparse, full = validation.estimates([chosen, dense], choice.metric, choice.false_positive_rate)
    notable = max(NOTABLE_LEAD * sparse.shortfall, 1e-3 * sparse.unit)
    is_notable, metric = (
        full.merit - sparse.merit >= notable,
        validation.target.metric(choice.metric),
    )
    if dense.nnz > 2 * chosen.nnz and is_notable and full.beats(sparse, CLEARLY):
        yield (
            f"sparsity has a cost: a dense model of {dense.nnz:,} features validates clearly "
            f"better than these {chosen.nnz:,}, with {metric} {as_text(full.value)} against "
            f"{as_text(sparse.value)}; search.penalty=l2 trains one"
        )


def about_fit(fit: Fit | None, refine: RefineConfig) -> Iterator[str]:
    if fit and fit.outcome != Outcome.CONVERGED:
        reached = "the objective was still falling"
        if fit.gap is not None:
            reached = f"its duality gap is {fit.gap:.2g}, and refine.tol asks for {refine.tol:g}"
        yield f"refinement ended short ({fit.outcome}): {reached}"


def about_empty_model(model: Model, curve: Curve) -> Iterator[str]:
    if not model.nnz:
        points, C = curve.plain or curve.points, curve.chosen.strength
        first = next((point for point in points if point.nnz and point.strength > C), None)
        hint = f"features enter at C={first.C:.3g}" if first else "no C in the grid selects any"
        yield f"no feature was selected, so the model gives every row the same prediction; {hint}"
