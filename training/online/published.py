"""The model that an update chooses among its learner's lanes."""

from dataclasses import dataclass

from lassoflow.models.model import Model
from lassoflow.training.assessment import Assessment
from lassoflow.training.curve import Curve, Scored


@dataclass(frozen=True)
class Published:
    """The learner's curve, and the chosen point's model and figures on the newest rows."""

    curve: Curve
    model: Model
    scored: Scored
    assessment: Assessment

    @property
    def lane(self) -> int:
        return self.curve.points.index(self.curve.chosen)
