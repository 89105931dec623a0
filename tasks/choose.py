"""The stage that measures every model on the validation rows, and chooses one."""

from lassoflow.solvers.evaluation.choice import CLEARLY
from lassoflow.solvers.outcome import Outcome
from lassoflow.solvers.pruning import Candidate
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, stage
from lassoflow.training.choosing import chosen_curve
from lassoflow.training.curve import Curve
from lassoflow.training.dataset import Dataset
from lassoflow.training.problem import TrainingProblem

NOTABLE_LEAD = 0.02  # of the chosen model's loss, or of its distance from a perfect score


@stage("choose", "scoring every model on the validation rows")
def choose(run: Run, data: Dataset, searched: Searched) -> Curve:
    problem = TrainingProblem(run.config, data)
    curve = chosen_curve(problem, searched.plain, searched.smaller)
    C, path = curve.chosen.strength, curve.plain or curve.points
    if not data.can_validate and len(path) > 1:
        run.warn(f"with no validation rows of two classes, C={C:.3g} is a default")
    if edge := curve.edge:
        advice = "raise search.max_C" if edge == "largest" else "lower search.min_C"
        run.warn(f"the chosen C={C:.3g} is the grid's {edge}: {advice} to look further")
    if short := [f"{p.C:.3g}" for p in path if p.outcome == Outcome.OUT_OF_STEPS]:
        run.warn(f"the search reached search.max_passes at C={', '.join(short)}")
    if searched.dense and curve.chosen.candidate:
        run.warn(*_cost_of_sparsity(problem, curve.chosen.candidate, searched.dense))
    return curve


def _cost_of_sparsity(problem: TrainingProblem, chosen: Candidate, dense: Candidate) -> list[str]:
    sparse, full = map(problem.estimate, problem.validate([chosen, dense]))
    room = 1 - sparse.value if sparse.higher_is_better else sparse.value
    is_notable = full.merit - sparse.merit >= max(NOTABLE_LEAD * room, 1e-3)
    if not (dense.nnz > 2 * chosen.nnz and is_notable and full.beats(sparse, CLEARLY)):
        return []
    return [
        f"sparsity has a cost: a dense model of {dense.nnz:,} features validates clearly better "
        f"than these {chosen.nnz:,}, with {problem.config.choice.metric} {full.value:.4f} against "
        f"{sparse.value:.4f}; search.penalty=l2 trains one"
    ]
