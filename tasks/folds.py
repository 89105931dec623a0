"""The stage that measures small data's accuracy, by making the whole choice again in each fold."""

from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, stage
from lassoflow.training.candidates import read_candidates, write_candidates
from lassoflow.training.curve import Curve
from lassoflow.training.dataset import Dataset
from lassoflow.training.outer_loop import OuterLoop, outer_choices
from lassoflow.training.problem import TrainingProblem

CHOICES = "choices.npz"


@stage("folds", "choosing again in each fold")
def folds(run: Run, data: Dataset, searched: Searched, curve: Curve) -> OuterLoop:
    config = run.config
    output = run.output(
        "folds",
        [searched.key, config.choice],
        lambda folder: write_candidates(
            folder / CHOICES, outer_choices(config, data, curve, run.engine)
        ),
    )
    choices = read_candidates(output.folder / CHOICES)
    return OuterLoop(TrainingProblem(config, data), choices)
