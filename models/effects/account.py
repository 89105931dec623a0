"""A model's account: what it does, by raw column and in raw units.

A *score* is a log-odds, a class's score, a number or its logarithm. Scores come as one value for
each row of the model's weights. An *effect* is measured from the average training row, so a linear
model's score is `base`, plus each column's effect, plus each joint term's.
"""

from typing import Literal

from lassoflow.core.storage import Value
from lassoflow.datasets.features.operands import Condition

Scores = tuple[float, ...]


class Seen(Value):
    """Some of the training rows.

    Attributes
    ----------
    rows, share : their number, and their share of all rows' weight.
    outcome : the rate of the positive class or of each class, or the mean label for a unit of
        exposure. It is None for a bar, and where it would give away that of a few rows.
    """

    rows: int
    share: float
    outcome: Scores | None


class Level(Value):
    """Values of one column that act alike. A row has one level of each number and category.

    Attributes
    ----------
    name : for people, without the column's: `25 to 34`, `basic`, `(missing)` or `(other)`.
    kind, value : a "range" of numbers; one "value", which is a category, a special code, a tag or
        an n-gram; "missing"; or every "other" value. A value counts before the range that it lies
        in. A range has a `value` too if training's numbers, whole ones say, can have only that.
    low, high : a range holds the numbers from `low` up to, but not, `high`. None is an open end.
    effect, effect_at_high : a range's effect runs straight from the first to the second. It is
        level if there is no second. A term's is what it adds, times its value if it has one.
    overall : the mean contribution of its training rows, with the column's shares of joint terms
        and of trees. It is None if the column has no such shares, or the level has few rows.
    """

    name: str
    kind: Literal["range", "value", "missing", "other"]
    value: str | float | None = None
    low: float | None = None
    high: float | None = None
    effect: Scores
    effect_at_high: Scores | None = None
    overall: Scores | None = None
    seen: Seen | None = None


class Bar(Value):
    """A bar of a number's histogram. Its `name` and `overall` are as a level's."""

    low: float
    high: float
    seen: Seen
    name: str = ""
    overall: Scores | None = None


class ColumnEffect(Value):
    """What one column, or one part of a date, does by itself.

    Attributes
    ----------
    name, column : `when.hour` is a name, and `when` its column.
    kind : "terms" are n-grams, tags or a vector's items, of which a row may have any number.
    importance : the mean size of its contribution to the training rows' scores, with its shares of
        joint terms and of trees.
    levels : a number's ranges, rising, and then its other levels. Otherwise the most telling first.
    unlisted : how many further values or terms have a weight.
    histogram : bars over a number's range, without its special codes and outermost values. They
        are even or, over a long tail, grow by round factors. Only the first 100 columns have any.
    decimals : those that spell all of a number's training values, if a few do.
    without : for terms, the effect of a row that has none. Each term's effect adds to it.
    extrapolates, logarithmic : only for models of earlier releases and of online learners. The
        slope goes on through the two open ranges, and it is straight in sign(x) log(1 + |x|).
    """

    name: str
    column: str
    kind: Literal["number", "category", "terms"]
    importance: float | None
    levels: tuple[Level, ...]
    unlisted: int = 0
    histogram: tuple[Bar, ...] = ()
    decimals: int | None = None
    without: Scores | None = None
    extrapolates: bool = False
    logarithmic: bool = False


class JointTerm(Value):
    """A rule, or a value of a cross. Its effect is `weight` × ((1 or 0) − its share of rows)."""

    name: str
    conditions: tuple[Condition, ...]
    weight: Scores
    importance: float | None
    seen: Seen | None = None


class Account(Value):
    """What a model does: its `columns`, and its `joint` terms, which are rules and crosses.

    Both are ordered by importance.

    A model of an earlier release or of an online learner knows nothing of its training rows. Then
    `seen` and the importances are None, and effects are measured from a row without features.

    Attributes
    ----------
    unit : what a score is, in words, such as "log-odds of 'bad'".
    has_classes : whether the outcomes are rates of classes, and not means of a number.
    outputs : the class of each score, if there are more than two.
    base : the training rows' mean score.
    unlisted : how many further joint terms there are.
    trees : the mean size of what trees add to the effects here, if the model has trees.
    notes : sentences on what the account leaves out, to be shown with it.
    """

    unit: str
    has_classes: bool = True
    outputs: tuple[str, ...] = ()
    base: Scores
    seen: Seen | None
    columns: tuple[ColumnEffect, ...]
    joint: tuple[JointTerm, ...]
    unlisted: int = 0
    trees: float | None = None
    notes: tuple[str, ...] = ()
