"""The stage that measures small data's accuracy, by making the whole choice again in each fold."""

from lassoflow.models.curve import Curve
from lassoflow.models.training.candidates import read_candidates, write_candidates
from lassoflow.models.training.dataset import Dataset
from lassoflow.models.training.outer_loop import OuterLoop, outer_choices
from lassoflow.models.training.problem import TrainingProblem
from lassoflow.tasks.search import Searched
from lassoflow.tasks.stage import Run, stage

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
